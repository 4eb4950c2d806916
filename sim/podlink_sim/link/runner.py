"""Runs a link from reset to its last flit, and works out the result."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np

from podlink.ualink import DownReason, UalinkDlConfig

from ..pod.result import Latency
from .result import Direction, LinkResult
from .settings import LinkSettings
from .simulate import ENDS, Observed, limit_in_use, simulate
from .sizing import replay_flits_needed, stock_buffer


def run_link(settings: LinkSettings | None = None) -> LinkResult:
    """Sends TL flits both ways between two cores, and checks every bit that they deliver.

    If a flit is lost, doubled, reordered or changed, or the link goes down, the result is not
    ``ok``. A build that fails raises ``RunError``.
    """
    settings = settings or LinkSettings()
    delay = settings.delay_cycles
    config = UalinkDlConfig(replay_flits=settings.replay_flits or stock_buffer(delay))
    observed = simulate(settings, config)
    totals, counters = observed.summary.totals, _by_name(observed.summary.counters)
    a_to_b, b_to_a = (_direction(observed, end) for end in ENDS)
    rate = min((way.rate for way in (a_to_b, b_to_a) if way.sent), default=0.0)
    latency = _percentiles(*observed.latencies.values())
    return LinkResult(
        ok=not observed.summary.problems,
        cycles=totals["cycles"],
        sent=a_to_b.sent + b_to_a.sent,
        delivered=a_to_b.delivered + b_to_a.delivered,
        rate=rate,
        goodput_gbps=rate * settings.gbps,
        latency_cycles=latency,
        latency_ns=Latency(*map(settings.ns, astuple(latency))),
        a_to_b=a_to_b,
        b_to_a=b_to_a,
        dl_flits=totals["dl_flits"],
        damaged_flits=totals["damaged_flits"],
        bit_errors=totals["bit_errors"],
        replays=counters.get("replays", 0),
        replayed_flits=counters.get("replayed_flits", 0),
        replay_flits=config.replay_flits,
        replay_flits_needed=replay_flits_needed(delay),
        replay_limit=limit_in_use(settings, config),
        counters=counters,
        cycles_per_second=totals["cycles"] / max(observed.summary.seconds, 1e-9),
        problems=[*observed.summary.problems, *_down_reasons(totals)],
        notes=[
            f"Time is cycles of 512 bits at {settings.gbps:g} Gb/s plus the stated delay. "
            "It is not a measurement of silicon."
        ],
        settings=settings,
    )


def _direction(observed: Observed, end: str) -> Direction:
    totals = observed.summary.totals
    return Direction(
        sent=totals[f"{end}.sent"],
        delivered=totals[f"{end}.delivered"],
        rate=totals[f"{end}.delivered"] / totals[f"{end}.cycles"],
        latency_cycles=_percentiles(observed.latencies[end]),
    )


def _percentiles(*histograms: Any) -> Latency:
    size = max(map(len, histograms))
    below = np.cumsum(sum(np.pad(counts, (0, size - len(counts))) for counts in histograms))
    if not size:
        return Latency()
    ranks = [1, 0.5 * below[-1], 0.99 * below[-1], below[-1]]
    return Latency(*map(int, np.searchsorted(below, ranks)))


def _by_name(pins: dict[str, int]) -> dict[str, int]:
    """Each counter, summed over both ends."""
    totals: Counter[str] = Counter()
    for pin, count in pins.items():
        totals[pin.partition(".counters_")[2]] += count
    return dict(totals)


def _down_reasons(totals: dict[str, int]) -> Iterator[str]:
    for end in ENDS:
        if reason := totals[f"{end}.down_reason"]:
            yield f"end {end} went down for the reason {DownReason(reason).name}"
