"""Ends MAC control frames at the link."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import reverse_bytes, view
from ..lib.counters import count, counter_layout
from ..lib.stream import Stream, beat_layout, packets
from .format import ETHERTYPE_OFFSET, MAC_CONTROL_ETHERTYPE


class ControlFilter(wiring.Component):
    """Passes every frame but those with the EtherType of MAC control.

    Latency: none, but at 64 bits, where the EtherType is in the second beat. There each beat waits
    for the next, and a last beat for 1 cycle. Neither port stalls. Reset: a frame begins.
    """

    COUNTERS: ClassVar = {"rx_control": "MAC control frames received; the client never sees them"}

    i: Stream
    o: Stream
    counters: Any

    def __init__(self, width: int) -> None:
        self.width = width
        frames = packets(width, always_ready=True)
        counters = counter_layout(self.COUNTERS)
        super().__init__({"i": In(frames), "o": Out(frames), "counters": Out(counters)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid, beat = self.i.valid, self.i.p
        in_second_beat, lane = divmod(ETHERTYPE_OFFSET, self.width // 8)
        ethertype = reverse_bytes(beat.data[8 * lane :][:16])
        is_control = beat.keep[lane + 1] & (ethertype == MAC_CONTROL_ETHERTYPE)

        if in_second_beat:
            held = view(beat_layout(self.width), reset_less=True)
            holding = Signal()
            m.d.sync += holding.eq(valid | holding & ~held.last)
            with m.If(valid):
                m.d.sync += held.eq(beat)
            valid, beat, is_control = holding & (valid | held.last), held, is_control & ~held.last

        first = Signal(init=1)
        dropping = Signal()
        drop = Mux(first, is_control, dropping)
        with m.If(valid):
            m.d.sync += [first.eq(beat.last), dropping.eq(drop)]
        m.d.comb += [self.o.valid.eq(valid & ~drop), self.o.payload.eq(beat)]
        count(m, self.counters.rx_control, valid & first & is_control)
        return m
