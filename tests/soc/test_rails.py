"""The distributor, between XPU ports and rails that answer late, out of order, or not at all."""

import itertools
import random
from collections import Counter, defaultdict

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink.memory import Op, Status
from podlink.soc import Rails, RailsConfig
from podlink_sim.cocotb import (
    Initiator,
    Request,
    Response,
    Target,
    bench_parameters,
    run_bench,
    start,
)
from podlink_sim.cocotb.handshake import now_ns

bench = cocotb.test(timeout_time=200, timeout_unit="us")


@pytest.mark.parametrize("rails", [3, pytest.param(8, marks=pytest.mark.slow)])
def test_rails(rails, tmp_path):
    config = RailsConfig(rails=rails, width=128, peers=3, slots=16, buffer_beats=32)
    run_bench(Rails(config), __name__, tmp_path, parameters=config)


def test_one_rail_is_only_wires():
    rails = Rails(RailsConfig(rails=1))
    assert (rails.parts, len(rails.wires)) == ({}, 6)


class Pod:
    """Checks that a block is never in flight on two rails. ``broken`` holds (rail, peer)."""

    def __init__(self, dut, stall):
        self.dut, self.broken, self.in_flight = dut, set(), defaultdict(Counter)
        numbers = range(bench_parameters().rails)
        self.ports = [Initiator(dut, f"s{n:02}_req", f"m{n:02}_rsp", stall=stall) for n in numbers]
        self.rails = [
            Target(dut, self.server(n), f"m{n:02}_rail_req", f"s{n:02}_rail_rsp", stall=stall)
            for n in numbers
        ]
        self.tags, self.arrived, self.longest = itertools.cycle(range(2048)), [], 60

    def server(self, rail):
        async def answer(request, block):
            await ClockCycles(self.dut.clk, random.randint(1, self.longest))
            block[rail] -= 1
            response = Response.to(request, contents(request))
            if (rail, request.peer) in self.broken:
                response = Response.to(request, status=Status.UNDELIVERABLE)
            self.rails[rail].respond(response)

        def serve(request):
            block = self.in_flight[request.peer, request.address >> 8]
            block[rail] += 1
            assert list(+block) == [rail]
            self.arrived.append((rail, request))
            cocotb.start_soon(answer(request, block))

        return serve

    async def run(self, places, port=None):
        """A request for each (peer, block). Counts their statuses, and the rails they took."""
        self.arrived.clear()
        sent = []
        for peer, block in places:
            offset, op = random.randrange(256), random.choice([Op.READ, Op.WRITE])
            size = random.randint(1, min(40, 256 - offset))
            data, enables = random.randbytes(size), random.getrandbits(size)
            fields = {"data": data, "enables": enables} if op is Op.WRITE else {}
            fields |= {"address": 256 * block + offset, "size": size, "peer": peer}
            request = Request(op=op, tag=next(self.tags), **fields)
            sent.append((self.ports[block % len(self.ports) if port is None else port], request))
            sent[-1][0].issue(request)
        statuses = Counter()
        for source, request in sent:
            response = await source.response(request)
            assert response.status is not Status.OK or response == Response.to(
                request, contents(request)
            )
            statuses[response.status] += 1
        assert by_block(r for _, r in self.arrived) == by_block(r for _, r in sent)
        return statuses, Counter(rail for rail, _ in self.arrived)


def contents(request):
    return random.Random(request.address).randbytes(request.size)


def by_block(requests):
    blocks = defaultdict(list)
    for r in requests:
        blocks[r.peer, r.address >> 8].append((r.op, r.address, r.size, r.data, r.enables))
    return blocks


async def begin(dut, stall=0.0):
    rails = bench_parameters().rails
    dut.up.value, dut.restore.value = (1 << rails) - 1, 0
    for n in range(rails):
        for name in (f"s{n:02}_req_tvalid", f"s{n:02}_rail_rsp_tvalid"):
            getattr(dut, name).value = 0
    await start(dut)
    await ClockCycles(dut.clk, 10)
    return Pod(dut, stall), set(range(rails))


def crowded(count):
    return [(random.choice([0, 2, 9000]), random.randrange(12)) for _ in range(count)]


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def a_block_keeps_its_order_and_each_response_finds_its_port(dut, stall):
    pod, rails = await begin(dut, stall)
    statuses, used = await pod.run(crowded(300))
    assert (statuses, set(used)) == ({Status.OK: 300}, rails)
    await ClockCycles(dut.clk, 3)
    assert {n: getattr(dut, f"counters{n:02}_rail_transactions").value for n in rails} == used


@bench
@cocotb.parametrize(stride=[1, 3, 16, 1 << 20])
async def every_stride_spreads_evenly(dut, stride):
    pod, rails = await begin(dut)
    _, used = await pod.run([(1, n * stride) for n in range(64 * len(rails))])
    assert all(54 <= used[rail] <= 74 for rail in rails), used


@bench
async def order_holds_while_rails_come_and_go(dut):
    pod, rails = await begin(dut, 0.1)
    traffic = cocotb.start_soon(pod.run(crowded(400)))
    while not traffic.done():
        await ClockCycles(dut.clk, random.randint(1, 120))
        dut.up.value = random.getrandbits(len(rails))
    assert traffic.result()[0] == {Status.OK: 400}
    dut.up.value = (1 << len(rails)) - 2
    await ClockCycles(dut.clk, 20)
    assert set((await pod.run([(0, n) for n in range(60)]))[1]) == rails - {0}


@bench
async def a_rail_that_misses_a_peer_is_avoided_for_that_peer_until_restored(dut):
    pod, rails = await begin(dut)
    pod.broken = {(1, 2)}
    far, near = ([(peer, n) for n in range(300)] for peer in (2, 1))
    statuses, used = await pod.run(far)
    assert 0 < statuses[Status.UNDELIVERABLE] == used[1] < 300 / len(rails)
    statuses, used = await pod.run(far[:60])
    assert (statuses, set(used)) == ({Status.OK: 60}, rails - {1})
    assert set((await pod.run(near[:60]))[1]) == rails
    pod.broken, dut.restore.value = set(), 1
    await ClockCycles(dut.clk, 20)
    assert set((await pod.run(far[:60]))[1]) == rails


@bench
async def a_peer_that_no_rail_reaches_gets_its_failures(dut):
    pod, rails = await begin(dut)
    pod.broken = {(rail, 0) for rail in rails}
    assert (await pod.run([(0, n) for n in range(200)]))[0] == {Status.UNDELIVERABLE: 200}


@bench
async def an_idle_distributor_adds_17_cycles(dut):
    pod, _ = await begin(dut)
    pod.longest = 1
    await pod.ports[0].transact(Request(op=Op.READ, address=0, size=1))
    rail = pod.rails[pod.arrived[0][0]]
    assert now_ns() - rail.responses.started[0] == 8
    assert rail.responses.started[0] - pod.ports[0].requests.started[0] == 9 + 2
