"""``podlink compare`` with its defaults, and round trips under the standards' own conditions."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from podlink_sim.compare import compare
from podlink_sim.pod import run

from .figures import Figure


def defaults() -> Iterator[Figure]:
    """The first time compiles and synthesises what the cache lacks."""
    with TemporaryDirectory() as folder:
        for _ in range(2):
            began = time.monotonic()
            assert compare(output=Path(folder, "compare.html")).ok
    yield Figure("podlink compare, builds cached", time.monotonic() - began, "s", at_most=300)


def standards() -> Iterator[Figure]:
    """Each wire has 50 ns for its two PHYs, and 5 ns a metre. The switches add to their own."""
    pair = {"pod.xpus": 2, "pod.memory_latency_ns": 100, "workload.pattern": "pair"}
    for fabric, what, size, count, metres, extra, most in (
        ("esun", "1,500 bytes", 250, 6, 10, 235, 2000),
        ("ualink", "256 bytes", 256, 1, 4, 0, 1000),
    ):
        keys = {"pod.fabric": fabric, "workload.size": size, "workload.count": count}
        keys |= {"link.delay_ns": 50 + 5 * metres, "switch.extra_latency_ns": extra}
        for op in "write", "read":
            result = run(None, pair | keys | {"workload.op": op, "link.replay_bytes": 32768})
            assert result.ok
            yield Figure(f"{fabric}: {op} of {what}, {metres} m", result.cycles, "ns", at_most=most)


PARTS = {"defaults": defaults, "standards": standards}
