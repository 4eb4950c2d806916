"""The transactions of one run, and the bytes that they and the memories start with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from podlink_sim.memory import BLOCK_BYTES

from .records import EXTENT, GATE, Table

NOISE_BITS = 20
"""A generated workload takes all its data from this many offsets into seeded noise."""

LOCAL = (1 << 57) - (1 << 48)
"""With RDMA or a collective, each XPU keeps its memory from here on for itself."""


class Output(NamedTuple):
    """What a collective must leave in a memory."""

    xpu: int
    address: int
    data: bytes


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Each XPU issues its ``requests`` in order. A request's index is its row in the log."""

    requests: Table
    given: bytes | bytearray  # what the ``data`` fields point into
    background: bool  # memories start as noise rather than zeros
    preloads: Table = field(default_factory=lambda: np.zeros(0, EXTENT))
    notes: tuple[str, ...] = ()  # where the workload departs from what the keys seem to ask
    ordered: bool = True  # one XPU's requests for a block must run in order; RDMA's need not
    gates: Table = field(default_factory=lambda: np.zeros(0, GATE))
    outputs: Sequence[Output] = ()
    rows: Any = None  # each request's row, where that is not its index

    def first_contents(self, target: int, address: int) -> bytes:
        """The block at ``address`` before the preloads. harness/storage.h has the same rule."""
        if not self.background:
            return bytes(BLOCK_BYTES)
        mixed = (address // BLOCK_BYTES + (target << 49)) * 0x9E3779B97F4A7C15 % 2**64
        start = mixed >> 64 - NOISE_BITS
        return bytes(self.given[start : start + BLOCK_BYTES])
