"""The transaction port between two clocks, while either side is reset alone."""

import itertools
import random
from collections import deque

import cocotb
import pytest
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Timer

from podlink.memory import Op, Status
from podlink.soc import PortCrossing, PortCrossingConfig
from podlink_sim.cocotb import Request, Response, bench_parameters, run_bench
from podlink_sim.cocotb.handshake import Handshake

bench = cocotb.test(timeout_time=2000, timeout_unit="us")
PERIODS = [(10, 10), (4, 22), (22, 6)]


@pytest.mark.parametrize("width", [256, pytest.param(64, marks=pytest.mark.slow)])
def test_crossing(width, tmp_path):
    config = PortCrossingConfig(width=width, slots=8)
    run_bench(PortCrossing(config), __name__, tmp_path, parameters=config)


def contents(address, size):
    return random.Random(address).randbytes(size)


class Side:
    """An XPU and a memory, which forget everything in a reset. Each address is used once."""

    blocks = itertools.count()

    def __init__(self, dut, prefix, period, stall):
        self.clock, self.rst = (getattr(dut, prefix + name) for name in ("clk", "rst"))
        names = (f"s_{prefix}req", f"m_{prefix}rsp", f"m_{prefix}req", f"s_{prefix}rsp")
        self.streams = [Handshake(dut, name, self.clock, stall, None) for name in names]
        self.lanes, self.tasks, self.issuing = bench_parameters().width // 8, [], True
        self.served, self.statuses = [], []
        Clock(self.clock, period, "ns", impl="gpi").start()

    async def reset(self, cycles):
        await ClockCycles(self.clock, 1)
        for task in self.tasks:
            task.cancel()
        for stream in (self.streams[0], self.streams[3]):
            stream.rest()
        self.rst.value = 1
        await ClockCycles(self.clock, cycles)
        self.rst.value = 0
        self.open, self.answers = {}, deque()
        work = (self.issue, self.complete, self.serve, self.answer)
        self.tasks = [cocotb.start_soon(f(s)) for f, s in zip(work, self.streams, strict=True)]

    async def send(self, stream, message):
        for beat in message.beats(self.lanes):
            await stream.put(beat)
        stream.rest()

    async def receive(self, stream):
        beats = [await stream.take()]
        while not beats[-1]["tlast"]:
            beats.append(await stream.take())
        return beats

    async def issue(self, stream):
        while True:
            tag, offset = random.randrange(12) * 170, random.randrange(256)
            if tag in self.open or not self.issuing:
                await stream.edge
                continue
            address, size = 256 * next(self.blocks) + offset, random.randint(1, 256 - offset)
            op = random.choice([Op.READ, Op.WRITE])
            data = contents(address, size) * (op is Op.WRITE)
            fields = {"address": address, "size": size, "peer": random.randrange(1 << 14)}
            self.open[tag] = Request(op=op, data=data, tag=tag, **fields)
            await self.send(stream, self.open[tag])

    async def complete(self, stream):
        while True:
            beats = await self.receive(stream)
            request = self.open.pop(beats[0]["tag"])
            response = Response.from_beats(beats, self.lanes, request)
            assert beats[0]["peer"] == request.peer
            if response.status is Status.OK:
                assert response == Response.to(request, contents(request.address, request.size))
                assert request.address in self.other.served
            else:
                assert response == Response.to(request, status=Status.UNDELIVERABLE)
            self.statuses.append(response.status)

    async def serve(self, stream):
        while True:
            request = Request.from_beats(await self.receive(stream), self.lanes)
            data = contents(request.address, request.size)
            assert request.op is Op.READ or request.data == data
            assert request.address > max(self.served[-1:], default=-1), "in order, at most once"
            self.served.append(request.address)
            self.answers.insert(random.randint(0, len(self.answers)), Response.to(request, data))

    async def answer(self, stream):
        while True:
            await ClockCycles(self.clock, random.choice([1, 1, 20]))
            if self.answers:
                await self.send(stream, self.answers.popleft())


async def begin(dut, periods, stall):
    near, far = Side(dut, "", periods[0], stall), Side(dut, "link_", periods[1], stall)
    near.other, far.other = far, near
    near.issuing = far.issuing = False
    for task in [cocotb.start_soon(side.reset(40)) for side in (near, far)]:
        await task
    await Timer(60 * max(periods), "ns")
    near.issuing = far.issuing = True
    return near, far


async def finish(sides, periods):
    for side in sides:
        side.issuing = False
    await Timer(900 * max(periods), "ns")
    assert [side.open for side in sides] == [{}, {}]


@bench
@cocotb.parametrize(periods=PERIODS)
async def transactions_cross_both_ways(dut, periods):
    sides = await begin(dut, periods, 0.2)
    await Timer(600 * max(periods), "ns")
    await finish(sides, periods)
    for side in sides:
        assert side.statuses == [Status.OK] * len(side.other.served)
        assert len(side.statuses) > 15


@bench
@cocotb.parametrize(periods=PERIODS)
async def a_reset_of_one_side_loses_no_request_of_the_other(dut, periods):
    sides = await begin(dut, periods, 0.2)
    for _ in range(30):
        await Timer(random.choice([3, 15, 150]) * max(periods) + random.randrange(50), "ns")
        await random.choice(sides).reset(random.choice([1, 1, 3, 60]))
    await Timer(400 * max(periods), "ns")
    assert all(Status.UNDELIVERABLE in side.statuses for side in sides)
    for side in sides:
        side.statuses.clear()
    await finish(sides, periods)
    assert [set(side.statuses) for side in sides] == [{Status.OK}] * 2


@bench
async def requests_fail_while_the_link_is_held_in_reset(dut):
    near, far = await begin(dut, (10, 10), 0.0)
    await Timer(1000, "ns")
    held = cocotb.start_soon(far.reset(1000))
    await Timer(1000, "ns")
    near.statuses.clear()
    await held
    assert set(near.statuses) == {Status.UNDELIVERABLE}
    assert len(near.statuses) > 50
    assert (dut.up.value, dut.counters_crossing_resets.value) == (0, 1)
