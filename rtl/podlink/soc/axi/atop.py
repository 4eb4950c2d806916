"""AXI5's ``AWATOP``, and how its operations and operands relate to the transaction port's."""

from typing import Any

from amaranth.hdl import Cat, Mux, Value
from amaranth.lib import enum

from ...memory.port import AtomicOp

BIG_ENDIAN = 3
"""The bit of a store or a load that asks for big-endian arithmetic."""

SWAP = 0b110000
COMPARE = 0b110001


class Form(enum.IntEnum):
    """``AWATOP[5:4]``."""

    NONE = 0
    STORE = 1
    LOAD = 2
    EXCHANGE = 3  # SWAP or COMPARE


OPERATIONS = (
    (AtomicOp.ADD, 0),
    (AtomicOp.AND, 0),  # CLR, whose operand is the inverse
    (AtomicOp.XOR, 0),
    (AtomicOp.OR, 0),
    (AtomicOp.MAX, 1),
    (AtomicOp.MIN, 1),
    (AtomicOp.MAX, 0),
    (AtomicOp.MIN, 0),
)
"""For each value of ``AWATOP[2:0]`` in a store or a load: the operation, and if it is signed."""

BITWISE = (1, 2, 3)
"""Those for which the order of bytes makes no difference."""


def other_half(beat: Value, element_mask: Any) -> Value:
    """``beat``, with each element and its neighbour exchanged. An element has ``element_mask`` + 1
    bytes. A compare keeps its two operands in such neighbours."""
    lanes = len(beat) // 8

    def exchanged(distance: int) -> Value:
        return Cat(beat.word_select((lane ^ distance) % lanes, 8) for lane in range(lanes))

    narrow = Mux(element_mask[0], exchanged(2), exchanged(1))
    wide = Mux(element_mask[2], exchanged(8), exchanged(4))
    return Mux(element_mask[1], wide, narrow)
