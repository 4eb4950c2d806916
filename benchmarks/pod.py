"""The Ethernet pod: goodput and latency, and the speed and size of its simulator."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from podlink_sim.pod import Result, load_scenario, run
from tests.pod.cocotb_pod import run_under_cocotb

from .figures import Figure

GOODPUT = {
    "pair, writes": ({"workload.pattern": "pair"}, 94),
    "pair, reads": ({"workload.pattern": "pair", "workload.op": "read"}, 93),
    "exchange, writes": ({"workload.pattern": "exchange"}, 92),
    "uniform, writes, 8 XPUs": ({"pod.xpus": 8}, 80),
}


def _run(settings: dict[str, object]) -> Result:
    result = run(settings=settings)
    assert result.ok, result.problems
    return result


def goodput() -> Iterator[Figure]:
    for what, (settings, least) in GOODPUT.items():
        result = _run({"workload.count": 20_000, **settings})
        yield Figure(f"goodput, {what}", 100 * result.efficiency, "% of line rate", at_least=least)


def round_trip() -> Iterator[Figure]:
    idle = {"workload.pattern": "pair", "workload.count": 1, "link.delay_ns": 0}
    for op, most in ("write", 120), ("read", None):
        cycles = _run({**idle, "workload.op": op}).latency_cycles.max
        yield Figure(
            f"round trip of a 256-byte {op}, no wire delay", cycles, "cycles", at_most=most
        )


def speed() -> Iterator[Figure]:
    simulator = median(_run({}).cycles_per_second for _ in range(9))
    with TemporaryDirectory() as folder:
        options = {"tests": "the_scenario", "optimize": True}
        cocotb = run_under_cocotb(load_scenario(), Path(folder), **options)["cycles_per_second"]
    yield Figure("pod simulator, default scenario", simulator, "cycles/s")
    yield Figure("cocotb, the same pod", cocotb, "cycles/s")
    yield Figure("pod simulator against cocotb", simulator / cocotb, "times", at_least=50)


def _command(*arguments: str, **environment: str) -> tuple[float, float]:
    """The seconds that a podlink command takes, and the peak GB of its largest process."""
    command = [sys.executable, "-m", "podlink_cli", *arguments, "--json"]
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        assert process.stdout
        assert json.load(process.stdout)["ok"]
        usage = os.wait4(process.pid, 0)[2]
    unit = 1 if sys.platform == "darwin" else 1024
    return time.monotonic() - began, usage.ru_maxrss * unit / 1e9


def demo() -> Iterator[Figure]:
    with TemporaryDirectory() as cache:
        _command("tools", "install", PODLINK_CACHE=cache)
        first, second = (_command("demo", PODLINK_CACHE=cache)[0] for _ in range(2))
    yield Figure("first podlink demo, tools already installed", first, "s", at_most=360)
    yield Figure("second podlink demo", second, "s", at_most=10)


def long_run() -> Iterator[Figure]:
    short, _ = _command("run", "--set", "workload.count=25000")
    long, peak = _command("run", "--set", "workload.count=250000")
    yield Figure("1,000,000 writes: memory", peak, "GB", at_most=1)
    yield Figure("1,000,000 writes: time", long, "s")
    yield Figure("1,000,000 writes against 100,000: time", long / short, "times", at_most=12)


PARTS = {part.__name__: part for part in (goodput, round_trip, demo, speed, long_run)}
