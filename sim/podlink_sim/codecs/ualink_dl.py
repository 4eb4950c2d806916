"""The 640-byte flit of the UALink data link layer: its byte map, its header and its CRC."""

import zlib
from dataclasses import dataclass
from enum import IntEnum
from operator import itemgetter
from typing import Self

from .fields import Fields, FormatError, Reader

FLIT_BYTES = 640
SECTOR_BYTES = 4
SEGMENT_SECTORS = (32, 32, 32, 31, 30)
SECTORS = sum(SEGMENT_SECTORS)

LAST_SEQ = 511
"""Sequence numbers run from 1 to this, which is also where both ends stand after reset."""

_SEGMENT_HEADER_PLACES = (67, 195, 323, 451, 579)
_HEADER_PLACES = slice(624, 627)
_CRC_START = 636
_SPLIT_SECTORS = {
    31: (64, 65, 66, 131),
    47: (128, 129, 130, 194),
    63: (192, 193, 258, 259),
    79: (256, 257, 321, 322),
    95: (320, 385, 386, 387),
    111: (384, 448, 449, 450),
    156: (576, 577, 578, 627),
}

_EXPLICIT = Fields("a flit header", op=3, payload=1, _high=3, seq=9, _low=8)
_COMMAND = Fields("a flit header", op=3, payload=1, ack=9, seq=3, _low=8)


def next_seq(seq: int, steps: int = 1) -> int:
    """The sequence number that comes ``steps`` after ``seq``."""
    return (seq + steps - 1) % LAST_SEQ + 1


def distance(earlier: int, later: int) -> int:
    """How many steps lead from one sequence number to another."""
    return (later - earlier) % LAST_SEQ


class Op(IntEnum):
    """The kinds of header. The values 4 to 7 are reserved."""

    EXPLICIT = 0  # a first transmission or a NOP, with its whole number
    REPLAYED = 1  # a replayed flit, with its whole number
    ACK = 2
    REQUEST = 3  # for a replay


@dataclass(frozen=True, kw_only=True)
class Header:
    """A flit header. ``encode`` also writes those that ``decode`` refuses, to test receivers."""

    op: int
    payload: bool
    seq: int  # the flit's own number; in a command, its low three bits
    ack: int = 0  # in a command: the last flit accepted, or the first to replay

    @property
    def explicit(self) -> bool:
        return self.op not in (Op.ACK, Op.REQUEST)

    def encode(self) -> bytes:
        return (_EXPLICIT if self.explicit else _COMMAND).pack(**vars(self))[::-1]

    @classmethod
    def decode(cls, data: bytes) -> Self:
        fields = _EXPLICIT.read(Reader(data[::-1]))
        op, payload = fields["op"], bool(fields["payload"])
        if op > Op.REQUEST or (op == Op.REPLAYED and not payload):
            raise FormatError(f"op {op} is reserved in a {'payload' if payload else 'NOP'} flit")
        if op >= Op.ACK:
            fields = _COMMAND.read(Reader(data[::-1]))
        if fields.get("ack", fields["seq"]) == 0:
            raise FormatError("sequence number 0 is reserved")
        return cls(op=Op(op), payload=payload, seq=fields["seq"], ack=fields.get("ack", 0))


@dataclass(frozen=True)
class Body:
    """All that a replay repeats. The default is the body of a NOP flit."""

    sectors: bytes = bytes(SECTORS * SECTOR_BYTES)
    segment_headers: bytes = bytes(len(SEGMENT_SECTORS))

    def __post_init__(self) -> None:
        if (len(self.sectors), len(self.segment_headers)) != (SECTORS * SECTOR_BYTES, 5):
            raise FormatError("a flit's body has 628 bytes of sectors and 5 segment headers")


@dataclass(frozen=True)
class Flit:
    """A DL flit."""

    header: Header
    body: Body = Body()

    def encode(self) -> bytes:
        parts = self.body.sectors + self.body.segment_headers + self.header.encode()
        return seal(bytes(_TO_WIRE(parts)))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) != FLIT_BYTES:
            raise FormatError(f"a flit has {FLIT_BYTES} bytes, not {len(data)}")
        if seal(data) != data:
            raise FormatError("the flit's CRC is wrong")
        body = Body(bytes(_SECTORS_OF(data)), bytes(data[n] for n in _SEGMENT_HEADER_PLACES))
        return cls(Header.decode(data[_HEADER_PLACES]), body)


def seal(data: bytes) -> bytes:
    """The flit that begins with the first 636 bytes of ``data`` and ends with their CRC.

    The CRC covers its own field as zeros, and is sent in the opposite order to Ethernet's.
    """
    covered = data[:_CRC_START]
    reversed_bits = f"{zlib.crc32(covered + bytes(4)):032b}"[::-1]
    return covered + int(reversed_bits, 2).to_bytes(4, "little")


def poison(data: bytes) -> bytes:
    """The flit with its CRC inverted, which is how a sender spoils one on purpose."""
    return data[:_CRC_START] + bytes(byte ^ 0xFF for byte in data[_CRC_START:])


def _sector_places(sector: int) -> tuple[int, ...]:
    shift = 0 if sector < 16 else 4 if sector < 143 else 8 if sector < 154 else 12
    start = SECTOR_BYTES * sector + shift
    return _SPLIT_SECTORS.get(sector, tuple(range(start, start + SECTOR_BYTES)))


_SECTOR_PLACES = [place for sector in range(SECTORS) for place in _sector_places(sector)]
_PLACES = [*_SECTOR_PLACES, *_SEGMENT_HEADER_PLACES, *range(FLIT_BYTES)[_HEADER_PLACES]]
_SECTORS_OF = itemgetter(*_SECTOR_PLACES)
_TO_WIRE = itemgetter(*(_PLACES.index(place) for place in range(_CRC_START)))
