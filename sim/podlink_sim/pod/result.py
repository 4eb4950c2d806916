"""What a run measured."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from podlink.memory.port import Status
from podlink_sim.analytic import bus_factor

from .check import Findings
from .records import OK
from .scenario import FORMAT, Scenario
from .simulate import Observed
from .timing import Timing
from .trip import trip_cycles
from .workload import Workload

_STATUS_NAMES = {status.value: status.name.lower() for status in Status}

# The simulator's cores send only good frames to good addresses, so only damage moves these.
_DROPS_OF_DAMAGE = {
    *("drop_damaged", "drop_runt", "drop_ethertype", "drop_revision", "drop_checksum"),
    *("drop_length", "drop_control", "drop_multicast", "drop_ttl", "drop_no_route"),
    "drop_misaddressed",
}


@dataclass(frozen=True)
class Latency:
    """Of the transactions that succeeded. All are 0 if none did."""

    min: float = 0
    p50: float = 0
    p99: float = 0
    max: float = 0


@dataclass(frozen=True, kw_only=True)
class Result:
    """The keys of ``podlink run --json``. docs/scenarios.md defines each."""

    ok: bool
    fabric: str
    cycles: int
    issued: int
    completed: int
    failed: int
    mismatches: int
    goodput_gbps: float
    efficiency: float
    algorithm_gbps: float | None
    bus_gbps: float | None
    trip_cycles: dict[str, int]
    latency_ns: Latency
    latency_cycles: Latency
    bit_errors: int
    link_replays: int
    retransmits: int
    drops: int
    ecn_marks: int
    ecn_echoes: int
    cycles_per_second: float
    unfinished: int
    senders: int
    frames: int
    statuses: dict[str, int]
    counters: dict[str, int]
    problems: list[str]
    ignored: list[str]
    notes: list[str]
    scenario: Scenario
    format: int = FORMAT

    @property
    def failure(self) -> str:
        """Why it is not ``ok``, in a line."""
        failed = [f"{count} transactions ended as {name}" for name, count in self.statuses.items()]
        return "; ".join([*self.problems[:1], *failed])

    def as_dict(self) -> dict[str, Any]:
        """The result in the plain types of JSON."""
        result = asdict(self)
        if trace := self.scenario.workload.trace:
            result["scenario"]["workload"]["trace"] = str(trace)
        return result


def status_name(code: int) -> str:
    """A response's status as logs and reports spell it."""
    return _STATUS_NAMES.get(code, f"status_{code}")


def summarize(
    scenario: Scenario, workload: Workload, observed: Observed, findings: Findings
) -> Result:
    """Works out the result of a run that has been checked."""
    outcomes, summary, timing = observed.outcomes, observed.summary, Timing(scenario)
    issued, done = outcomes["issued"] >= 0, outcomes["done"] >= 0
    good = done & (outcomes["status"] == OK)
    cycles = int(outcomes["done"].max() - outcomes["issued"][issued].min()) if done.any() else 0
    senders = len(np.unique(workload.requests["xpu"]))
    bits = 8 * int(workload.requests["size"][good].sum(dtype=np.int64))
    goodput = bits / timing.ns(cycles) / senders if cycles else 0.0
    algorithm = bus = None
    if scenario.is_collective:
        is_whole = good.all() and cycles
        algorithm = 8 * scenario.workload.size / timing.ns(cycles) if is_whole else 0.0
        bus = algorithm * bus_factor(scenario.workload.pattern, scenario.pod.xpus)
    latency = _percentiles((outcomes["done"] - outcomes["issued"])[good])
    codes, counts = np.unique(outcomes["status"][done & ~good], return_counts=True)
    counters = _by_name(summary.counters)
    return Result(
        ok=bool(good.all()) and not findings.count and not summary.problems,
        fabric=scenario.pod.fabric,
        cycles=cycles,
        issued=int(issued.sum()),
        completed=int(good.sum()),
        failed=int(counts.sum()),
        mismatches=findings.count,
        goodput_gbps=goodput,
        efficiency=(goodput if bus is None else bus) / (scenario.link.gbps * scenario.pod.rails),
        algorithm_gbps=algorithm,
        bus_gbps=bus,
        trip_cycles=trip_cycles(scenario, workload, observed),
        latency_ns=Latency(*map(timing.ns, latency)),
        latency_cycles=Latency(*latency),
        bit_errors=summary.totals.get("bit_errors", 0),
        link_replays=counters.get("replays", 0) + counters.get("llr_tx_replay", 0),
        retransmits=counters.get("retransmits", 0),
        drops=_drops(scenario, counters),
        ecn_marks=counters.get("ecn_marks", 0),
        ecn_echoes=counters.get("ecn_echoes", 0),
        cycles_per_second=summary.totals["cycles"] / max(summary.seconds, 1e-9),
        unfinished=int((~done).sum()),
        senders=senders,
        frames=summary.totals.get("frames", 0),
        statuses={status_name(int(c)): int(n) for c, n in zip(codes, counts, strict=True)},
        counters=counters,
        problems=summary.problems + findings.messages,
        ignored=scenario.ignored,
        notes=[
            *workload.notes,
            *_outage_notes(scenario, observed),
            f"Time is cycles at {scenario.pod.clock_mhz:.10g} MHz plus the stated delays. "
            "It is not a measurement of silicon.",
        ],
        scenario=scenario,
    )


def _drops(scenario: Scenario, counters: dict[str, int]) -> int:
    """A damaged frame goes on until some core discards it. Link retry sends it again."""
    repaired = _DROPS_OF_DAMAGE if scenario.link.retry and scenario.uses("link.retry") else ()
    return sum(n for name, n in counters.items() if name[:5] == "drop_" and name not in repaired)


def _outage_notes(scenario: Scenario, observed: Observed) -> list[str]:
    timing, last = Timing(scenario), int(observed.outcomes["done"].max())
    if scenario.outage.xpu is None or not 0 <= last < timing.outage[0]:
        return []
    return [f"The workload ended after {timing.ns(last):.10g} ns, before the outage began."]


def _percentiles(cycles: Any) -> list[int]:
    if not len(cycles):
        return []
    return [int(n) for n in np.percentile(cycles, [0, 50, 99, 100], method="inverted_cdf")]


def _by_name(pins: dict[str, int]) -> dict[str, int]:
    """The counters that are not 0, each summed over all parts."""
    totals: Counter[str] = Counter()
    for pin, count in pins.items():
        totals[pin.partition(".")[2].partition("_")[2]] += count
    return dict(sorted((+totals).items()))
