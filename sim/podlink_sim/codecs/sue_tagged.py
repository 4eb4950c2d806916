"""The transaction port as SUE commands: podlink's own tagged encoding.

A control is one little-endian number, so its fields are listed here from its last byte.
"""

from dataclasses import dataclass
from typing import Self

from .fields import Fields, FormatError, Reader
from .sue import SueCommand

REQUEST_VC, RESPONSE_VC = 0, 1
READ, WRITE, ATOMIC, FETCH = range(4)

_EXTRA_BYTES = 8
_REQUEST = Fields(
    "a tagged request", detail=8, tag=24, _r=2, more=1, signed=1, poison=1, op=2, address=57
)
_RESPONSE = Fields("a tagged response", piece=8, _r=3, more=1, status=4, tag=24, address=8)


@dataclass(frozen=True, kw_only=True)
class TaggedRequest:
    """A read, an atomic, or one piece of a write."""

    op: int
    address: int
    tag: int
    detail: int = 0  # a read's size less 1, an atomic's operation, or a piece's number from 0
    data: bytes = b""  # what a write stores, or the operand x
    extra: int | None = None  # byte enables of the last aligned 64 bytes, or the word that holds c
    more: int = 0  # another piece follows
    signed: int = 0
    poison: int = 0

    @property
    def size(self) -> int:
        return self.detail + 1 if self.op == READ else len(self.data)

    def to_command(self) -> SueCommand:
        extra = b"" if self.extra is None else self.extra.to_bytes(_EXTRA_BYTES, "little")
        return SueCommand(control=_REQUEST.pack(**vars(self))[::-1] + extra, data=self.data)

    @classmethod
    def from_command(cls, command: SueCommand) -> Self:
        head, extra = command.control[: _REQUEST.size], command.control[_REQUEST.size :]
        if len(head) != _REQUEST.size or len(extra) not in (0, _EXTRA_BYTES):
            size = len(command.control)
            raise FormatError(f"a tagged request has 12 or 20 control bytes, not {size}")
        value = int.from_bytes(extra, "little") if extra else None
        return cls(**_REQUEST.read(Reader(head[::-1])), data=command.data, extra=value)


@dataclass(frozen=True, kw_only=True)
class TaggedResponse:
    """The answer to one :class:`TaggedRequest`."""

    tag: int
    status: int = 0  # as on the transaction port; 0 is OK
    address: int = 0  # the low 8 bits of the request's
    piece: int = 0
    more: int = 0
    data: bytes = b""

    def to_command(self) -> SueCommand:
        return SueCommand(control=_RESPONSE.pack(**vars(self))[::-1], data=self.data)

    @classmethod
    def from_command(cls, command: SueCommand) -> Self:
        if (size := len(command.control)) != _RESPONSE.size:
            raise FormatError(f"a tagged response has 6 control bytes, not {size}")
        return cls(**_RESPONSE.read(Reader(command.control[::-1])), data=command.data)
