"""RDMA's large transfers, an all-reduce, and what a rack costs to simulate."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from podlink_sim.pod import run

from .figures import Figure


def rdma() -> Iterator[Figure]:
    workload = {"workload.pattern": "pair", "workload.size": 65536, "workload.count": 100}
    result = run(None, {"pod.fabric": "rdma", **workload})
    assert result.ok
    yield Figure("RDMA, `pair`, 64 KB transfers", 100 * result.efficiency, "%", at_least=93)


def all_reduce() -> Iterator[Figure]:
    keys = {"pod.xpus": 8, "workload.pattern": "all-reduce", "workload.size": 1 << 20}
    result = run(None, keys)
    assert result.ok
    yield Figure("bus bandwidth of 1 MiB on 8 XPUs", 100 * result.efficiency, "%", at_least=85)


def speed() -> Iterator[Figure]:
    for fabric in "esun", "ualink":
        (few, _), (rack, peak) = (_measured(fabric, xpus) for xpus in (8, 72))
        for result in few, rack:
            what = f"{fabric}, {result['senders']} XPUs"
            yield Figure(f"{what}: speed", result["cycles_per_second"], "cycles/s")
            yield Figure(f"{what}: goodput", 100 * result["efficiency"], "%")
        ratio = few["cycles_per_second"] / rack["cycles_per_second"]
        yield Figure(f"{fabric}: time for a cycle, 72 against 8", ratio, "times", at_most=40)
        yield Figure(f"{fabric}: the largest process, a compiler too", peak, "GB", at_most=4)


def _measured(fabric: str, xpus: int) -> tuple[dict[str, Any], float]:
    """The default workload's result, and the peak memory."""
    options = [f"--set=pod.fabric={fabric}", f"--set=pod.xpus={xpus}", "--json"]
    command = [sys.executable, "-m", "podlink_cli", "run", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        *_, usage = os.wait4(process.pid, 0)
    assert result["ok"]
    return result, usage.ru_maxrss * 1024 / 1e9


PARTS = {"rdma": rdma, "all_reduce": all_reduce, "speed": speed}
