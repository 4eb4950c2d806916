"""The ESUN switch's idle latency."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import cocotb
from cocotb.triggers import ClockCycles

from podlink.esun import EsunSwitch, EsunSwitchConfig
from podlink.esun.header import MAC_BASE
from podlink_sim.cocotb import PacketSink, PacketSource, bench_parameters, run_bench, start
from podlink_sim.codecs import EsunFrame, append_fcs

from .figures import Figure

SIZES = (*range(64, 200), 1500, 4096, 4650)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def time_frames(dut: Any) -> None:
    """Sends frames one at a time, from each port in turn, and writes down how long each took."""
    ports, results = bench_parameters()
    sources = [PacketSource(dut, f"s{n:02}_axis") for n in range(ports)]
    sinks = [PacketSink(dut, f"m{n:02}_axis") for n in range(ports)]
    await start(dut)
    cycles = []
    for number, size in enumerate(SIZES):
        source, output = sources[number % ports], number // ports % ports
        frame = EsunFrame(destination=MAC_BASE + output, source=0, payload=bytes(size - 22))
        source.send(append_fcs(frame.encode()))
        packet = await sinks[output].recv()
        assert (len(packet.data), packet.bad) == (size, False)
        cycles.append(packet.start - source.sent[-1].start)
        await ClockCycles(dut.clk, 4)
    results.write_text(json.dumps(cycles))


def latency() -> Figure:
    config = EsunSwitchConfig(width=512)
    quiet = mock.patch.dict(os.environ, COCOTB_LOG_LEVEL="WARNING", GPI_LOG_LEVEL="WARNING")
    with quiet, TemporaryDirectory(prefix="podlink-") as folder:
        results = Path(folder, "cycles.json")
        run_bench(EsunSwitch(config), __name__, Path(folder), parameters=(config.ports, results))
        worst = max(json.loads(results.read_text()))
    what = "ESUN switch, 512 bits, idle, any size: first beat in to first out"
    return Figure(what, worst, "cycles", at_most=16)


def measure() -> Iterator[Figure]:
    yield latency()
