"""The 640-byte DL flit, as ten beats of 64 bytes (UALink 200G 1.0, 6.3 and 6.6.2).

Beat n carries half-segment n, except for a few bytes that slip into the next beat. Inside a sector,
and in the flit header and the CRC, the lowest bits are the first byte.
"""

from typing import Any

from amaranth.hdl import unsigned
from amaranth.lib import data
from amaranth.lib.crc import Algorithm  # pyright: ignore[reportMissingImports]

BEAT_BITS = 512
BEAT_BYTES = 64
SECTOR_BITS = 32
SECTORS = 16
"""Sectors in a beat, and in a TL flit."""

HALF_SECTORS = (16, 16, 16, 16, 16, 16, 16, 15, 16, 14)
"""The size of each half-segment."""

BEATS = len(HALF_SECTORS)
LAST_BEAT = BEATS - 1

SEGMENT_HEADER = slice(24, 32)
"""Where an odd beat has its segment's header."""

FLIT_HEADER = slice(384, 408)
CRC_FIELD = slice(480, 512)
"""Where the last beat has the flit header and the CRC."""

CRC = Algorithm(
    crc_width=32,
    polynomial=0x04C11DB7,
    initial_crc=0xFFFFFFFF,
    reflect_input=True,
    reflect_output=False,
    xor_output=0xFFFFFFFF,
)
"""Ethernet's CRC-32 with the x^0 term sent first. It covers its own field, as zeros."""

_SPLIT_SECTORS = {
    31: (64, 65, 66, 131),
    47: (128, 129, 130, 194),
    63: (192, 193, 258, 259),
    79: (256, 257, 321, 322),
    95: (320, 385, 386, 387),
    111: (384, 448, 449, 450),
    156: (576, 577, 578, 627),
}


def sector_offsets(sector: int) -> tuple[int, ...]:
    """Where in the flit the four bytes of a payload sector lie."""
    start = 4 * (sector + sum(sector >= edge for edge in (16, 143, 154)))
    return _SPLIT_SECTORS.get(sector, tuple(range(start, start + 4)))


def read_as(layout: Any, bits: Any) -> Any:
    """``bits`` as the fields of ``layout``, typed so that the checker accepts them."""
    return layout(bits)


class Slot(data.Struct):
    bits: unsigned(2)  # the TL flit's message bits
    present: unsigned(1)  # a TL flit starts here


class SegmentHeader(data.Struct):
    alternate: unsigned(1)  # the lowest sector holds a message word
    reserved: unsigned(1)
    slot0: Slot
    slot1: Slot


class Op:
    """The flit header's ops. The other four are reserved."""

    EXPLICIT = 0
    REPLAYED = 1
    ACK = 2
    REQUEST = 3


class ExplicitHeader(data.Struct):
    reserved: unsigned(8)
    number: unsigned(9)
    unused: unsigned(3)
    payload: unsigned(1)
    op: unsigned(3)


class CommandHeader(data.Struct):
    reserved: unsigned(8)
    low: unsigned(3)  # of the flit's own number
    number: unsigned(9)  # acknowledged, or asked for
    payload: unsigned(1)
    op: unsigned(3)
