"""The constants of link-level replay, and the flit header as its control sees it."""

from typing import Any

from amaranth.hdl import Module, Mux, Value
from amaranth.lib import data

from ...lib.bits import view
from ...lib.sequence import SequenceSpace
from .format import CommandHeader, ExplicitHeader, Op, read_as

NUMBER_BITS = 9
LOW_BITS = 3
NUMBERS = SequenceSpace(NUMBER_BITS, skip_zero=True)

EXPLICIT_EVERY = 7  # flits
REQUEST_COPIES = 3
IGNORE_FLITS = 12  # arrivals after a request, in which its copies are ignored
LIMIT_BITS = 10  # two more than the standard's, which cannot hold twice a long round trip

HEADER = data.StructLayout({"op": 2, "payload": 1, "number": NUMBER_BITS, "low": LOW_BITS})
"""``number`` is the flit's own if it is explicit, and otherwise the command's."""

ARRIVAL = data.StructLayout({"valid": 1, "bad": 1, "header": HEADER})
"""The end of a received flit. The header of a ``bad`` one means nothing."""

PLAN = data.StructLayout({"open": 1, "replay": 1, "number": NUMBER_BITS})
"""What a flit to send is: the ``replay`` of ``number``, ``open`` to become ``number``, or a NOP."""


def is_command(header: Any) -> Value:
    return header.op.matches(Op.ACK, Op.REQUEST)


def encode_header(m: Module, header: Any) -> Value:
    """The 24 bits that stand for ``header`` on the wire."""
    explicit = view(ExplicitHeader)
    command = view(CommandHeader)
    for form in (explicit, command):
        m.d.comb += [getattr(form, name).eq(header[name]) for name in ("op", "payload", "number")]
    m.d.comb += command.low.eq(header.low)
    return Mux(is_command(header), command.as_value(), explicit.as_value())


def decode_header(m: Module, bits: Value) -> tuple[Any, Value]:
    """The header that ``bits`` stand for, and whether its op is reserved."""
    explicit, command = read_as(ExplicitHeader, bits), read_as(CommandHeader, bits)
    header = view(HEADER)
    m.d.comb += [
        header.op.eq(command.op),
        header.payload.eq(command.payload),
        header.number.eq(Mux(is_command(header), command.number, explicit.number)),
        header.low.eq(command.low),
    ]
    return header, command.op[-1] | (header.op == Op.REPLAYED) & ~header.payload
