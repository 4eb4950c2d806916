"""Arithmetic on sequence numbers that wrap."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Mux, Value


@dataclass(frozen=True)
class SequenceSpace:
    """The numbers of ``bits`` bits. With ``skip_zero``, 1 follows the highest."""

    bits: int
    skip_zero: bool = False

    @property
    def highest(self) -> int:
        """The number before the first."""
        return (1 << self.bits) - 1

    @property
    def max_window(self) -> int:
        """How many numbers may be unacknowledged, so that old ones cannot pass for new."""
        return self.highest // 2

    def after(self, number: Any) -> Value:
        """The number that follows ``number``."""
        following = (number + 1)[: self.bits]
        return following | (number == self.highest) if self.skip_zero else following

    def distance(self, earlier: Any, later: Any) -> Value:
        """How many steps lead from ``earlier`` to ``later``."""
        steps = later - earlier
        if self.skip_zero:
            steps = Mux(steps[-1], later + ~earlier, steps)  # one step fewer across the wrap
        return steps[: self.bits]

    def precedes(self, number: Any, other: Any) -> Value:
        """Whether ``number`` comes before ``other``, if they are within ``max_window``."""
        return self.distance(other, number)[-1]
