import random

import pytest
from amaranth.sim import Simulator

from podlink.lib.arbiter import RoundRobin


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 16])
def test_grants_the_first_request_after_the_previous_winner(count):
    arbiter, choices = RoundRobin(count), random.Random(count)

    async def bench(context):
        previous = count - 1
        for _ in range(300):
            requests, advance = choices.getrandbits(count), choices.random() < 0.7
            context.set(arbiter.requests, requests)
            context.set(arbiter.advance, advance)
            turns = [(previous + 1 + step) % count for step in range(count)]
            winners = [n for n in turns if requests >> n & 1][:1]
            assert context.get(arbiter.grant) == sum(1 << n for n in winners)
            if advance and winners:
                previous = winners[0]
            await context.tick()

    simulator = Simulator(arbiter)
    simulator.add_clock(1e-9)
    simulator.add_testbench(bench)
    simulator.run()
