"""podlink's own mapping of UPLI's packets to opaque commands.

A command's control is a SUE-T command or response header, with an extension that holds the rest of
UPLI's fields. Controls are big-endian, so each layout's last field is sent first.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value, unsigned
from amaranth.lib import data

from ..lib.bits import named
from ..lib.lanes import lanes_between
from ..sue.commands import commands
from ..sue.wire import WORD_BYTES
from ..suet.wire import CommandWord, FullAddress, Opcode, ResponseWord
from ..ualink.commands import ATOMIC_NR, ATOMIC_R, WRITE, WRITE_FULL
from ..ualink.upli.signals import MAX_BEATS, TAG_BITS

WIDTH = 512
LANES = WIDTH // 8

REQUESTS, RESPONSES = 0, 1
"""SUE's virtual channels. UPLI's own VC travels in the extension."""

ENABLES, OTHER = Opcode.VENDOR_FIRST + 1, Opcode.VENDOR_FIRST + 2
"""The opcodes of the byte enables of a ``masked`` request, and of messages and vendor commands."""

REQUEST_EHL, RESPONSE_EHL = 2, 1
"""The extensions have 8 and 4 bytes."""


class RequestExtension(data.Struct):
    reserved: unsigned(12)
    word: unsigned(4)  # bits 5 to 2 of ReqAddr
    length: unsigned(6)
    asi: unsigned(2)
    metadata: unsigned(8)
    attr: unsigned(8)
    tag: unsigned(TAG_BITS)
    poison: unsigned(MAX_BEATS)  # bit n marks beat n
    masked: unsigned(1)  # the data is whole beats, and the command before holds their enables
    vc: unsigned(2)
    command: unsigned(6)


class RequestControl(data.Struct):
    extension: RequestExtension
    place: FullAddress
    word: CommandWord


class ResponseExtension(data.Struct):
    reserved: unsigned(8)
    tag: unsigned(TAG_BITS)
    poison: unsigned(MAX_BEATS)
    final: unsigned(1)
    offset: unsigned(2)
    vc: unsigned(2)
    status: unsigned(4)


class ResponseControl(data.Struct):
    extension: ResponseExtension
    word: ResponseWord


CONTROL_BYTES = Shape.cast(RequestControl).width // 8
REQUEST_WORDS = CONTROL_BYTES // WORD_BYTES
RESPONSE_WORDS = Shape.cast(ResponseControl).width // 8 // WORD_BYTES

LANE_BYTE = 11
"""The control's byte that names the first lane: an address's lowest. A response ends before it."""

COMMANDS = commands(WIDTH, CONTROL_BYTES)

REQUEST_FIELDS = ("command", "vc", "tag", "attr", "metadata", "asi", "length")
RESPONSE_FIELDS = ("status", "vc", "offset", "final", "tag")
"""What a stream's header and the extension have alike."""


def opcode_of(m: Module, command: Value) -> Signal:
    """The opcode for a UPLI command. Every command without data is a read."""
    opcode = Signal(6, init=OTHER)
    with m.Switch(command):
        for patterns, value in (
            (("0-----",), Opcode.READ),
            ((WRITE, WRITE_FULL), Opcode.WRITE),
            ((ATOMIC_NR,), Opcode.ATOMIC),
            ((ATOMIC_R,), Opcode.FETCH),
        ):
            with m.Case(*patterns):
                m.d.comb += opcode.eq(value)
    return opcode


def run_lanes(
    m: Module, *, first: Value, last: Value, word: Value, length: Value, lead: Any, trail: Any
) -> Signal:
    """One beat's lanes of ``length`` + 1 words from ``word``, less some bytes at either end."""
    start = named(m, Mux(first, Cat(lead, word), 0))
    end = named(m, Mux(last, Cat(~trail, (word + length)[:4]) + 1, Const(LANES)))
    return named(m, lanes_between(start, end, LANES))
