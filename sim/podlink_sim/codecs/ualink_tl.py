"""The stream of UALink TL flits in one direction: what each half is, and whose."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .fields import FormatError
from .ualink_dl_packing import TlFlit
from .ualink_tl_fields import Field, decode_control, encode_control

NOP, RELEASED, POISON = 0x00, 0x01, 0x20
"""Message types. ``RELEASED | SHARED`` also offers shared data buffers."""

SHARED = 1 << 8

Role: TypeAlias = Literal["control", "nop", "data", "poison", "enables", "message"]


@dataclass(frozen=True)
class Parcel:
    """A field, and what follows for it. A poisoned beat is None."""

    field: Field
    beats: tuple[bytes | None, ...] = ()
    enables: int | None = None  # a bit for each byte of the 256-byte block

    def halves(self) -> list[tuple[int, bool]]:
        """Each half that follows, with its message flag."""
        wanted = (self.field.beats, self.field.has_enables)
        if (len(self.beats), self.enables is not None) != wanted:
            raise FormatError(f"{self.field} needs {wanted[0]} beats, and {wanted[1]:d} of enables")
        halves = []
        for beat in self.beats:
            if beat is None:
                halves += [(POISON, True)] * 2
            elif len(beat) == 64:
                halves += [(half, False) for half in _split(beat)]
            else:
                raise FormatError(f"a beat has 64 bytes, not {len(beat)}")
        return halves + ([] if self.enables is None else [(self.enables, False)])


@dataclass(frozen=True)
class Half:
    """A half of a flit, as the decoder understood it."""

    role: Role
    bits: int
    fields: Mapping[int, Field] = field(default_factory=dict)  # of a control half, by sector
    owner: Field | None = None  # of data, poison and enables
    number: int = 0  # among the owner's halves


def _split(data: bytes) -> list[int]:
    return [int.from_bytes(data[start : start + 32], "little") for start in (0, 32)]


class TlEncoder:
    """Makes one flit after another. ``owed`` lists the halves that are yet to go."""

    def __init__(self) -> None:
        self.owed: deque[tuple[int, bool]] = deque()

    @property
    def takes_control(self) -> bool:
        """Whether the next flit has a control half, unless a message takes its place."""
        return len(self.owed) <= 1

    def flit(
        self,
        parcels: Mapping[int, Parcel] | None = None,
        *,
        lower: int | None = None,
        upper: int | None = None,
    ) -> TlFlit:
        """The next flit. ``parcels``, by sector, fill its control half; the others are messages."""
        parcels = dict(sorted((parcels or {}).items()))
        new = [half for parcel in parcels.values() for half in parcel.halves()]
        if parcels and (lower is not None or not self.takes_control):
            raise FormatError("this flit has no control half")
        if new and self.owed and upper is not None:
            raise FormatError("a message cannot displace the swapped half above new fields")
        if lower is not None:
            below = (lower, True)
        elif self.takes_control:
            below = (encode_control({n: parcel.field for n, parcel in parcels.items()}), False)
            self.owed += new
        else:
            below = self.owed.popleft()
        if upper is not None:
            above = (upper, True)
        else:
            above = self.owed.popleft() if self.owed else (0, False)
        data = (below[0] | above[0] << 256).to_bytes(64, "little")
        return TlFlit(data, below[1] + 2 * above[1])


class TlDecoder:
    """Reads one flit after another, and adds to ``parcels`` in wire order as they become whole.

    After a ``FormatError`` its place in the stream is lost.
    """

    def __init__(self) -> None:
        self.parcels: deque[Parcel] = deque()
        self.owed = 0
        self._open: deque[tuple[Field, list[int | None]]] = deque()

    def feed(self, flit: TlFlit) -> tuple[Half, Half]:
        """The lower and the upper half of ``flit``."""
        lower, upper = _split(flit.data)
        before = self.owed
        if flit.message & 1:
            below = self._message(lower, may_be_data=before >= 2)
        else:
            below = self._control(lower) if before <= 1 else self._owed_half(lower)
        if flit.message & 2:
            above = self._message(upper, may_be_data=self.owed > 0)
            if above.role == "message" and before == 1 and self.owed > 1:
                raise FormatError("a message displaces the swapped half above new fields")
        elif self.owed:
            above = self._owed_half(upper)
        elif upper:
            raise FormatError("the upper half should be a NOP half, but is not zero")
        else:
            above = Half("nop", 0)
        return below, above

    def _control(self, bits: int) -> Half:
        fields = decode_control(bits)
        self.owed += sum(map(_halves, fields.values()))
        self._open += ((found, []) for found in fields.values())
        self._close()
        return Half("control" if fields else "nop", bits, fields)

    def _message(self, bits: int, *, may_be_data: bool) -> Half:
        if bits % 256 in (NOP, RELEASED):
            return Half("message", bits)
        if bits % 256 != POISON:
            raise FormatError(f"a message has the unknown type {bits % 256:#04x}")
        if not may_be_data:
            raise FormatError("poison stands where no data is owed")
        return self._owed_half(bits, poisoned=True)

    def _owed_half(self, bits: int, *, poisoned: bool = False) -> Half:
        owner, halves = self._open[0]
        number = len(halves)
        role = "enables" if number == 2 * owner.beats else "poison" if poisoned else "data"
        if poisoned and role == "enables":
            raise FormatError("poison stands in the place of byte enables")
        halves.append(None if poisoned else bits)
        self.owed -= 1
        self._close()
        return Half(role, bits, owner=owner, number=number)

    def _close(self) -> None:
        while self._open and len(self._open[0][1]) == _halves(self._open[0][0]):
            owner, halves = self._open.popleft()
            enables = halves.pop() if owner.has_enables else None
            beats = tuple(
                None if low is None or high is None else (low | high << 256).to_bytes(64, "little")
                for low, high in zip(halves[::2], halves[1::2], strict=True)
            )
            self.parcels.append(Parcel(owner, beats, enables))


def _halves(owner: Field) -> int:
    return 2 * owner.beats + owner.has_enables
