"""What a comparison found."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..model import Sizes
from ..pod.result import Latency
from ..pod.scenario import FORMAT
from .area import Area


@dataclass(frozen=True)
class Point:
    x: float
    measured: float | None  # None if a run failed
    model: float


@dataclass(frozen=True, kw_only=True)
class Row:
    """One fabric. A figure is None where the fabric cannot run its case, or the run failed."""

    write_ns: float | None  # the round trip of 256 bytes between two idle XPUs
    read_ns: float | None
    model_write_ns: float | None
    trip_cycles: dict[str, int]  # where that write's cycles go
    pair_efficiency: float | None  # of 256-byte writes from one XPU to another
    efficiency: float | None  # of the scenario's workload
    latency_ns: Latency | None  # of the same
    sizes: Sizes | None  # the model's, for that pair
    area: Area | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The keys of ``podlink compare --json``. docs/comparison.md defines each."""

    ok: bool  # every run that a fabric allows succeeded
    name: str  # of the scenario's file
    workload: str  # the scenario's, in words
    conditions: dict[str, float]
    settings: dict[str, Any]  # other keys of the links that are not at their defaults
    fabrics: dict[str, Row]
    curves: dict[str, dict[str, list[Point]]]  # by plot and by fabric
    plots: list[str]
    chunk_bytes: int
    problems: list[str]
    notes: list[str]
    output: Path
    format: int = FORMAT

    def as_dict(self) -> dict[str, Any]:
        """The comparison in the plain types of JSON."""
        return asdict(self) | {"output": str(self.output)}
