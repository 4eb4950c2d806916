"""What a received half would mean, worked out before its place in the stream is known."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data

from ...lib.bits import view
from ...lib.stream import Stream
from .format import (
    BEAT_RESPONSE,
    FLOW,
    HALF_BITS,
    NOP,
    POISON,
    RELEASED,
    REQUEST,
    RESPONSE,
    SECTOR_BITS,
    SECTORS,
    SHARED_BIT,
    SHORT_READ,
    SHORT_REQUEST,
    SHORT_RESPONSE,
    SHORT_WRITE,
    SHORT_WRITE_FULL,
    Cargo,
    RequestField,
    ResponseField,
    ShortRequestField,
    ShortResponseField,
    has_enables,
    pack,
    unpack,
)


class Sector(data.Struct):
    """The field whose top lies in a sector of a control half. All 0 if there is none."""

    flow: unsigned(1)
    request: unsigned(1)
    response: unsigned(1)
    wide: unsigned(1)
    cargo: Cargo
    illegal: unsigned(1)  # an unknown type or command, or a type that is out of line
    unfunded: unsigned(1)  # paid with a virtual channel's credits, of which we give none
    uncached: unsigned(1)  # compressed, for a row that the address cache does not have


class Message(data.Struct):
    """All 0 for a half that is no message."""

    inserted: unsigned(1)  # it takes no place among the halves that are owed
    released: unsigned(1)
    shared: unsigned(1)
    poison: unsigned(1)
    unknown: unsigned(1)


class Surveyed:
    """The flit of the cycle before, and all that can be said of it without knowing its place."""

    def __init__(self, m: Module, port: Stream, rows: int, row_is_src: Value) -> None:
        self.valid = Signal(reset_less=True)  # a flit may come in the last cycle of reset
        self.flags = Signal(2, reset_less=True)
        self.halves = [Signal(HALF_BITS, name=f"half{n}", reset_less=True) for n in range(2)]
        self.messages = [view(Message, name=f"message{n}", reset_less=True) for n in range(2)]
        self.sectors = view(data.ArrayLayout(Sector, SECTORS), reset_less=True)
        self.upper_used = Signal(reset_less=True)
        halves = [port.p.data.word_select(n, HALF_BITS) for n in range(2)]
        m.d.sync += [
            self.valid.eq(port.valid),
            self.flags.eq(port.p.tuser),
            Cat(self.halves).eq(port.p.data),
            Cat(self.messages).eq(Cat(map(_message, halves, port.p.tuser))),
            self.sectors.eq(_control(m, halves[0], rows=rows, row_is_src=row_is_src)),
            self.upper_used.eq(halves[1].any()),
        ]


def _message(half: Value, flag: Value) -> Value:
    """``half`` as a ``Message``."""
    code = half[:8]
    released = flag & (code == RELEASED)
    return pack(
        Message,
        inserted=flag & code.matches(NOP, RELEASED),
        released=released,
        shared=released & half[SHARED_BIT],
        poison=flag & (code == POISON),
        unknown=flag & ~code.matches(NOP, RELEASED, POISON),
    )


def _control(m: Module, half: Value, *, rows: int, row_is_src: Value) -> Value:
    """``half`` as a control half: a ``Sector`` for each. Fields are found from the top down."""
    types = [half.word_select(n, SECTOR_BITS)[-4:] for n in range(SECTORS)]
    sectors = [view(Sector, name=f"sector{n}") for n in range(SECTORS)]
    for n, sector in enumerate(sectors):
        below = half[: (n + 1) * SECTOR_BITS]
        covered = Const(0)
        if n % 4 != 3:
            covered |= types[n | 3] == REQUEST
        if n % 2 == 0:
            covered |= types[n + 1].matches(RESPONSE, SHORT_REQUEST)

        with m.If(~covered), m.Switch(types[n]):
            with m.Case(FLOW):
                m.d.comb += sector.flow.eq(1)
            with m.Case(BEAT_RESPONSE, SHORT_RESPONSE):
                m.d.comb += sector.eq(_short_response(unpack(ShortResponseField, below)))
            if n % 2 == 1:
                with m.Case(RESPONSE):
                    m.d.comb += sector.eq(_response(unpack(ResponseField, below)))
                with m.Case(SHORT_REQUEST):
                    field = unpack(ShortRequestField, below)
                    m.d.comb += sector.eq(_short_request(field, rows, row_is_src))
            if n % 4 == 3:
                with m.Case(REQUEST):
                    m.d.comb += sector.eq(_request(unpack(RequestField, below)))
            with m.Default():
                m.d.comb += sector.illegal.eq(1)
    return Cat(sectors)


def _cargo(has_data: Value, span: Value, enables: Value | int = 0) -> Value:
    return pack(Cargo, data=has_data, span=Mux(has_data, span, 0), enables=enables)


def _request(field: Any) -> Value:
    cargo = _cargo(field.command[5], field.num_beats, has_enables(field.command))
    return pack(Sector, request=1, wide=1, cargo=cargo, unfunded=~field.pool)


def _short_request(field: Any, rows: int, row_is_src: Value) -> Value:
    return pack(
        Sector,
        request=1,
        cargo=_cargo(field.command[2], field.span, field.command == SHORT_WRITE),
        illegal=~field.command.matches(SHORT_READ, SHORT_WRITE, SHORT_WRITE_FULL),
        unfunded=~field.pool,
        uncached=Mux(row_is_src, field.src, field.dst) >= rows,
    )


def _response(field: Any) -> Value:
    cargo = _cargo(field.read, field.span)
    return pack(Sector, response=1, wide=1, cargo=cargo, unfunded=~field.pool)


def _short_response(field: Any) -> Value:
    lone_beat = field.type == BEAT_RESPONSE
    cargo = _cargo(lone_beat | field.flag, Mux(lone_beat, 0, field.count))
    return pack(Sector, response=1, cargo=cargo, unfunded=~field.pool)
