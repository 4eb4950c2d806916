"""Runs the harness on two cores, and reads what it observed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from podlink.ualink import UalinkDl, UalinkDlConfig
from podlink.ualink.dl.config import ACK_TIMEOUT

from ..pod import models
from ..pod.netlist import Netlist
from ..pod.pod import agent_seed, line
from ..pod.simulate import Summary, run_harness
from .settings import LinkSettings
from .sizing import FLIT_CYCLES, replay_flits_needed, replay_limit

MAIN = Path(__file__).with_name("harness") / "main.cpp"

ENDS = ("a", "b")
CONTROL_PERIOD = 1024
"""The PHY takes one flit time in so many for a control flit."""

_PATIENCE = ACK_TIMEOUT * FLIT_CYCLES * 5 // 4  # the cores' own time-out gets its turn first


@dataclass(frozen=True)
class Observed:
    summary: Summary
    latencies: dict[str, Any]  # by sending end: how many flits took each number of cycles


def simulate(settings: LinkSettings, config: UalinkDlConfig, *, main: Path = MAIN) -> Observed:
    """Builds what the cache lacks, and runs the harness ``main``."""
    built = models.build(Netlist({"dl": UalinkDl(config)}).parts, main=main)
    with TemporaryDirectory(prefix="podlink-") as name:
        folder = Path(name)
        (folder / "dl.so").symlink_to(built.libraries["dl"])
        (folder / "netlist.txt").write_text("\n".join(_netlist(settings, config)))
        total = settings.flits + settings.return_flits
        summary = run_harness(built.harness, folder, total, "TL flits")
        files = folder.glob("*.latencies")
        return Observed(summary, {file.stem: np.fromfile(file, np.int64) for file in files})


def limit_in_use(settings: LinkSettings, config: UalinkDlConfig) -> int:
    """The replay limit of both cores."""
    return settings.replay_limit or replay_limit(settings.delay_cycles, config)


def _netlist(settings: LinkSettings, config: UalinkDlConfig) -> Iterator[str]:
    limit = limit_in_use(settings, config)
    ties = {
        "replay_limit": 0 if limit == config.replay_limit else limit,
        "silence_limit": 0xFFFF,  # however long a burst of errors is, replay gets its chance
        "interleave": settings.interleave,
    }
    for end in ENDS:
        yield line("part", name=end, library="./dl.so")
        for name, value in ties.items():
            yield line("tie", sink=f"{end}.settings_{name}", at=0, bits=f"{value:b}"[::-1])
    yield from _direction(settings, "a", "b", settings.flits, settings.load)
    yield from _direction(settings, "b", "a", settings.return_flits, settings.return_load)
    drain = 3 * FLIT_CYCLES * replay_flits_needed(settings.delay_cycles)
    yield line("simulate", skew=(settings.seed - 1) % FLIT_CYCLES, patience=_PATIENCE, drain=drain)


def _direction(
    settings: LinkSettings, source: str, sink: str, flits: int, load: float
) -> Iterator[str]:
    ends = {"source": source, "sink": sink}
    # With this chance at each good bit, the inverted bits come to the bit error rate.
    good_per_burst = settings.burst * (1 - settings.bit_error_rate)
    yield line(
        "wire_of_flits",
        **ends,
        delay=settings.delay_cycles,
        burst=settings.burst,
        burst_rate=_flushed(settings.bit_error_rate / (good_per_burst + settings.bit_error_rate)),
        fec_marks=settings.fec_marks,
        control_period=CONTROL_PERIOD * settings.control_flits,
        seed=agent_seed(settings.seed, f"wire {source}"),
    )
    seed = agent_seed(settings.seed, f"traffic {source}")
    yield line("traffic", **ends, flits=flits, load=_flushed(load), seed=seed)


def _flushed(chance: float) -> float:
    """C++ refuses to read the tiniest numbers, and no run could tell them from 0."""
    return chance if chance > 1e-100 else 0
