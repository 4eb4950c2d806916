import random

import pytest
from amaranth.sim import Simulator

from podlink.lib.arbiter import LateRoundRobin, RoundRobin


@pytest.mark.parametrize("count", [1, 2, 3, 8, 9, 16])
@pytest.mark.parametrize("kind", [RoundRobin, LateRoundRobin])
def test_grants_the_first_request_after_the_previous_winner(kind, count):
    arbiter, choices = kind(count), random.Random(count)

    async def bench(context):
        previous, served = count - 1, 0
        for _ in range(300):
            requests, advance = choices.getrandbits(count), choices.random() < 0.7
            context.set(arbiter.requests, requests)
            if kind is RoundRobin:
                context.set(arbiter.advance, advance)
            else:
                context.set(arbiter.served, served)
            turns = [(previous + 1 + step) % count for step in range(count)]
            winners = [n for n in turns if requests >> n & 1][:1]
            assert context.get(arbiter.grant) == sum(1 << n for n in winners)
            served = 0
            if advance and winners:
                previous, served = winners[0], 1 << winners[0]
            await context.tick()

    simulator = Simulator(arbiter)
    simulator.add_clock(1e-9)
    simulator.add_testbench(bench)
    simulator.run()
