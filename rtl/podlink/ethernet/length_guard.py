"""Holds frames to the sizes that the link allows."""

from amaranth.hdl import Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.stream import Stream, fire
from .scan import shorter_than


class LengthGuard(wiring.Component):
    """Cuts each frame at ``max_bytes``, marks it ``bad``, and discards the rest of it.

    ``cut`` is high while the beat on ``o`` is one that it made the last. ``runt`` is high while it
    ends a frame of fewer than ``min_bytes``, which is marked ``bad`` too.

    Latency: none. ``o.ready`` passes through to ``i.ready``. Reset: a frame begins.
    """

    i: Stream
    o: Stream
    cut: Signal
    runt: Signal

    def __init__(self, frames: wiring.Signature, max_bytes: int, *, min_bytes: int = 0) -> None:
        self.max_bytes, self.min_bytes = max_bytes, min_bytes
        super().__init__({"i": In(frames), "o": Out(frames), "cut": Out(1), "runt": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, lanes = self.i.p, len(self.i.p.keep)
        final_beat, final_lane = divmod(self.max_bytes - 1, lanes)
        allowed = Const((2 << final_lane) - 1, lanes)
        index = Signal(range(final_beat + 1))
        at_limit = Signal()
        discarding = Signal()

        overhangs = beat.keep[final_lane + 1] if final_lane + 1 < lanes else 0
        m.d.comb += [
            self.cut.eq(at_limit & (~beat.last | overhangs)),
            self.o.valid.eq(self.i.valid & ~discarding),
            self.o.payload.eq(beat),
            self.i.ready.eq(self.o.ready | discarding),
        ]
        with m.If(self.cut):
            m.d.comb += [self.o.p.keep.eq(allowed), self.o.p.last.eq(1), self.o.p.bad.eq(1)]
        if self.min_bytes:
            m.d.comb += self.runt.eq(beat.last & shorter_than(m, self.i, self.min_bytes))
            with m.If(self.runt):
                m.d.comb += self.o.p.bad.eq(1)

        with m.If(fire(self.o)):
            m.d.sync += [index.eq(index + 1), at_limit.eq(index == final_beat - 1)]
            with m.If(self.o.p.last):
                m.d.sync += [index.eq(0), at_limit.eq(0)]
        with m.If(fire(self.i)):
            m.d.sync += discarding.eq((discarding | at_limit) & ~beat.last)
        return m
