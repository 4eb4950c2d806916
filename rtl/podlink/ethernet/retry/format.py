"""What link-level retry puts on the wire. Layouts read backwards, as the link's others do."""

from typing import Any

from amaranth.hdl import Cat, Const, Value, unsigned
from amaranth.lib import data, enum

from ...lib.bits import reverse_bytes
from ...lib.stream import packets

SEQUENCE_BITS = 20


class Kind(enum.Enum, shape=unsigned(8)):
    """The message type of an ordered set."""

    ACK = 0x01
    NACK = 0x02
    INIT = 0x03
    INIT_ECHO = 0x04


class Message(data.Struct):
    """The ordered set of each :class:`Kind`."""

    reserved: unsigned(8)
    data: unsigned(16)  # of an INIT, and returned in its echo; the low byte goes first
    o_code: unsigned(4)
    sequence: unsigned(SEQUENCE_BITS)  # ACK, NACK: the last accepted; INIT: the next to be sent
    kind: Kind
    control: unsigned(8)


CONTROL_CHARACTER = 0x5C
O_CODE = 6

RESTARTED = 0x5253
"""The data of an INIT, in wire order, from an end that has had no INIT itself since its reset."""


class Preamble(data.Struct):
    """Bytes 1 to 3 of a frame's preamble. The PHY supplies the other five, which never change."""

    low: unsigned(16)  # of the sequence number
    mark: unsigned(4)
    high: unsigned(4)


SIDEBAND: dict[str, Any] = {"preamble": Preamble.as_shape().size}
"""What a first beat has beside it on the PHY's side. Byte 1 is lowest."""

ELIGIBLE_MARK = 7

PLAIN_PREAMBLE = 0x555555
"""That of a frame which is not numbered, stored or replayed."""


def preamble_of(number: Value) -> Value:
    """The ``preamble`` of the frame with that sequence number."""
    wide = Cat(number, Const(0, SEQUENCE_BITS - len(number)))
    return reverse_bytes(Cat(wide[:16], Const(ELIGIBLE_MARK, 4), wide[16:]))


def read_preamble(preamble: Value) -> tuple[Value, Value]:
    """Whether ``preamble`` is an eligible frame's, and its sequence number if so."""
    fields: Any = data.View(Preamble, reverse_bytes(preamble))
    return fields.mark == ELIGIBLE_MARK, Cat(fields.low, fields.high)


def numbered(width: int, *, always_ready: bool = False) -> Any:
    """The signature of frames that have their preamble beside them."""
    return packets(width, always_ready=always_ready, **SIDEBAND)
