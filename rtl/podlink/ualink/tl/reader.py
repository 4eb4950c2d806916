"""Pairs received fields with their data."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.utils import ceil_log2

from ...lib.bits import view
from ...lib.ram import Ram
from ...lib.stream import Stream, fire, stalled
from .ports import BEAT_BITS

BEAT = data.StructLayout({"data": BEAT_BITS, "poison": 1})


class Reader:
    """The data buffer of ``inbox``. With ``issue`` it reads a beat for the field on ``fields``.

    ``valid``, ``field``, ``index``, ``last`` and ``beat`` show that beat one ``advance`` later.
    """

    def __init__(self, m: Module, inbox: Any, fields: Stream, covered: Value) -> None:
        depth = 1 << ceil_log2(inbox.config.data_credits)
        m.submodules.beats = ram = Ram(BEAT, depth)
        head, tail, committed = (Signal(range(2 * depth), name="pointer") for _ in range(3))
        store = inbox.i.has_beat & covered
        with m.If(store):
            m.d.sync += tail.eq(tail + 1)
        with m.If(inbox.i.ends & covered):
            m.d.sync += committed.eq(Mux(inbox.i.has_beat, tail + 1, tail))

        index, muted, cargo = Signal(2), Signal(), fields.p.cargo
        between, last = index == 0, index == cargo.span
        mute = Mux(between, inbox.drop, muted)
        self.fields, self.advance, self.issue, self.flushing = fields, Signal(), Signal(), Signal()
        stored = ~cargo.data | (head != committed)
        m.d.comb += [
            self.advance.eq(~stalled(inbox.o)),
            self.flushing.eq(~inbox.alive & between),
            self.issue.eq(fields.valid & stored & ~self.flushing & self.advance),
            fields.ready.eq(self.flushing | self.issue & last),
            ram.write.en.eq(store),
            ram.write.addr.eq(tail),
            ram.write.data.eq(inbox.i.beat),
            ram.read[0].en.eq(self.advance),
            ram.read[0].addr.eq(head),
        ]
        with m.If(self.issue):
            m.d.sync += [index.eq(Mux(last, 0, index + 1)), muted.eq(mute)]
            with m.If(cargo.data):
                m.d.sync += head.eq(head + 1)
        with m.If(self.flushing):
            m.d.sync += [pointer.eq(0) for pointer in (head, tail, committed)]

        self.beat, self.valid = ram.read[0].data, Signal()
        self.field = view(inbox.kind.field, reset_less=True)
        self.index, self.last = Signal(2, reset_less=True), Signal(reset_less=True)
        with m.If(self.advance):
            m.d.sync += [self.valid.eq(self.issue & ~mute), self.field.eq(fields.payload)]
            m.d.sync += [self.index.eq(index), self.last.eq(last)]

        self.freed, self.dropped = Signal(2), Signal()  # a command credit, and a data credit
        m.d.sync += [
            self.freed.eq(Cat(self.issue & last, self.issue & cargo.data)),
            self.dropped.eq(fire(fields) & (self.flushing | mute)),
        ]
