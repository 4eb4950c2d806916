import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.esun.measurer import Measurer
from podlink.ethernet import STOP_SLACK
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, run_bench, start

LANES, LARGEST = 8, 200
bench = cocotb.test(timeout_time=20, timeout_unit="us")


class Bench:
    def __init__(self, dut, stall):
        self.source = PacketSource(dut, "s_axis", stall=stall, hold_sideband=True)
        self.sink = PacketSink(dut, "m_axis", stall=stall)
        self.due = [], []
        dut.stop.value = 0

    def send(self, cls, size):
        data, sideband = random.randbytes(size), {"cls": cls, "sideband": random.getrandbits(8)}
        self.source.send(data, **sideband)
        self.due[cls].append(Packet(data, False, sideband | {"length": size}))

    async def receive(self, *classes):
        """All that is due in these classes, which nothing else may come between."""
        packets = []
        while any(self.due[cls] for cls in classes):
            packets.append(await self.sink.recv())
            assert packets[-1].sideband["cls"] in classes
            assert packets[-1] == self.due[packets[-1].sideband["cls"]].pop(0)
        return packets


async def started(dut, stall=0.0):
    measurer = Bench(dut, stall)
    await start(dut)
    return measurer


@bench
async def every_length_is_measured_while_classes_stop_and_go(dut):
    measurer = await started(dut, 0.3)

    async def flicker():
        while True:
            await ClockCycles(dut.clk, random.randint(1, 30))
            dut.stop.value = random.getrandbits(2)

    cocotb.start_soon(flicker())
    for size in random.sample([*range(1, 42), *range(LARGEST - 8, LARGEST + 1)], 50):
        measurer.send(random.getrandbits(1), size)
    await measurer.receive(0, 1)


@bench
async def largest_packets_pass_at_full_rate(dut):
    measurer = await started(dut)
    for cls in 0, 0, 0, 1, 0, 1, 1:
        measurer.send(cls, LARGEST)
    packets = await measurer.receive(0, 1)
    assert packets[0].start - measurer.source.sent[0].end == 2
    assert packets[-1].end - packets[0].start + 1 == 7 * LARGEST // LANES


@bench
@cocotb.parametrize(size=[1, LARGEST])
async def a_stopped_class_delays_no_other(dut, size):
    """The source goes on for as long as a link would let it, and is never stalled."""
    measurer = await started(dut)
    dut.stop.value = 0b01
    await ClockCycles(dut.clk, 2)
    while not dut.full.value:
        measurer.send(0, size)
        await measurer.source.wait()
        await ClockCycles(dut.clk, 2)
    assert dut.full.value == 0b01
    for late in [1] * STOP_SLACK + [LARGEST] if size == 1 else [LARGEST]:
        measurer.send(0, late)
    for _ in range(4):
        measurer.send(1, LARGEST)
    packets = await measurer.receive(1)
    assert packets[-1].end - packets[0].start + 1 == 4 * LARGEST // LANES
    dut.stop.value = 0
    await measurer.receive(0)


@bench
@cocotb.parametrize(size=[1, 80])
async def a_slow_output_backs_up_to_the_source_and_fills_no_class(dut, size):
    """So the source's scheduler decides the shares, and packs behind the backlog."""
    measurer = await started(dut)
    measurer.sink.stall = 1.0
    for n in range(40):
        measurer.send(n % 4 == 0, size)
    await ClockCycles(dut.clk, 80)
    await RisingEdge(dut.clk)
    assert (dut.s_axis_tready.value, dut.full.value) == (0, 0)
    measurer.sink.stall = 0.0
    await measurer.receive(0, 1)


def test_measurer(tmp_path):
    run_bench(Measurer(8 * LANES, 8, classes=2, max_bytes=LARGEST), __name__, tmp_path)
