"""The fields of a control half, and the message halves."""

from typing import Any

from amaranth.hdl import Cat, Const, Mux, Value, unsigned
from amaranth.lib import data

from ..commands import WRITE_FULL
from .ports import BEAT_BITS

HALF_BITS = BEAT_BITS // 2
SECTOR_BITS = 32
SECTORS = HALF_BITS // SECTOR_BITS

FLOW, REQUEST, RESPONSE, SHORT_REQUEST, BEAT_RESPONSE, SHORT_RESPONSE = range(6)
"""The field types, which stand in the top four bits of a field."""

SHORT_READ, SHORT_WRITE, SHORT_WRITE_FULL = 0b000, 0b100, 0b110
"""The commands of a compressed request."""

NOP, RELEASED, POISON = 0x00, 0x01, 0x20
"""The message types, which stand in the lowest byte of a half."""

SHARED_BIT = 8
"""In a ``RELEASED`` message: pool credits for request and response data are interchangeable."""

REGION_BIT = 20
"""An entry of the address cache holds the bits of an address from this one up."""

REGION_BITS = 57 - REGION_BIT
WAYS = 4

MOST_REQUESTS, MOST_RESPONSES = 4, 8
"""The source rate limits: the allowance that a sender can save up, at one for each flit."""


class RequestField(data.Struct):
    num_beats: unsigned(2)
    way: unsigned(2)
    load: unsigned(1)
    dst: unsigned(10)
    src: unsigned(10)
    address: unsigned(55)  # bits 56:2
    metadata: unsigned(8)
    length: unsigned(6)
    attr: unsigned(8)
    pool: unsigned(1)
    tag: unsigned(11)
    asi: unsigned(2)
    vc: unsigned(2)
    command: unsigned(6)
    type: unsigned(4)


class ShortRequestField(data.Struct):
    way: unsigned(2)
    dst: unsigned(10)
    src: unsigned(10)
    address: unsigned(14)  # bits 19:6
    metadata: unsigned(3)
    span: unsigned(2)  # 64-byte beats, less one
    pool: unsigned(1)
    tag: unsigned(11)
    asi: unsigned(2)
    vc: unsigned(2)
    command: unsigned(3)
    type: unsigned(4)


class ResponseField(data.Struct):
    spare: unsigned(16)
    dst: unsigned(10)
    src: unsigned(10)
    final: unsigned(1)
    read: unsigned(1)
    status: unsigned(4)
    offset: unsigned(2)
    span: unsigned(2)
    pool: unsigned(1)
    tag: unsigned(11)
    vc: unsigned(2)
    type: unsigned(4)


class ShortResponseField(data.Struct):
    """Both compressed responses. They differ in the meaning of ``flag`` and ``count``."""

    spare: unsigned(1)
    flag: unsigned(1)  # BEAT_RESPONSE: UPLI's Last; SHORT_RESPONSE: it is a read
    count: unsigned(2)  # BEAT_RESPONSE: UPLI's Offset; SHORT_RESPONSE: beats, less one
    dst: unsigned(10)
    pool: unsigned(1)
    tag: unsigned(11)
    vc: unsigned(2)
    type: unsigned(4)


def _returned(bits: int) -> data.StructLayout:
    return data.StructLayout({"count": bits, "vc": 2, "for_vc": 1})


COMMAND_COUNT_BITS, DATA_COUNT_BITS = 3, 5

FLOW_FIELD = data.StructLayout(
    {
        "response_data": _returned(DATA_COUNT_BITS),
        "request_data": _returned(DATA_COUNT_BITS),
        "response_commands": _returned(COMMAND_COUNT_BITS),
        "request_commands": _returned(COMMAND_COUNT_BITS),
        "type": 4,
    }
)


class Cargo(data.Struct):
    """The halves that follow a field."""

    data: unsigned(1)
    span: unsigned(2)  # beats, less one; 0 without data
    enables: unsigned(1)  # a half of byte enables comes after the beats


def has_enables(command: Value) -> Value:
    """Whether a request is followed by a half of byte enables."""
    return command[5] & (command != WRITE_FULL)


def enables_quarter(address: Value, beat: Value) -> Value:
    """Which 64 bits of that half belong to a request's ``beat``."""
    return (address[6:8] + beat)[:2]


def pack(layout: Any, **fields: Any) -> Value:
    """The bits of ``layout``, with 0 in each field that is not given."""
    members = data.Layout.cast(layout)
    assert fields.keys() <= dict(members).keys()
    return Cat(
        Cat(Value.cast(fields.get(str(name), 0)), Const(0, field.width))[: field.width]
        for name, field in members
    )


def unpack(layout: Any, bits: Value) -> Any:
    """The top of ``bits``, seen through ``layout``."""
    return layout(bits[-data.Layout.cast(layout).size :])


class Kind:
    """Requests or responses. Each has a wide field, and a narrow one of half its size."""

    def __init__(self, name: str, wide: Any, narrow: Any, allowance: int) -> None:
        self.name = name
        self.wide = wide
        self.narrow = narrow
        self.allowance = allowance
        self.narrow_bits = data.Layout.cast(narrow).size
        self.slots = HALF_BITS // self.narrow_bits

        self.field = data.StructLayout({"bits": 2 * self.narrow_bits, "wide": 1, "cargo": Cargo})
        """A field on its way. A narrow one is the top of ``bits``, so the type never moves."""

        self.queued = data.StructLayout({"field": self.field, "vc": 2})
        """One that waits for credits. Its channel stands apart, since it moves within ``bits``."""

    def views(self, field: Any) -> tuple[Any, Any]:
        """``field`` read as a wide one, and as a narrow one."""
        return unpack(self.wide, field.bits), unpack(self.narrow, field.bits)

    def choose(self, is_wide: Value, wide: Value, narrow: Value) -> Value:
        """The ``bits`` of a field. What lies below a narrow one does not count."""
        return Cat(wide[: self.narrow_bits], Mux(is_wide, wide[self.narrow_bits :], narrow))


REQUESTS = Kind("request", RequestField, ShortRequestField, MOST_REQUESTS)
RESPONSES = Kind("response", ResponseField, ShortResponseField, MOST_RESPONSES)
KINDS = (REQUESTS, RESPONSES)
