"""The UALink transaction layer alone, wired to itself: the share of data, and latency."""

from collections.abc import Iterator
from typing import Any

import cocotb

from podlink.ualink import UalinkTl, UalinkTlConfig
from podlink_sim.codecs.ualink_tl_fields import READ, WRITE_FULL
from tests.ualink.tl.bench import Bench
from tests.ualink.tl.timing import data_halves, latency
from tests.ualink.tl.traffic import request, response

from .cocotb_figures import figures_of, record
from .figures import Figure

FLITS = 21 * 250
COMMANDS = {"writes": [WRITE_FULL], "reads": [READ], "reads and writes": [READ, WRITE_FULL]}


def measure() -> Iterator[Figure]:
    config = UalinkTlConfig()
    yield from figures_of(UalinkTl(config), __name__, parameters=config)


@cocotb.test(timeout_time=2 * FLITS, timeout_unit="ns")
@cocotb.parametrize(name=list(COMMANDS))
async def share_of_data(dut: Any, name: str) -> None:
    halves = await data_halves(await Bench.looped(dut), COMMANDS[name], FLITS)
    what = f"256-byte {name} both ways: flits of data in 21"
    record(what=what, value=21 * halves / (2 * FLITS), at_least=20)


@cocotb.test(timeout_time=1, timeout_unit="us")
async def idle_latency(dut: Any) -> None:
    bench = await Bench.looped(dut)
    for what, kind, parcel in (
        ("a read", "request", request(READ)),
        ("its 256-byte response", "response", response(4)),
        ("a 256-byte write", "request", request(WRITE_FULL)),
        ("its response", "response", response()),
    ):
        record(what=f"latency of {what}", value=await latency(bench, kind, parcel), unit="cycles")
