"""The traffic generator, against memories that answer late, out of order or wrongly."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge

from podlink.memory import Op, Status
from podlink.memory.traffic import Mix, Pattern, Results, TrafficGenerator, TrafficGeneratorConfig
from podlink_sim.cocotb import Response, Target, bench_parameters, reset, run_bench, start
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.memory import Memory

DEFAULTS = {
    "pattern": Pattern.UNIFORM,
    "op": Mix.MIXED,
    "size": 20,
    "load": 100,
    "count": 40,
    "seed": 1,
}
bench_test = cocotb.test(timeout_time=200, timeout_unit="us")


class Bench:
    """Plays every other XPU's memory. `serve` may be replaced by one that has a fault."""

    def __init__(self, dut, stall=0.0, delay=0):
        self.dut, self.config, self.delay = dut, bench_parameters(), delay
        self.sweep = (self.config.xpus - 1) * self.config.blocks
        self.memories = defaultdict(lambda: Memory(lambda address: b"\x5a" * 256))
        self.target = Target(dut, self._accept, stall=stall)
        self.serve = self.execute
        dut.control_start.value = dut.control_stop.value = 0

    async def start(self):
        await start(self.dut)
        return self

    def execute(self, request):
        memory, data = self.memories[request.peer], b""
        if request.op is Op.WRITE:
            assert request.enables is None
            memory.write(request.address, request.data)
        elif request.op is Op.READ:
            data = memory.read(request.address, request.size)
        else:
            data = memory.atomic(request.atomic.value, request.address, request.data)
        return Response.to(request, data)

    def _accept(self, request):
        cocotb.start_soon(self._answer(self.serve(request)))

    async def _answer(self, response):
        await ClockCycles(self.dut.clk, random.randint(1, 1 + self.delay))
        self.target.respond(response)

    async def _watch(self):
        """Notes when each request begins and its response ends."""
        dut, first, open_tags = self.dut, True, {}
        while True:
            await RisingEdge(dut.clk)
            if dut.s_rsp_tvalid.value and dut.s_rsp_tlast.value:
                open_tags.pop(int(dut.s_rsp_tag.value), []).append(now_ns())
            if dut.m_req_tvalid.value and dut.m_req_tready.value:
                if first:
                    tag = int(dut.m_req_tag.value)
                    assert tag not in open_tags
                    self.times.append(open_tags.setdefault(tag, [now_ns()]))
                first = bool(dut.m_req_tlast.value)

    async def run(self, xpu=0, **settings):
        """The results of a run. `measured` then has its requests, and `times` their times."""
        dut, self.times = self.dut, []
        self.target.served.clear()
        dut.xpu.value = xpu
        for name, value in (DEFAULTS | settings).items():
            dut[f"control_settings_{name}"].value = getattr(value, "value", value)
        watch = cocotb.start_soon(self._watch())
        dut.control_start.value = 1
        await RisingEdge(dut.clk)
        dut.control_start.value = 0
        await FallingEdge(dut.control_busy)
        await RisingEdge(dut.clk)
        watch.cancel()
        assert all(len(pair) == 2 for pair in self.times), "the run ended before a response"
        self.measured = self.target.served[self.sweep : -self.sweep]
        self.times = self.times[self.sweep : -self.sweep]
        return {name: int(dut[f"control_results_{name}"].value) for name, _ in Results.as_shape()}

    async def passes(self, xpu=0, **settings):
        """Runs, and compares every result with what the bench saw."""
        results = await self.run(xpu, **settings)
        latencies = [end - begin for begin, end in self.times]
        assert results == {
            "failed": 0,
            "status": 0,
            "mismatches": 0,
            "completed": (DEFAULTS | settings)["count"],
            "bytes": sum(request.size for request in self.measured),
            "cycles": max(end for _, end in self.times) - self.times[0][0] + 1,
            "latency_min": min(latencies),
            "latency_max": max(latencies),
            "latency_sum": sum(latencies),
        }
        region = self.config.blocks * 256
        assert {request.address // region for request in self.target.served} == {xpu}


@bench_test
@cocotb.parametrize(stall=[0.0, 0.4])
async def every_op_passes_and_is_measured_exactly(dut, stall):
    bench = await Bench(dut, stall, delay=40).start()
    for op, size, kinds in [
        (Mix.WRITE, 1, {(Op.WRITE, 1)}),
        (Mix.READ, 67, {(Op.READ, 67)}),
        (Mix.ATOMIC, 100, {(Op.FETCH, 8)}),
        (Mix.MIXED, 3, {(Op.WRITE, 8), (Op.READ, 8), (Op.FETCH, 8)}),
        (Mix.MIXED, 256, {(Op.WRITE, 256), (Op.READ, 256), (Op.FETCH, 8)}),
    ]:
        await bench.passes(1, op=op, size=size, count=30, seed=size)
        assert {(request.op, request.size) for request in bench.measured} == kinds


@bench_test
async def patterns_choose_their_targets(dut):
    bench = await Bench(dut).start()
    xpus = bench.config.xpus
    for xpu in (0, 1, xpus - 1):
        others = [(xpu + hop) % xpus for hop in range(1, xpus)]
        for pattern, targets in {
            Pattern.PAIR: [1] * (xpu == 0),
            Pattern.EXCHANGE: [1 - xpu] * (xpu < 2),
            Pattern.INCAST: [0] * (xpu > 0),
            Pattern.ALL_TO_ALL: others,
        }.items():
            results = await bench.run(xpu, pattern=pattern, size=8, count=12)
            assert [request.peer for request in bench.measured] == (targets * 12)[:12]
            assert (results["completed"], results["mismatches"]) == (12 * bool(targets), 0)
        await bench.passes(xpu, size=8, count=150)
        shares = Counter(request.peer for request in bench.measured)
        assert set(shares) == set(others)
        assert min(shares.values()) > 90 / len(others)


@bench_test
async def the_seed_decides_the_traffic(dut):
    bench, runs = await Bench(dut).start(), []
    for seed in (7, 7, 0):
        await bench.passes(seed=seed)
        runs.append([(request.op, request.peer, request.address) for request in bench.measured])
    assert runs[0] == runs[1] != runs[2]


@bench_test
async def the_load_sets_the_pace(dut):
    bench = await Bench(dut).start()
    for load, beats, count in [(100, 4, 21), (100, 2, 21), (37, 3, 21), (1, 1, 4)]:
        await bench.passes(op=Mix.WRITE, size=beats * bench.config.lanes, load=load, count=count)
        assert bench.times[-1][0] - bench.times[0][0] == -(-100 * beats * (count - 1) // load)


@bench_test
async def each_kind_of_wrong_answer_is_a_mismatch(dut):
    bench = await Bench(dut, delay=10).start()
    size = bench.config.lanes + 3

    def flip(byte):
        def serve(request):
            response = bench.execute(request)
            data = bytearray(response.data)
            data[byte] ^= 1 << random.randrange(8)
            return replace(response, data=bytes(data))

        return serve

    def resize(data):
        return lambda request: replace(bench.execute(request), data=data)

    def twice(request):
        bench.execute(request)
        return bench.execute(request)

    def misplaced(request):
        return bench.execute(replace(request, address=request.address ^ 256))

    def stray(request):
        bench.target.respond(Response(peer=request.peer, tag=request.tag + 1024))
        return bench.execute(request)

    for op, fault in [
        (Op.READ, flip(0)),
        (Op.READ, flip(size - 1)),
        (Op.FETCH, flip(7)),
        (Op.READ, lambda request: bench.execute(replace(request, size=size - 3))),
        (Op.READ, resize(b"")),
        (Op.WRITE, resize(b"x")),
        (Op.READ, misplaced),
        (Op.FETCH, twice),
        (Op.WRITE, Response.to),  # answered, and not stored
        (Op.WRITE, stray),
    ]:
        faults = [fault]
        bench.serve = lambda request, op=op, faults=faults: (
            faults.pop() if faults and request.op is op else bench.execute
        )(request)
        mix = Mix.ATOMIC if op is Op.FETCH else Mix.READ
        results = await bench.run(op=mix, size=size, count=6)
        assert results["mismatches"] > 0, (op, fault)
        assert results["failed"] == 0
    bench.serve = bench.execute
    await bench.passes()


@bench_test
async def an_earlier_run_does_not_hide_lost_writes(dut):
    bench = await Bench(dut).start()
    await bench.passes(op=Mix.WRITE)
    bench.serve = lambda request: (Response.to if request.data else bench.execute)(request)
    assert (await bench.run(op=Mix.WRITE))["mismatches"] == bench.sweep


@bench_test
async def a_failure_ends_the_run(dut):
    bench = await Bench(dut, stall=0.2, delay=30).start()
    for good in (0, bench.sweep + 5):
        bench.serve = lambda request, good=good: (
            bench.execute(request)
            if len(bench.target.served) <= good
            else Response.to(request, status=Status.UNDELIVERABLE)
        )
        results = await bench.run(count=1_000_000)
        assert results["failed"] == len(bench.target.served) - good <= bench.config.outstanding + 1
        assert (results["status"], results["mismatches"]) == (Status.UNDELIVERABLE.value, 0)
        assert results["completed"] == max(0, good - bench.sweep)
    bench.serve = bench.execute
    await bench.passes()


@bench_test
async def stop_and_reset_end_a_run(dut):
    bench = await Bench(dut, delay=20).start()
    run = cocotb.start_soon(bench.run(count=1_000_000))
    await ClockCycles(dut.clk, 300)
    dut.control_stop.value = 1
    results = await run
    assert results["completed"] == len(bench.target.served) - bench.sweep > 0
    dut.control_stop.value = 0

    bench.target.requests.stall = 1.0
    dut.control_start.value = 1
    await ClockCycles(dut.clk, 20)
    dut.control_start.value = 0
    await reset(dut)
    bench.target.requests.stall = 0.0
    await bench.passes()


@pytest.mark.parametrize(
    "config",
    [
        TrafficGeneratorConfig(width=64, xpus=3, blocks=2, outstanding=8),
        pytest.param(TrafficGeneratorConfig(width=512, xpus=6), marks=pytest.mark.slow),
        pytest.param(TrafficGeneratorConfig(width=128, xpus=2), marks=pytest.mark.slow),
    ],
    ids=lambda config: str(config.width),
)
def test_generator(config, tmp_path):
    run_bench(TrafficGenerator(config), __name__, tmp_path, parameters=config)


@pytest.mark.parametrize("setting", [{"width": 32}, {"xpus": 1}, {"blocks": 3}, {"outstanding": 1}])
def test_bad_parameters_are_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        TrafficGeneratorConfig(**setting)
