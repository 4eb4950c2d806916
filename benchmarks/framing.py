"""What each encapsulation costs: the payload's share of the request frames that a pod sends."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from podlink_sim.capture import read_capture
from podlink_sim.pod import run

from .figures import Figure

COUNT, SIZE = 4000, 256
COMMANDS = (1, 2, 4, 8, 16)

FABRICS: dict[str, dict[str, object]] = {
    "esun": {"pod.fabric": "esun"},
    "ufh16": {"pod.fabric": "ufh", "link.ufh_bits": 16},
    "ufh32": {"pod.fabric": "ufh", "link.ufh_bits": 32},
    "udp": {"pod.fabric": "udp"},
}

# Percent for each of `COMMANDS`, by arithmetic on the formats: with the usual gap, and the reduced.
EXPECTED = {
    "esun": ((78.5, 86.8, 91.6, 94.2, 95.6), (80.0, 87.7, 92.1, 94.5, 95.7)),
    "ufh16": ((82.1, 88.9, 92.8, 94.8, 95.9), (84.2, 90.1, 93.4, 95.2, 96.1)),
    "ufh32": ((79.0, 87.1, 91.8, 94.3, 95.6), (80.0, 87.7, 92.1, 94.5, 95.7)),
    "udp": ((73.1, 83.4, 89.7, 93.2, 95.0), (74.4, 84.2, 90.1, 93.4, 95.2)),
}


def efficiency(settings: dict[str, object], short_gap: bool) -> tuple[float, float]:
    """The payload's percentage of the request frames with preambles and gaps, and of the line."""
    pair = {"pod.xpus": 2, "workload.pattern": "pair", "workload.count": COUNT}
    with TemporaryDirectory() as folder:
        pcap = Path(folder) / "frames.pcap"
        result = run(settings={**pair, **settings, "link.short_gap": short_gap}, pcap=pcap)
        sizes = [len(frame.data) for frame in read_capture(pcap) if len(frame.data) > SIZE]
    assert result.ok, result.problems or result.statuses
    on_the_wire = sum(8 + size + (8 - size % 8 if short_gap else 12) for size in sizes)
    return 100 * COUNT * SIZE / on_the_wire, 100 * result.efficiency


def _measure(name: str) -> Iterator[Figure]:
    for short_gap, table in zip((False, True), EXPECTED[name], strict=True):
        for commands, expected in zip(COMMANDS, table, strict=True):
            settings = {**FABRICS[name], "transport.max_commands": commands}
            frames, line = efficiency(settings, short_gap)
            what = f"{name}, {'reduced' if short_gap else '12-byte'} gap, max_commands {commands}"
            bounds = {"at_least": expected - 0.5, "at_most": expected + 0.5}
            yield Figure(f"{what}: frames", frames, "% payload", **bounds)
            yield Figure(f"{what}: goodput", line, "% of line rate")


PARTS = {name: partial(_measure, name) for name in FABRICS}
