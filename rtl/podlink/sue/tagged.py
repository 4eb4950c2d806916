"""The transaction port as SUE commands. This encoding is podlink's own.

A control is one little-endian number, so each layout's first field is sent first.
"""

from amaranth.hdl import Value, unsigned
from amaranth.lib import data
from amaranth.utils import exact_log2

from ..memory.port import ADDRESS_BITS, Op

REQUESTS, RESPONSES = 0, 1
"""The virtual channels."""

CONTROL_BYTES = 20
REQUEST_WORDS, LONG_REQUEST_WORDS, RESPONSE_WORDS = 6, 10, 3

ENABLE_BYTES = 64
"""A write's ``extra`` has the byte enables of the last aligned run of this size that it touches."""

SLOT_BITS = 10


class Tag(data.Struct):
    """The target only echoes it."""

    slot: unsigned(SLOT_BITS)
    epoch: unsigned(14)  # tells a late answer from one to the slot's next request


class RequestControl(data.Struct):
    address: unsigned(ADDRESS_BITS)
    op: Op
    poison: unsigned(1)
    signed: unsigned(1)
    more: unsigned(1)  # another piece of this write follows
    reserved: unsigned(2)
    tag: Tag
    detail: unsigned(8)  # a read's size less 1, an atomic's operation, or a write's piece from 0
    extra: unsigned(64)  # in the long form: byte enables, or the aligned word that holds `c`


class ResponseControl(data.Struct):
    address: unsigned(8)  # the low bits of the request's
    tag: Tag
    status: unsigned(4)
    more: unsigned(1)
    reserved: unsigned(3)
    piece: unsigned(8)


def last_row(width: int, start: Value, size: Value) -> Value:
    """The number, from 0, of the last beat of ``size`` bytes in their natural lanes."""
    lane_bits = exact_log2(width // 8)
    return (start[:lane_bits] + size - 1)[lane_bits:8]
