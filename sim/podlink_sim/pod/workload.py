"""The transactions of one run, and the bytes that they and the memories start with."""

from dataclasses import dataclass, field

import numpy as np

from podlink_sim.memory import BLOCK_BYTES

from .records import EXTENT, Table

NOISE_BITS = 20
"""A generated workload takes all its data from this many offsets into seeded noise."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Each XPU issues its ``requests`` in order. A request's index is its row in the log."""

    requests: Table
    given: bytes | bytearray  # what the ``data`` fields point into
    background: bool  # memories start as noise rather than zeros
    preloads: Table = field(default_factory=lambda: np.zeros(0, EXTENT))
    notes: tuple[str, ...] = ()  # where the workload departs from what the keys seem to ask

    def first_contents(self, target: int, address: int) -> bytes:
        """The block at ``address`` before the preloads. harness/storage.h has the same rule."""
        if not self.background:
            return bytes(BLOCK_BYTES)
        mixed = (address // BLOCK_BYTES + (target << 49)) * 0x9E3779B97F4A7C15 % 2**64
        start = mixed >> 64 - NOISE_BITS
        return bytes(self.given[start : start + BLOCK_BYTES])
