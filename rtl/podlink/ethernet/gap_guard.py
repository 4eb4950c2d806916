"""Ends the frames that a PHY leaves unfinished."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import count, counter_layout
from ..lib.stream import Stream, first_beat, packets
from .format import FCS_BYTES


class GapGuard(wiring.Component):
    """Ends a frame once it has had no beat for ``gap_cycles``, or as soon as ``down`` is high.

    The last beat that it adds is ``bad``, and stands in for the FCS. The next beat on ``i`` begins
    a frame. While ``down`` is high, ``i`` is ignored.

    Latency: none. Neither port stalls. Reset: a frame begins.
    """

    COUNTERS: ClassVar = {
        "rx_unfinished": "frames ended by `gap_cycles` or `phy_down`; each has a `bad_` count too"
    }

    i: Stream
    down: Signal
    o: Stream
    counters: Any

    def __init__(self, width: int, gap_cycles: int, **sideband: Any) -> None:
        self.gap_cycles = gap_cycles
        frames = packets(width, always_ready=True, **sideband)
        counters = counter_layout(self.COUNTERS)
        super().__init__(
            {"i": In(frames), "down": In(1), "o": Out(frames), "counters": Out(counters)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        between_frames = first_beat(m, self.o)
        waiting = ~between_frames & ~self.i.valid
        gap = Signal(range(self.gap_cycles))
        overdue = Signal()  # this is the last cycle in which a beat may come
        m.d.sync += [
            gap.eq(Mux(waiting, gap + 1, 0)),
            overdue.eq(waiting & (gap == self.gap_cycles - 2)),
        ]

        m.d.comb += [self.o.valid.eq(self.i.valid & ~self.down), self.o.payload.eq(self.i.payload)]
        with m.If(waiting & overdue | ~between_frames & self.down):
            m.d.comb += [
                self.o.valid.eq(1),
                self.o.p.keep.eq((1 << FCS_BYTES) - 1),
                self.o.p.last.eq(1),
                self.o.p.bad.eq(1),
            ]
            count(m, self.counters.rx_unfinished)
        return m
