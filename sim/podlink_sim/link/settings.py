"""The link and the traffic of one run. docs/link.md explains each setting."""

import math
from dataclasses import dataclass, fields

from podlink.ualink.dl.config import MAX_REPLAY_FLITS

from ..pod.rules import BadKeyError, choice, number, whole
from ..pod.scenario import MAX_CYCLES
from .sizing import MAX_REPLAY_LIMIT

BEAT_BITS = 512
MAX_DELAY = 4900
"""Cycles. The longest round trip still fits the largest replay limit."""


@dataclass(frozen=True, kw_only=True)
class LinkSettings:
    """The options of ``podlink link``. A bad value raises ``InputError``."""

    delay: int = whole(0, 0, MAX_DELAY)
    delay_ns: float = number(0, 0, 100_000)
    gbps: float = number(400, 1, 10_000)
    bit_error_rate: float = number(0, 0, 0.5)
    burst: int = whole(1, 1, 10_000_000)
    fec_marks: bool = choice(False, [False, True])
    control_flits: bool = choice(False, [False, True])
    flits: int = whole(100_000, 1, MAX_CYCLES // 2)
    load: float = number(1, 1e-6, 1)
    return_load: float = number(None, 0, 1)  # pyright: ignore  # by default the same as load
    replay_flits: int = whole(0, 0, MAX_REPLAY_FLITS)
    replay_limit: int = whole(0, 0, MAX_REPLAY_LIMIT)
    interleave: int = choice(4, [1, 2, 4])
    seed: int = whole(1, 0, 2**64 - 1)

    def __post_init__(self) -> None:
        if self.return_load is None:
            object.__setattr__(self, "return_load", self.load)
        for key in fields(self):
            key.metadata["rule"].check(key.name, getattr(self, key.name))
        if self.delay and self.delay_ns:
            raise BadKeyError("give delay or delay_ns, not both", "delay", "delay_ns")
        if self.delay_cycles > MAX_DELAY:
            most = f"{math.floor(self.ns(MAX_DELAY))} at {self.gbps:g} Gb/s"
            raise BadKeyError(f"delay_ns must be at most {most}, not {self.delay_ns:g}", "delay_ns")
        if self.flits > (most := int(MAX_CYCLES * self.load)):
            raise BadKeyError(
                f"flits must be at most {most} if load is {self.load:g}, since a run has at most "
                f"{MAX_CYCLES} cycles, not {self.flits}",
                *("flits", "load"),
            )

    @property
    def delay_cycles(self) -> int:
        """The wire's delay each way, however it was given."""
        return self.delay or math.ceil(round(self.delay_ns / self.ns(1), 6))

    @property
    def return_flits(self) -> int:
        """How many TL flits end b is offered while end a is offered ``flits``."""
        return round(self.flits * self.return_load / self.load)

    def ns(self, cycles: float) -> float:
        """The time that so many beats take at the line rate."""
        return cycles * BEAT_BITS / self.gbps
