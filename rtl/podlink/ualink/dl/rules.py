"""The constants of link-level replay, and the flit header as its control sees it."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Mux, Value
from amaranth.lib import data

from ...lib.bits import view
from ...lib.sequence import SequenceSpace
from .format import CommandHeader, ExplicitHeader, Op


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The defaults are the standard's. Only a proof has reason to make them smaller."""

    number_bits: int = 9
    low_bits: int = 3  # of a flit's number, beside a command
    explicit_every: int = 7  # flits
    request_copies: int = 3
    ignore_flits: int = 12  # arrivals after a request, in which its copies are ignored
    limit_bits: int = 10

    @property
    def space(self) -> SequenceSpace:
        return SequenceSpace(self.number_bits, skip_zero=True)

    @property
    def header(self) -> data.StructLayout:
        """``number`` is the flit's own if it is explicit, and otherwise the command's."""
        fields = {"op": 2, "payload": 1, "number": self.number_bits, "low": self.low_bits}
        return data.StructLayout(fields)

    @property
    def arrival(self) -> data.StructLayout:
        """The end of a received flit. The header of a ``bad`` one means nothing."""
        return data.StructLayout({"valid": 1, "bad": 1, "header": self.header})


STANDARD = Rules()


def is_command(header: Any) -> Value:
    return header.op.matches(Op.ACK, Op.REQUEST)


def encode_header(m: Module, header: Any) -> Value:
    """The 24 bits that stand for ``header`` on the wire."""
    explicit, command = view(ExplicitHeader), view(CommandHeader)
    for form in (explicit, command):
        m.d.comb += [getattr(form, name).eq(header[name]) for name in ("op", "payload", "number")]
    m.d.comb += command.low.eq(header.low)
    return Mux(is_command(header), command.as_value(), explicit.as_value())


def decode_header(m: Module, bits: Value) -> tuple[Any, Value]:
    """The header that ``bits`` stand for, and whether its op is reserved."""
    explicit, command = ExplicitHeader(bits), CommandHeader(bits)
    header = view(STANDARD.header)
    m.d.comb += [
        header.op.eq(command.op),
        header.payload.eq(command.payload),
        header.number.eq(Mux(is_command(header), command.number, explicit.number)),
        header.low.eq(command.low),
    ]
    return header, command.op[-1] | (header.op == Op.REPLAYED) & ~header.payload
