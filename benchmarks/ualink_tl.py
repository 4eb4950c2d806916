"""The UALink transaction layer alone, wired to itself: the share of data, and latency."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import cocotb

from podlink.ualink import UalinkTl, UalinkTlConfig
from podlink_sim.cocotb import run_bench
from podlink_sim.codecs.ualink_tl_fields import READ, WRITE_FULL
from tests.ualink.tl.bench import Bench
from tests.ualink.tl.timing import data_halves, latency
from tests.ualink.tl.traffic import request, response

from .figures import Figure

FLITS = 21 * 250
COMMANDS = {"writes": [WRITE_FULL], "reads": [READ], "reads and writes": [READ, WRITE_FULL]}
RESULTS = "figures.jsonl"
QUIET = {"COCOTB_LOG_LEVEL": "WARNING", "GPI_LOG_LEVEL": "WARNING"}


def measure() -> Iterator[Figure]:
    config = UalinkTlConfig()
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ, QUIET):
        run_bench(UalinkTl(config), __name__, Path(folder), parameters=config)
        for line in (Path(folder) / RESULTS).read_text().splitlines():
            yield Figure(**json.loads(line))


def _record(**figure: object) -> None:
    with open(RESULTS, "a") as results:
        print(json.dumps(figure), file=results)


@cocotb.test(timeout_time=2 * FLITS, timeout_unit="ns")
@cocotb.parametrize(name=list(COMMANDS))
async def share_of_data(dut: Any, name: str) -> None:
    halves = await data_halves(await Bench.looped(dut), COMMANDS[name], FLITS)
    what = f"256-byte {name} both ways: flits of data in 21"
    _record(what=what, value=21 * halves / (2 * FLITS), at_least=20)


@cocotb.test(timeout_time=1, timeout_unit="us")
async def idle_latency(dut: Any) -> None:
    bench = await Bench.looped(dut)
    for what, kind, parcel in (
        ("a read", "request", request(READ)),
        ("its 256-byte response", "response", response(4)),
        ("a 256-byte write", "request", request(WRITE_FULL)),
        ("its response", "response", response()),
    ):
        _record(what=f"latency of {what}", value=await latency(bench, kind, parcel), unit="cycles")
