"""The fields of a UALink TL control half. A half is an integer of 256 bits."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from .fields import FormatError

READ, WRITE, WRITE_FULL = 0x03, 0x28, 0x29
SHORT_COMMANDS = {0b000: READ, 0b100: WRITE, 0b110: WRITE_FULL}


def _bits(high: int, low: int | None = None) -> Any:
    return dataclasses.field(default=0, metadata={"bits": (high, high if low is None else low)})


@dataclass(frozen=True, kw_only=True)
class Field:
    """Each member is a run of bits, counted from bit 0 of the field's lowest sector."""

    TYPE: ClassVar[int]
    SECTORS: ClassVar[int]

    @property
    def beats(self) -> int:
        """The 64-byte beats that follow for this field."""
        return 0

    @property
    def has_enables(self) -> bool:
        """Whether a half of byte enables follows those."""
        return False

    def encode(self) -> int:
        word = self.TYPE << 32 * self.SECTORS - 4
        for member in dataclasses.fields(self):
            (high, low), value = member.metadata["bits"], getattr(self, member.name)
            if not 0 <= value < 2 << high - low:
                name = f"{member.name} in {type(self).__name__}"
                raise FormatError(f"{name} must be from 0 to {(2 << high - low) - 1}, not {value}")
            word |= value << low
        return word

    @classmethod
    def decode(cls, word: int) -> Self:
        runs = {member.name: member.metadata["bits"] for member in dataclasses.fields(cls)}
        return cls(**{name: word % (2 << high) >> low for name, (high, low) in runs.items()})


@dataclass(frozen=True, kw_only=True)
class Flow(Field):
    """Credits. A ``_kind`` of 0 gives them to the pool, and 1 to the channel in ``_vc``."""

    TYPE, SECTORS = 0, 1
    CLASSES: ClassVar = ("request_commands", "response_commands", "request_data", "response_data")

    request_commands_kind: int = _bits(27)
    request_commands_vc: int = _bits(26, 25)
    request_commands: int = _bits(24, 22)
    response_commands_kind: int = _bits(21)
    response_commands_vc: int = _bits(20, 19)
    response_commands: int = _bits(18, 16)
    request_data_kind: int = _bits(15)
    request_data_vc: int = _bits(14, 13)
    request_data: int = _bits(12, 8)
    response_data_kind: int = _bits(7)
    response_data_vc: int = _bits(6, 5)
    response_data: int = _bits(4, 0)

    def grants(self) -> dict[tuple[str, int | None], int]:
        """The counts that are not 0, by class and virtual channel. The pool's is None."""
        own = vars(self)
        return {
            (name, own[f"{name}_vc"] if own[f"{name}_kind"] else None): own[name]
            for name in self.CLASSES
            if own[name]
        }


@dataclass(frozen=True, kw_only=True)
class FullRequest(Field):
    TYPE, SECTORS = 1, 4

    command: int = _bits(123, 118)
    vc: int = _bits(117, 116)
    asi: int = _bits(115, 114)
    tag: int = _bits(113, 103)
    pool: int = _bits(102)
    attr: int = _bits(101, 94)
    length: int = _bits(93, 88)
    metadata: int = _bits(87, 80)
    word_address: int = _bits(79, 25)
    src: int = _bits(24, 15)
    dst: int = _bits(14, 5)
    load: int = _bits(4)
    way: int = _bits(3, 2)
    num_beats: int = _bits(1, 0)

    @property
    def address(self) -> int:
        return 4 * self.word_address

    @property
    def beats(self) -> int:
        return self.num_beats + 1 if self.command >= 0x20 else 0

    @property
    def has_enables(self) -> bool:
        return self.command >= 0x20 and self.command != WRITE_FULL


@dataclass(frozen=True, kw_only=True)
class FullResponse(Field):
    TYPE, SECTORS = 2, 2

    vc: int = _bits(59, 58)
    tag: int = _bits(57, 47)
    pool: int = _bits(46)
    length: int = _bits(45, 44)
    offset: int = _bits(43, 42)
    status: int = _bits(41, 38)
    read: int = _bits(37)
    last: int = _bits(36)
    src: int = _bits(35, 26)
    dst: int = _bits(25, 16)

    @property
    def beats(self) -> int:
        return self.length + 1 if self.read else 0


@dataclass(frozen=True, kw_only=True)
class ShortRequest(Field):
    TYPE, SECTORS = 3, 2

    code: int = _bits(59, 57)
    vc: int = _bits(56, 55)
    asi: int = _bits(54, 53)
    tag: int = _bits(52, 42)
    pool: int = _bits(41)
    length: int = _bits(40, 39)
    metadata: int = _bits(38, 36)
    beat_address: int = _bits(35, 22)
    src: int = _bits(21, 12)
    dst: int = _bits(11, 2)
    way: int = _bits(1, 0)

    @property
    def command(self) -> int:
        if self.code not in SHORT_COMMANDS:
            raise FormatError(f"a compressed request has the reserved command {self.code:#05b}")
        return SHORT_COMMANDS[self.code]

    @property
    def beats(self) -> int:
        return 0 if self.command == READ else self.length + 1

    @property
    def has_enables(self) -> bool:
        return self.command == WRITE


@dataclass(frozen=True, kw_only=True)
class BeatResponse(Field):
    """A compressed read response of one beat."""

    TYPE, SECTORS = 4, 1

    vc: int = _bits(27, 26)
    tag: int = _bits(25, 15)
    pool: int = _bits(14)
    dst: int = _bits(13, 4)
    offset: int = _bits(3, 2)
    last: int = _bits(1)

    @property
    def beats(self) -> int:
        return 1


@dataclass(frozen=True, kw_only=True)
class ShortResponse(Field):
    """A compressed write response, or a whole read response."""

    TYPE, SECTORS = 5, 1

    vc: int = _bits(27, 26)
    tag: int = _bits(25, 15)
    pool: int = _bits(14)
    dst: int = _bits(13, 4)
    length: int = _bits(3, 2)
    read: int = _bits(1)

    @property
    def beats(self) -> int:
        return self.length + 1 if self.read else 0


REQUEST_FIELDS = (FullRequest, ShortRequest)
RESPONSE_FIELDS = (FullResponse, BeatResponse, ShortResponse)
_BY_TYPE = {form.TYPE: form for form in (Flow, *REQUEST_FIELDS, *RESPONSE_FIELDS)}


def encode_control(fields: Mapping[int, Field]) -> int:
    """The half that holds each field from the sector of its key upward."""
    half, taken = 0, set()
    for sector, field in fields.items():
        sectors = set(range(sector, sector + field.SECTORS))
        if sector not in range(0, 8, field.SECTORS) or sectors & taken:
            raise FormatError(f"a {type(field).__name__} cannot start in sector {sector}")
        half, taken = half | field.encode() << 32 * sector, taken | sectors
    return half


def decode_control(half: int) -> dict[int, Field]:
    """The fields of a half by their lowest sectors, rising. Sectors of zeros are left out."""
    found: dict[int, Field] = {}
    end = 8
    while end:
        code = half >> 32 * end - 4 & 15
        if code not in _BY_TYPE:
            raise FormatError(f"sector {end - 1} has the unknown field type {code}")
        form = _BY_TYPE[code]
        if end % form.SECTORS:
            raise FormatError(f"a field of type {code} cannot end in sector {end - 1}")
        end -= form.SECTORS
        if word := half >> 32 * end & (1 << 32 * form.SECTORS) - 1:
            found[end] = form.decode(word)
    return dict(reversed(found.items()))
