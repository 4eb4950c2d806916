"""What a measurement found, as data and as text."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from podlink.memory import Status

_STATUS_NAMES = {status.value: status.name for status in Status}


@dataclass(frozen=True, kw_only=True)
class XpuResult:
    """One XPU's line of the console's report. Times are in cycles."""

    xpu: int
    completed: int
    failed: int
    status: int
    mismatches: int
    bytes: int
    cycles: int
    latency_min: int
    latency_max: int
    latency_sum: int

    def complaints(self) -> Iterator[str]:
        if self.failed:
            status = _STATUS_NAMES.get(self.status, self.status)
            yield f"XPU {self.xpu} had {self.failed} failed transactions, the first as {status}"
        if self.mismatches:
            yield f"XPU {self.xpu} had {self.mismatches} wrong responses"


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One run on a board. ``error`` says why it failed, and is None if it did not."""

    design: str
    width: int
    clock_mhz: float
    settings: dict[str, Any]
    xpus: tuple[XpuResult, ...]
    counters: dict[str, dict[str, int]]
    error: str | None

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def goodput_gbps(self) -> float:
        """Payload bits for each sender, over the time that the slowest one took."""
        return self._goodput(self.xpus)

    @property
    def latency_cycles(self) -> dict[str, float] | None:
        """``min``, ``mean`` and ``max``, or None if nothing completed."""
        return _latency(self.xpus)

    @property
    def latency_ns(self) -> dict[str, float] | None:
        cycles = self.latency_cycles
        return cycles and {name: 1000 * value / self.clock_mhz for name, value in cycles.items()}

    def as_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        totals = ("completed", "failed", "mismatches")
        return {
            "ok": self.ok,
            **{name: sum(getattr(xpu, name) for xpu in self.xpus) for name in totals},
            "cycles": max(xpu.cycles for xpu in self.xpus),
            "goodput_gbps": self.goodput_gbps,
            "latency_cycles": self.latency_cycles,
            "latency_ns": self.latency_ns,
            **asdict(self),
        }

    def report(self) -> Iterator[str]:
        """The lines that ``podlink measure`` prints."""
        datapath = self.width * self.clock_mhz / 1000
        yield f"{self.design}: {self.width} bits at {self.clock_mhz:g} MHz, {datapath:g} Gb/s"
        yield ", ".join(f"{name} {value}" for name, value in self.settings.items())
        yield ""
        yield "XPU    completed     Gb/s   latency in cycles: min     mean      max"
        rows = [(str(xpu.xpu), [xpu]) for xpu in self.xpus]
        for label, xpus in rows + [("all", self.xpus)] * (len(rows) > 1):
            row = f"{label:<6}{sum(xpu.completed for xpu in xpus):>10,}"
            if latency := _latency(xpus):
                row += f"{self._goodput(xpus):>9.3f}{latency['min']:>25,}"
                row += f"{latency['mean']:>9,.1f}{latency['max']:>9,}"
            yield row
        yield ""
        yield "Counters since reset:"
        for part, values in self.counters.items():
            yield f"  {part:<10}" + ", ".join(f"{name} {n:,}" for name, n in values.items())
        yield ""
        yield "PASS" if self.ok else f"FAIL: {self.error}"

    def _goodput(self, xpus: Sequence[XpuResult]) -> float:
        senders = [xpu for xpu in xpus if xpu.cycles]
        if not senders:
            return 0.0
        bits = 8 * sum(xpu.bytes for xpu in senders) / len(senders)
        return bits / max(xpu.cycles for xpu in senders) * self.clock_mhz / 1000


def _latency(xpus: Sequence[XpuResult]) -> dict[str, float] | None:
    senders = [xpu for xpu in xpus if xpu.completed]
    if not senders:
        return None
    return {
        "min": min(xpu.latency_min for xpu in senders),
        "mean": sum(xpu.latency_sum for xpu in senders) / sum(xpu.completed for xpu in senders),
        "max": max(xpu.latency_max for xpu in senders),
    }
