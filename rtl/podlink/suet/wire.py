"""SUE-T on the wire: UEC's RODL transport headers and Unified Local commands.

    transport header | 1 to 16 commands, or 0 to 16 responses | pad | CRC

Fields are big-endian, and a Struct lists its lowest bits first, so each layout reads from the last
field on the wire to the first. ``reverse_bytes`` gives wire order.
"""

from typing import Any

from amaranth.hdl import Const, Module, Signal, Value, signed, unsigned
from amaranth.lib import data, enum

from ..lib.sequence import SequenceSpace
from ..memory.port import Status

PSN_BITS = 32
ID_BITS = 16
FOLDED_BITS = 12
"""What UFH_16 has room for of an id, a CLEAR offset and a reverse ACK."""

MAX_COMMANDS = 16
MAX_WINDOW = 2047
"""No sender has more packets than this in flight on one connection."""

PSNS = SequenceSpace(PSN_BITS)
NEAR_PSNS = SequenceSpace(MAX_WINDOW.bit_length() + 1)
"""The low bits of a PSN, which are enough to compare two within one window."""

HEADER_BYTES = 12
TWO_OPERAND_BYTES = 32
"""A compare value or mask, then the new value, each right-aligned in 16 bytes."""

NACK_OUT_OF_ORDER = 0x0D
NACK_CLOSING = 0x11


class PacketType(enum.IntEnum, shape=5):
    ACK = 7
    NACK = 10
    CLEAR = 11  # a control packet, laid out like a bare ACK; `retx` asks for the kept ACKs again
    REQUEST = 15


class NextHeader(enum.IntEnum, shape=4):
    NONE = 0
    COMMANDS = 7
    RESPONSES = 8


class RequestFlags(data.Struct):
    reserved_low: unsigned(2)
    syn: unsigned(1)
    ack_wanted: unsigned(1)  # ar
    retx: unsigned(1)
    has_ack: unsigned(1)  # cack: on the wire, `offset` is the reverse direction's cumulative ACK
    reserved_high: unsigned(1)


class AckFlags(data.Struct):
    reserved_low: unsigned(1)
    please_clear: unsigned(1)
    please_close: unsigned(1)
    probe: unsigned(1)
    retx: unsigned(1)
    congested: unsigned(1)  # ECN echo
    reserved_high: unsigned(1)


class Flags(data.Union):
    request: RequestFlags
    ack: AckFlags  # a NACK's too


class TransportHeader(data.Struct):
    """A request's or an ACK's header. A NACK adds the expected PSN behind it."""

    dpdcid: unsigned(ID_BITS)
    spdcid: unsigned(ID_BITS)
    psn: unsigned(PSN_BITS)  # PSN, cack_psn or nack_psn
    offset: signed(16)  # clear_offset or rev_cack; ack_offset; a NACK's code and vendor byte
    flags: Flags
    next_header: unsigned(4)
    type: unsigned(5)


class PacketHeader(data.Struct):
    """What a transport header says, in whichever form it travels."""

    type: unsigned(5)
    next_header: unsigned(4)
    flags: Flags  # sent, `has_ack` prefers `rev_cack` to `offset`; received, it says it is valid
    psn: unsigned(PSN_BITS)
    spdcid: unsigned(ID_BITS)
    dpdcid: unsigned(ID_BITS)
    offset: signed(16)  # clear_offset; ack_offset; a NACK's code and vendor byte
    has_clear: unsigned(1)  # received: a request's `offset` is valid
    rev_cack: unsigned(16)  # a request's reverse cumulative ACK; `ack_bits` of it travel
    expected: unsigned(PSN_BITS)  # a NACK's. UFH_16 has no other PSN, and gives this as `psn` too


class Opcode(enum.IntEnum, shape=6):
    NO_OP = 0x00
    WRITE = 0x01
    READ = 0x02
    ATOMIC = 0x03
    FETCH = 0x04
    VENDOR_FIRST = 0x30  # in the response class, the answer that follows a delivery ACK
    VENDOR_LAST = 0x3E


class CommandWord(data.Struct):
    """The first word of every command."""

    length: unsigned(12)
    job: unsigned(8)
    initiator_error: unsigned(1)  # ie
    wait_visible: unsigned(1)  # dc
    version: unsigned(2)
    opcode: unsigned(6)
    more: unsigned(1)  # mm
    compressed: unsigned(1)  # ac: a signed 32-bit offset follows, not a FullAddress


class FullAddress(data.Struct):
    address: unsigned(60)
    extension: unsigned(2)  # ehl
    length_high: unsigned(2)


class AtomicHeader(data.Struct):
    reserved: unsigned(8)
    control: unsigned(8)
    is_unsigned: unsigned(1)  # the data type's low bit
    log_size: unsigned(2)
    exotic: unsigned(5)  # not 0: a 128-bit or floating-point type
    operation: unsigned(8)  # the port's AtomicOp has the same codes


RESPONSE_WITH_DATA = 2
"""The response opcode that is sent. The two below it carry no data, and are accepted."""


class ResponseWord(data.Struct):
    length: unsigned(14)
    extension: unsigned(2)  # ehl
    code: unsigned(6)
    version: unsigned(2)
    opcode: unsigned(6)
    more: unsigned(1)  # mm
    reserved: unsigned(1)


class Code(enum.IntEnum, shape=6):
    OK = 0x01
    UNSUPPORTED_OPERATION = 0x06
    UNSUPPORTED_SIZE = 0x07
    TRANSLATION_PERMISSION = 0x09
    OUT_OF_RANGE = 0x0C
    POISONED = 0x0D
    UNSUPPORTED_ATOMIC_OPERATION = 0x0F
    UNSUPPORTED_ATOMIC_TYPE = 0x10
    UNSUPPORTED_ATOMIC_SIZE = 0x11
    UNALIGNED_ATOMIC = 0x12
    PERMISSION = 0x17
    BAD_JOB = 0x1B
    BAD_ADDRESS = 0x1D
    UNDELIVERABLE = 0x1F
    INITIATOR_ERROR = 0x23
    VENDOR = 0x30


# The first code of each status is the one that is sent. Whatever is missing is a TARGET_ERROR.
_CODES = {
    Status.OK: (Code.OK,),
    Status.UNSUPPORTED: (
        Code.UNSUPPORTED_OPERATION,
        Code.UNSUPPORTED_SIZE,
        Code.UNSUPPORTED_ATOMIC_OPERATION,
        Code.UNSUPPORTED_ATOMIC_TYPE,
        Code.UNSUPPORTED_ATOMIC_SIZE,
        Code.UNALIGNED_ATOMIC,
    ),
    Status.BAD_ADDRESS: (Code.BAD_ADDRESS, Code.OUT_OF_RANGE),
    Status.DENIED: (Code.PERMISSION, Code.TRANSLATION_PERMISSION, Code.BAD_JOB),
    Status.POISONED: (Code.POISONED, Code.INITIATOR_ERROR),
    Status.UNDELIVERABLE: (Code.UNDELIVERABLE,),
}


def code_of(m: Module, status: Any) -> Signal:
    """The return code for a memory's status."""
    code = Signal(6, init=Code.VENDOR)
    with m.Switch(status):
        for each, codes in _CODES.items():
            with m.Case(each):
                m.d.comb += code.eq(codes[0])
    return code


def status_of(m: Module, code: Any) -> Any:
    """The port's status for a return code."""
    status = Signal(Status, init=Status.TARGET_ERROR)
    with m.Switch(code):
        for each, codes in _CODES.items():
            with m.Case(*codes):
                m.d.comb += status.eq(each)
    return status


def extension_words(ehl: Value) -> Value:
    """The size of a header extension: 0, 1, 2 or 4 words."""
    return (Const(1) << ehl)[1:]


def words_for(size: Value) -> Value:
    """The words that hold ``size`` bytes."""
    return size[2:] + size[:2].any()
