"""The default crossbar, driven as plain AXI4-Stream by a library that knows nothing of it."""

import itertools
import random

import cocotb
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource

from podlink.crossbar import Crossbar, CrossbarConfig
from podlink_sim.cocotb.runner import run_bench, start

CONFIG = CrossbarConfig()
LANES = CONFIG.width // 8


def attach(dut, kind, side):
    buses = [AxiStreamBus.from_prefix(dut, f"{side}{n:02}_axis") for n in range(CONFIG.ports)]
    ports = [kind(bus, dut.clk, dut.rst) for bus in buses]
    for port in ports:
        port.log.setLevel("WARNING")
        port.set_pause_generator(random.random() < 0.2 for _ in itertools.count())
    return ports


@cocotb.test(timeout_time=10, timeout_unit="us")
async def frames_of_every_length_cross(dut):
    sources, sinks = attach(dut, AxiStreamSource, "s"), attach(dut, AxiStreamSink, "m")
    await start(dut)
    expected = [[[] for _ in sources] for _ in sinks]
    for length in [*range(1, 3 * LANES + 2), (CONFIG.buffer_beats + 20) * LANES]:
        for n, source in enumerate(sources):
            dest, data, bad = random.randrange(2), random.randbytes(length), random.getrandbits(1)
            await source.send(AxiStreamFrame(data, tdest=dest, tuser=bad))
            expected[dest][n].append((data, bad))

    for sink, queues in zip(sinks, expected, strict=True):
        while any(queues):
            frame = await sink.recv()
            assert (bytes(frame.tdata), frame.tuser) == queues[frame.tid].pop(0)
    assert all(sink.empty() for sink in sinks)


def test_axi_stream(tmp_path):
    run_bench(Crossbar(CONFIG), __name__, tmp_path)
