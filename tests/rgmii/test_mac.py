"""The MAC, against cocotbext-eth's RGMII PHY."""

import logging
import random
from itertools import pairwise

import cocotb
import pytest
from amaranth.hdl import Cat, ClockDomain, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb.clock import Clock
from cocotb.simtime import convert
from cocotb.triggers import ClockCycles, FallingEdge, Timer
from cocotbext.eth import GmiiFrame, RgmiiPhy

from podlink.ethernet.rgmii import RgmiiMac, RgmiiMacConfig
from podlink.lib.counters import counter_layout
from podlink.lib.stream import forward, packets
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, bench_parameters, reset, run_bench
from podlink_sim.cocotb.four_state import power_up
from podlink_sim.cocotb.runner import POWER_UP_CYCLES
from podlink_sim.codecs import append_fcs

PREAMBLE = bytes.fromhex("55555555555555d5")
LIMIT = {"timeout_time": 200, "timeout_unit": "us"}


class MacWithPins(wiring.Component):
    """The MAC and DDR registers. The bench drives ``gtx_clk``, a quarter cycle behind."""

    def __init__(self, config):
        self.config = config
        super().__init__(
            {
                "i": In(packets(config.width)),
                "o": Out(packets(config.width, always_ready=True)),
                **dict.fromkeys(("tx_clk", "gtx_clk", "rx_clk", "rx_ctl"), In(1)),
                **{"txd": Out(4), "tx_ctl": Out(1), "rxd": In(4)},
                "counters": Out(counter_layout(RgmiiMac.COUNTERS)),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.mac = mac = RgmiiMac(self.config)
        forward(m, self.i, mac.i)
        forward(m, mac.o, self.o)
        m.d.comb += [mac.tx_clk.eq(self.tx_clk), mac.rx_clk.eq(self.rx_clk)]
        m.d.comb += self.counters.eq(mac.counters)
        m.d.comb += [
            self.txd.eq(mac.tx.data.word_select(~self.tx_clk, 4)),
            self.tx_ctl.eq(Mux(self.tx_clk, *mac.tx.control)),
        ]
        rising, falling = Signal(5), Signal(5)
        for edge, sample in (("pos", rising), ("neg", falling)):
            m.domains += (domain := ClockDomain(edge, clk_edge=edge, reset_less=True))
            m.d.comb += domain.clk.eq(self.rx_clk)
            m.d[edge] += sample.eq(Cat(self.rxd, self.rx_ctl))
        m.d.pos += mac.rx.eq(Cat(rising[:4], falling[:4], rising[4], falling[4]))
        return m


def frame(size):
    return append_fcs(random.randbytes(size - 4))


class Bench:
    def __init__(self, dut):
        self.dut, self.lanes = dut, bench_parameters().width // 8
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        self.source = PacketSource(dut, "s_axis")

    async def start(self, period_ns=20):
        dut = self.dut
        await power_up(dut)
        self.clock = Clock(dut.clk, period_ns, "ns", impl="gpi")
        self.clock.start()
        Clock(dut.tx_clk, 8, "ns", impl="gpi").start()
        await Timer(2, "ns")
        Clock(dut.gtx_clk, 8, "ns", impl="gpi").start()
        await Timer(1300, "ps")
        self.phy = RgmiiPhy(dut.txd, dut.tx_ctl, dut.gtx_clk, dut.rxd, dut.rx_ctl, dut.rx_clk)
        await ClockCycles(dut.clk, POWER_UP_CYCLES)
        self.sink = PacketSink(dut, "m_axis")
        await reset(dut)
        await Timer(30 * period_ns, "ns")
        self.phy.tx.clear()
        return self

    async def check_sent(self, frames):
        """Returns the gaps between them, in bytes."""
        seen = [await self.phy.tx.recv() for _ in frames]
        for data, wire in zip(frames, seen, strict=True):
            assert bytes(wire.data) == PREAMBLE + data
            assert wire.check_fcs()
            assert wire.error is None
        gaps = (b.sim_time_start - a.sim_time_end for a, b in pairwise(seen))
        return [convert(gap, "step", to="ns") / 8 for gap in gaps]

    async def exchange(self, sizes):
        frames = [frame(size) for size in sizes]
        for data in frames:
            self.source.send(data)
            self.phy.rx.send_nowait(PREAMBLE + data)
        gaps = await self.check_sent(frames)
        assert [await self.sink.recv() for _ in frames] == [Packet(data) for data in frames]
        return gaps

    async def finish(self, **counts):
        await self.exchange([64, 77])
        for name in RgmiiMac.COUNTERS:
            assert getattr(self.dut, f"counters_{name}").value == counts.get(name, 0), name


@cocotb.test(**LIMIT)
@cocotb.parametrize(slowest=[False, True])
async def both_ways_at_line_rate_with_gaps_of_twelve_bytes(dut, slowest):
    bench = Bench(dut)
    # At 64 bits, a clock of 64 ns carries just 1 Gb/s.
    await bench.start(64 if slowest else 20)
    sizes = [*range(64, 66 + bench.lanes), 1518]
    assert await bench.exchange(sizes) == [12] * (len(sizes) - 1)
    await bench.finish()


@cocotb.test(**LIMIT)
async def short_preambles_gaps_and_frames_are_received(dut):
    bench = await Bench(dut).start()
    bench.phy.rx.ifg = 1
    frames = [random.randbytes(size) for size in (64, 1, 65, 2, 70, 64, 9, 64)]
    for skipped, data in enumerate(frames):
        bench.phy.rx.send_nowait(PREAMBLE[skipped:] + data)
    assert [await bench.sink.recv() for _ in frames] == [Packet(data) for data in frames]
    await bench.finish()


@cocotb.test(**LIMIT)
async def an_error_mark_spoils_its_own_frame_alone(dut):
    bench = await Bench(dut).start()
    for marked in (0, 31, 63, None):
        data = frame(64)
        marks = [0] * 8 + [n == marked for n in range(64)]
        bench.phy.rx.send_nowait(GmiiFrame(PREAMBLE + data, marks))
        assert await bench.sink.recv() == Packet(data, bad=marked is not None)
    await bench.finish(bad_mac_error=3)


@cocotb.test(**LIMIT)
async def a_broken_preamble_drops_its_frame(dut):
    bench = await Bench(dut).start()
    broken = [
        GmiiFrame(b"\x55\x54" + PREAMBLE + frame(64)),
        GmiiFrame(PREAMBLE + frame(64), [0, 1] + [0] * 70),
        GmiiFrame(PREAMBLE[:7]),
        GmiiFrame(PREAMBLE),
    ]
    for wire in broken:
        bench.phy.rx.send_nowait(wire)
        await bench.exchange([64])
    await bench.finish(drop_mac_preamble=len(broken))


@cocotb.test(**LIMIT)
async def a_source_that_falls_behind_or_marks_its_frame_sends_an_error(dut):
    bench = await Bench(dut).start()
    bench.source.send(data := frame(40 * bench.lanes))
    await Timer(100, "ns")
    bench.source.stall = 1
    wire = await bench.phy.tx.recv()
    assert (PREAMBLE + data).startswith(wire.data[:-1])
    assert wire.error == [0] * (len(wire) - 1) + [1]
    bench.source.stall = 0

    bench.source.send(Packet(data := frame(bench.lanes + 3), bad=True))
    wire = await bench.phy.tx.recv()
    assert (wire.data, wire.error[-4:]) == (PREAMBLE + data, [0, 1, 1, 1])
    await bench.finish(bad_mac_starved=1)


@cocotb.test(**LIMIT)
async def a_stopped_clock_cuts_or_drops_and_never_joins_frames(dut):
    bench = await Bench(dut).start()
    bench.clock.stop()
    frames = [frame(beats * bench.lanes) for beats in (3, 20, 4, 1)]
    for data in frames:
        bench.phy.rx.send_nowait(PREAMBLE + data)
    await bench.phy.rx.wait()
    bench.clock.start()
    assert await bench.sink.recv() == Packet(frames[0])
    cut = await bench.sink.recv()
    assert cut.bad
    assert cut.data.startswith(frames[1][: 5 * bench.lanes])
    await bench.finish(bad_mac_overflow=1, drop_mac_overflow=2)


@cocotb.test(**LIMIT)
@cocotb.parametrize(rx_clock_stops=[False, True])
async def a_reset_in_mid_frame_leaves_nothing_behind(dut, rx_clock_stops):
    bench = await Bench(dut).start()
    bench.source.send(frame(300))
    bench.phy.rx.send_nowait(PREAMBLE * 40)  # whose rest looks like a frame, wherever it is cut
    await Timer(1, "us")
    if rx_clock_stops:
        bench.phy._clock_cr.cancel()
    await FallingEdge(dut.clk)
    await reset(dut)
    assert len(await bench.phy.tx.recv()) < 300
    bench.source.send(data := frame(64))
    await bench.check_sent([data])
    if rx_clock_stops:
        bench.phy.set_speed(1000e6)
    await bench.phy.rx.wait()
    await bench.finish()


@pytest.mark.parametrize("width", [64, pytest.param(128, marks=pytest.mark.slow)])
def test_mac(tmp_path, width):
    config = RgmiiMacConfig(width=width)
    run_bench(MacWithPins(config), __name__, tmp_path, parameters=config)


def test_a_bad_width_is_refused():
    with pytest.raises(ValueError, match="width must be one of"):
        RgmiiMacConfig(width=32)
