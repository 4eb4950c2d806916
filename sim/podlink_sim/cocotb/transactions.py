"""Requests and responses of the transaction port, and their beats."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from podlink.memory.port import AtomicOp, Op, Status

from .handshake import Beat

_PER_BEAT = ("tdata", "tstrb", "tlast")


@dataclass(frozen=True, kw_only=True)
class Request:
    """A request. Bytes are in address order, so an atomic's operands are little-endian."""

    op: Op
    address: int
    size: int = 0  # bytes; left at 0, it becomes the length of ``data``
    data: bytes = b""  # what a write stores, or an atomic's operand x
    enables: int | None = None  # of a write: bit n stores byte n; None for all
    compare: bytes = b""  # the operand c of a compare-and-swap or a masked swap
    atomic: AtomicOp = AtomicOp.MIN
    signed: bool = False
    poison: bool = False
    peer: int = 0
    tag: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", self.size or len(self.data))
        # One form for each request, so that equal requests compare equal.
        if self.enables == (1 << self.size) - 1:
            object.__setattr__(self, "enables", None)
        elif self.enables is not None:
            stored = bytes(byte * (self.enables >> n & 1) for n, byte in enumerate(self.data))
            object.__setattr__(self, "data", stored)

    @property
    def returns_data(self) -> bool:
        return self.op in (Op.READ, Op.FETCH)

    def beats(self, lanes: int) -> list[Beat]:
        """The beats on a port with ``lanes`` byte lanes."""
        enables = (1 << len(self.data)) - 1 if self.enables is None else self.enables
        words = _spread(self.address, self.data, lanes)
        if self.compare:
            words = _spread(self.address, self.compare, lanes) + words
        strobes = (enables << self.address % lanes) * (self.op is Op.WRITE)
        fields = {name: int(getattr(self, name)) for name in _PLAIN_REQUEST_FIELDS}
        fields |= {"op": self.op.value, "atomic": self.atomic.value}
        return [
            fields
            | {"tdata": word, "tlast": int(n == len(words) - 1)}
            | {"tstrb": strobes >> n * lanes & (1 << lanes) - 1}
            for n, word in enumerate(words)
        ]

    @classmethod
    def from_beats(cls, beats: Sequence[Beat], lanes: int) -> Self:
        """The inverse of :meth:`beats`. Raises ``AssertionError`` if they break a rule."""
        head = _constant_fields(beats)
        op, address, size = Op(head["op"]), head["address"], head["size"]
        fields: dict = {name: head[name] for name in _PLAIN_REQUEST_FIELDS}
        if op is Op.READ:
            assert len(beats) == 1, f"a read has one beat, not {len(beats)}"
        elif op is Op.WRITE:
            strobes = sum(beat["tstrb"] << n * lanes for n, beat in enumerate(beats))
            enables = strobes >> address % lanes & (1 << size) - 1
            assert enables << address % lanes == strobes, "a write has strobes outside its bytes"
            fields |= {"data": _collect(address, size, beats, lanes), "enables": enables}
        else:
            two = head["atomic"] >= AtomicOp.CAS_EQ.value
            assert len(beats) == 1 + two, f"the atomic needs {1 + two} beats, not {len(beats)}"
            operands = [_collect(address, size, [beat], lanes) for beat in beats]
            fields |= {"data": operands[-1], "compare": operands[0] * two}
            fields["atomic"] = AtomicOp(head["atomic"])
        return cls(op=op, **fields)


_PLAIN_REQUEST_FIELDS = ("peer", "tag", "address", "size", "signed", "poison")


@dataclass(frozen=True, kw_only=True)
class Response:
    """A response. ``data`` is empty unless the request was a read or a fetching atomic."""

    peer: int
    tag: int
    status: Status = Status.OK
    data: bytes = b""
    address: int = field(default=0, compare=False)  # the request's, which places ``data`` in lanes

    @classmethod
    def to(cls, request: Request, data: bytes = b"", status: Status = Status.OK) -> Self:
        """The response to ``request``. One that must have data gets zeros if none is given."""
        data = (data or bytes(request.size)) if request.returns_data else b""
        peer, tag, address = request.peer, request.tag, request.address
        return cls(peer=peer, tag=tag, status=status, data=data, address=address)

    def beats(self, lanes: int) -> list[Beat]:
        """The beats on a port with ``lanes`` byte lanes."""
        words = _spread(self.address, self.data, lanes)
        fields = {"peer": self.peer, "tag": self.tag, "status": self.status.value}
        fields["has_data"] = int(bool(self.data))
        return [
            fields | {"tdata": word, "tlast": int(n == len(words) - 1)}
            for n, word in enumerate(words)
        ]

    @classmethod
    def from_beats(cls, beats: Sequence[Beat], lanes: int, request: Request) -> Self:
        """The inverse of :meth:`beats`. Raises ``AssertionError`` if they do not fit ``request``.

        An invalid request has no proper bytes, so any beats may answer it.
        """
        head = _constant_fields(beats)
        status, data = Status(head["status"]), b""
        if status is not Status.INVALID:
            assert head["has_data"] == request.returns_data, f"has_data is wrong for {request}"
            if request.returns_data:
                data = _collect(request.address, request.size, beats, lanes)
            else:
                assert len(beats) == 1, f"a response without data has one beat, not {len(beats)}"
        return cls.to(request, data, status)


def _spread(address: int, data: bytes, lanes: int) -> list[int]:
    """``data`` in its natural lanes; one empty word if there is none."""
    placed = bytes(address % lanes) + data if data else b"\0"
    return [int.from_bytes(placed[n : n + lanes], "little") for n in range(0, len(placed), lanes)]


def _collect(address: int, size: int, beats: Sequence[Beat], lanes: int) -> bytes:
    first = address % lanes
    needed = -(-(first + size) // lanes)
    assert len(beats) == needed, f"{size} bytes at {address:#x}: {len(beats)} beats, not {needed}"
    return b"".join(beat["tdata"].to_bytes(lanes, "little") for beat in beats)[first : first + size]


def _constant_fields(beats: Sequence[Beat]) -> Beat:
    head = beats[0]
    changed = {name for beat in beats for name in beat if beat[name] != head[name]}
    assert changed <= set(_PER_BEAT), f"{sorted(changed - set(_PER_BEAT))} changed between beats"
    return head
