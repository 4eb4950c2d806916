"""What a run of the link measured."""

from dataclasses import asdict, dataclass
from typing import Any

from ..pod.result import Latency
from .settings import LinkSettings


@dataclass(frozen=True, kw_only=True)
class Direction:
    """The TL flits that went one way."""

    sent: int
    delivered: int
    rate: float  # per cycle, from the first delivery to the last
    latency_cycles: Latency


@dataclass(frozen=True, kw_only=True)
class LinkResult:
    """The keys of ``podlink link --json``. docs/link.md defines each."""

    ok: bool
    cycles: int
    sent: int
    delivered: int
    rate: float
    goodput_gbps: float
    latency_cycles: Latency
    latency_ns: Latency
    a_to_b: Direction
    b_to_a: Direction
    dl_flits: int
    damaged_flits: int
    bit_errors: int
    replays: int
    replayed_flits: int
    replay_flits: int
    replay_flits_needed: int
    replay_limit: int
    counters: dict[str, int]
    cycles_per_second: float
    problems: list[str]
    notes: list[str]
    settings: LinkSettings

    def as_dict(self) -> dict[str, Any]:
        """The result in the plain types of JSON."""
        return asdict(self)
