"""Stands between a wire that cannot stall and a client that can."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import count, counter_layout
from ..lib.fifo import Fifo
from ..lib.stream import Stream, beat_layout, packets


class OverflowBuffer(wiring.Component):
    """Keeps up to ``depth`` beats while ``o`` stalls.

    The beat that fills it is made the last of its frame and marked ``bad``, unless it was the last
    already, and the rest of that frame is discarded. A frame that finds it full is dropped whole.

    With ``warning``, ``congested`` follows by a cycle a level of that many beats or more.

    Latency: none while it is empty. Reset: empty, and a frame begins.
    """

    COUNTERS: ClassVar = {
        "bad_overflow": "frames cut short because `o` stalled",
        "drop_overflow": "frames dropped whole because `o` stalled",
    }

    i: Stream
    o: Stream
    congested: Signal
    counters: Any

    def __init__(self, width: int, depth: int, *, warning: int = 0) -> None:
        self.width, self.depth, self.warning = width, depth, warning
        super().__init__(
            {
                "i": In(packets(width, always_ready=True)),
                "o": Out(packets(width)),
                **({"congested": Out(1)} if warning else {}),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fifo = fifo = Fifo(beat_layout(self.width), self.depth)
        beat = self.i.p
        discarding = Signal()
        arrives = self.i.valid & ~discarding
        # Only a last beat ever takes the last entry, so only a first beat can find the FIFO full.
        dropped = arrives & ~fifo.i.ready
        cut = arrives & (fifo.level == fifo.depth - 1) & ~beat.last
        with m.If(self.i.valid):
            m.d.sync += discarding.eq((discarding | dropped | cut) & ~beat.last)

        m.d.comb += [
            fifo.i.valid.eq(arrives & (fifo.o.valid | ~self.o.ready)),
            fifo.i.payload.eq(beat),
            fifo.i.p.last.eq(beat.last | cut),
            fifo.i.p.bad.eq(beat.bad | cut),
            fifo.o.ready.eq(self.o.ready),
            self.o.valid.eq(fifo.o.valid | arrives),
            self.o.payload.eq(Mux(fifo.o.valid, fifo.o.payload, beat)),
        ]
        if self.warning:
            m.d.sync += self.congested.eq(fifo.level >= self.warning)
        count(m, self.counters.bad_overflow, cut)
        count(m, self.counters.drop_overflow, dropped)
        return m
