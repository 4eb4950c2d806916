"""The ordered sets and the preamble of link-level retry."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from .fields import Fields, FormatError, Reader

_SET = Fields("a retry message", control=8, kind=8, sequence=20, o_code=4, low=8, high=8, zero=8)
_CONTROL, _O_CODE = 0x5C, 6

_PREAMBLE = Fields("a preamble", start=8, high=4, mark=4, low=16, rest=32)
_PLAIN = bytes.fromhex("fb555555555555d5")
_START, _MARK, _REST = 0xFB, 7, 0x555555D5


class RetryKind(IntEnum):
    ACK = 1
    NACK = 2
    INIT = 3
    INIT_ECHO = 4


@dataclass(frozen=True)
class RetryMessage:
    """An ordered set, byte D0 first.

    An ACK or a NACK names the last frame accepted, and an INIT the next to be sent. Only an INIT
    and its echo have ``data``.
    """

    kind: RetryKind
    sequence: int
    data: int = 0

    def __post_init__(self) -> None:
        if self.data and self.kind in (RetryKind.ACK, RetryKind.NACK):
            raise FormatError(f"{self.kind.name} has no data, so it cannot carry {self.data:#x}")

    def encode(self) -> bytes:
        high, low = divmod(self.data, 256)
        fixed = {"control": _CONTROL, "o_code": _O_CODE, "zero": 0}
        return _SET.pack(kind=self.kind, sequence=self.sequence, low=low, high=high, **fixed)

    @classmethod
    def decode(cls, ordered_set: bytes) -> Self:
        if len(ordered_set) != _SET.size:
            raise FormatError(f"an ordered set has 8 bytes, not {len(ordered_set)}")
        fields = _SET.read(Reader(ordered_set))
        fixed = fields["control"], fields["o_code"], fields["zero"]
        if fixed != (_CONTROL, _O_CODE, 0) or fields["kind"] not in set(RetryKind):
            raise FormatError(f"the ordered set {ordered_set.hex()} is not a retry message")
        data = fields["high"] << 8 | fields["low"]
        return cls(RetryKind(fields["kind"]), fields["sequence"], data)


def encode_preamble(sequence: int | None) -> bytes:
    """The 8 bytes ahead of a frame with that number, or of one that is not eligible for retry."""
    if sequence is None:
        return _PLAIN
    high, low = divmod(sequence, 1 << 16)
    return _PREAMBLE.pack(start=_START, high=high, mark=_MARK, low=low, rest=_REST)


def decode_preamble(preamble: bytes) -> int | None:
    """The inverse of :func:`encode_preamble`."""
    if preamble == _PLAIN:
        return None
    if len(preamble) == _PREAMBLE.size:
        fields = _PREAMBLE.read(Reader(preamble))
        if (fields["start"], fields["mark"], fields["rest"]) == (_START, _MARK, _REST):
            return fields["high"] << 16 | fields["low"]
    raise FormatError(f"{preamble.hex()} is not a preamble")
