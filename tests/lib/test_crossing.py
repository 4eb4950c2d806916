import random

import cocotb
import pytest
from amaranth.hdl import ClockDomain, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, Timer

from podlink.lib.crossing import Crossing, EventCrossing, PacketCrossing
from podlink.lib.stream import beat_layout, forward, packets
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, run_bench

PERIODS_PS = [(8000, 20000), (20000, 8000), (8000, 8002), (2000, 26000), (26000, 2000)]
LIMIT = {"timeout_time": 1, "timeout_unit": "ms"}


class Crossings(wiring.Component):
    i: In(packets(32))
    i_up: Out(1)
    events: In(2)
    far_clk: In(1)
    far_rst: In(1)
    o: Out(packets(32))
    o_up: Out(1)
    far_events: Out(2)

    def elaborate(self, platform):
        m = Module()
        m.domains.far = far = ClockDomain()
        domains = {"i_domain": "sync", "o_domain": "far"}
        m.submodules.frames = frames = PacketCrossing(beat_layout(32), **domains)
        m.submodules.pulses = pulses = EventCrossing(2, **domains)
        forward(m, self.i, frames.i)
        forward(m, frames.o, self.o)
        m.d.comb += [far.clk.eq(self.far_clk), far.rst.eq(self.far_rst)]
        m.d.comb += [self.i_up.eq(frames.i_up), self.o_up.eq(frames.o_up)]
        m.d.comb += [pulses.i.eq(self.events), self.far_events.eq(pulses.o)]
        return m


class Bench:
    def __init__(self, dut, periods, stall=0.0):
        self.dut, self.slowest = dut, max(periods)
        self.sides = {"i": (dut.clk, dut.rst), "o": (dut.far_clk, dut.far_rst)}
        self.clocks = {
            side: Clock(self.sides[side][0], period, "ps", impl="gpi")
            for side, period in zip("io", periods, strict=True)
        }
        self.source = PacketSource(dut, "s_axis", stall=stall)
        self.sink = PacketSink(dut, "m_axis", stall=stall, clock=dut.far_clk, reset=dut.far_rst)
        self.sent, self.received = [], []

    async def start(self):
        self.dut.events.value = 0
        for clock in self.clocks.values():
            clock.start()
        await self.reset("i")
        await self.reset("o")
        await self.settle()
        self.sink.clear()
        return self

    async def reset(self, side, cycles=1):
        clock, reset = self.sides[side]
        await FallingEdge(clock)
        self.received += self.sink.drain()
        reset.value = 1
        await ClockCycles(clock, cycles, FallingEdge)
        reset.value = 0

    async def settle(self):
        await Timer(40 * self.slowest, "ps")
        assert (self.dut.i_up.value, self.dut.o_up.value) == (1, 1)

    def send(self, count):
        for _ in range(count):
            self.sent.append(random.randbytes(random.randrange(4, 40)))
            self.source.send(self.sent[-1])

    async def check_traffic(self, count):
        self.send(count)
        for data in self.sent[-count:]:
            assert await self.sink.recv() == Packet(data)


@cocotb.test(**LIMIT)
@cocotb.parametrize(periods=PERIODS_PS)
async def packets_cross_intact(dut, periods):
    bench = await Bench(dut, periods, stall=0.4).start()
    await bench.check_traffic(30)


@cocotb.test(**LIMIT)
@cocotb.parametrize(periods=PERIODS_PS)
async def the_slower_side_moves_a_beat_in_every_cycle(dut, periods):
    bench = await Bench(dut, periods).start()
    bench.source.send(bytes(4 * 101))
    received = await bench.sink.recv()
    slower = bench.source.sent[0] if periods[0] > periods[1] else received
    assert round((slower.end - slower.start) * 1000 / max(periods)) == 100


@cocotb.test(**LIMIT)
@cocotb.parametrize(periods=PERIODS_PS)
async def resets_of_one_side_never_join_repeat_or_invent_packets(dut, periods):
    bench = await Bench(dut, periods, stall=0.2).start()
    for _ in range(60):
        bench.send(max(0, 6 - bench.source.count()))
        # Short waits put a reset into every phase of the handshake for the one before.
        await Timer(random.randrange(1, random.choice([8, 50]) * max(periods)), "ps")
        await bench.reset(random.choice("io"), random.choice([1, 1, 5]))
    await bench.source.wait()
    await bench.settle()

    later = iter(bench.sent)
    received = bench.received + bench.sink.drain()
    for packet in received:
        if packet.bad:
            assert any(data.startswith(packet.data[:-1]) for data in later)
        else:
            assert packet.data in later
    assert {packet.bad for packet in received} == {False, True}, "the stimulus missed a case"
    await bench.check_traffic(5)


@cocotb.test(**LIMIT)
@cocotb.parametrize(stopped=["i", "o"], reset=[False, True])
async def a_clock_stops_in_mid_packet(dut, stopped, reset):
    bench = await Bench(dut, (8000, 20000)).start()
    bench.source.send(data := random.randbytes(400))
    await Timer(500, "ns")
    bench.clocks[stopped].stop()
    if reset:
        await bench.reset("o" if stopped == "i" else "i")
    await Timer(1, "us")
    assert bench.sink.empty()
    bench.clocks[stopped].start()
    await Timer(3, "us")

    received = bench.sink.drain()
    if not reset:
        assert received == [Packet(data)]
    elif stopped == "i":
        assert received == []
    else:
        (cut,) = received
        assert cut.bad
        assert data.startswith(cut.data[:-1])
    await bench.check_traffic(5)


@cocotb.test(**LIMIT)
@cocotb.parametrize(periods=PERIODS_PS)
async def every_event_of_a_burst_arrives(dut, periods):
    bench = await Bench(dut, periods).start()
    sent, seen = [], []

    async def watch():
        while True:
            await RisingEdge(dut.far_clk)
            seen.extend(filter(None, [int(dut.far_events.value)]))

    cocotb.start_soon(watch())
    for burst in (1, 8, 3):
        for _ in range(burst):
            await FallingEdge(dut.clk)
            sent.append(random.randrange(1, 4))
            dut.events.value = sent[-1]
        await FallingEdge(dut.clk)
        dut.events.value = 0
        await bench.settle()
    assert seen == sent


def test_crossings(tmp_path):
    run_bench(Crossings(), __name__, tmp_path)


@pytest.mark.parametrize("depth", [2, 12, 8.0])
def test_a_bad_depth_is_refused(depth):
    with pytest.raises(ValueError, match="depth must be a power of two"):
        Crossing(8, i_domain="a", o_domain="b", depth=depth)
