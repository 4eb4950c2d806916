"""The records that Python and the harness exchange. harness/records.h mirrors them.

A ``data`` field is an offset into one of two byte files: ``given`` for what Python prepares, and
``seen`` for what the harness observes. An atomic's data is ``c``, if it has one, and then ``x``.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Table: TypeAlias = Any
"""A one-dimensional numpy array of records."""

READ, WRITE, ATOMIC, FETCH = range(4)
OK = 0
ADDRESS_BITS = 57


def _record(**fields: str) -> np.dtype:
    return np.dtype([(name, f"<{kind}") for name, kind in fields.items()], align=True)


_ACCESS = {
    **{"address": "u8", "data": "u8", "xpu": "u2", "target": "u2", "size": "u4"},
    **{"op": "u1", "atomic": "u1", "signed": "u1"},
}

REQUEST = _record(
    **_ACCESS, chase="u1", hole_start="u1", hole_size="u1", source="u8", gate="u4", opens="u4"
)
"""A transaction to issue. A write leaves out the bytes of its hole. With ``chase``, the address
and the target are those that the read before it returned, and here only what is expected.

In a collective it waits for a ``gate``, and its arrival counts for the one that it ``opens``. Both
count from 1. Its bytes then come from ``source`` in its own memory; ``data`` is what is expected.
"""

GATE = _record(own="u8", parts="u8", sum="u8", size="u4", xpu="u2", senders="u2")
"""Opens once ``size`` bytes have come from each of the senders. If there is a ``sum``, the XPU
stores there what it has at ``own`` plus those, which lie 2^32 bytes apart from ``parts`` on."""

OUTCOME = _record(issued="i8", done="i8", data="u8", status="u8")
"""What became of a request. A cycle is -1 if that never happened."""

EXECUTION = _record(**_ACCESS)
"""What a memory ran: a read, an atomic, or one run of a write's strobes."""

EXTENT = _record(address="u8", data="u8", target="u4", size="u4")
"""Bytes of a memory within one block, at the start or at the end of a run."""

FRAME = _record(cycle="f8", data="u8", size="u8")
"""A frame that an XPU sent, and when its first byte left, in cycles since reset."""

FLIT = _record(cycle="i8", data="u8", tap="u4", marks="u2", first="u2")
"""A TL flit with its message bits, in cycles since reset. ``first`` follows the link coming up."""

_CHUNK = 4096


def rows(table: Table, order: Any = None) -> Iterator[Any]:
    """The records as tuples, a few at a time, in their own order or by the indices ``order``."""
    for start in range(0, len(table if order is None else order), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        yield from table[chunk if order is None else order[chunk]].tolist()
