"""Hands out the slots of a shared buffer."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .bits import index_bits
from .fifo import Fifo
from .stream import Stream, fire


class SlotPool(wiring.Component):
    """Offers a free slot's number on ``take``, and gets it back on ``give``, in any order.

    Latency: a slot can be taken again 1 cycle after it is given back.
    Reset: all slots are free at once. A counter deals each out the first time, in order.
    ``block`` is as for :class:`Fifo`.
    """

    take: Stream
    give: Stream

    def __init__(self, slots: int, *, block: bool = False) -> None:
        self.slots, self.block = slots, block
        super().__init__(
            {
                "take": Out(stream.Signature(index_bits(slots))),
                "give": In(stream.Signature(index_bits(slots), always_ready=True)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.returned = returned = Fifo(
            index_bits(self.slots), self.slots, block=self.block
        )
        dealt = Signal(range(self.slots + 1))
        dealing = dealt != self.slots
        m.d.comb += [
            returned.i.valid.eq(self.give.valid),
            returned.i.payload.eq(self.give.payload),
            self.take.valid.eq(dealing | returned.o.valid),
            self.take.payload.eq(Mux(dealing, dealt, returned.o.payload)),
            returned.o.ready.eq(self.take.ready & ~dealing),
        ]
        with m.If(dealing & fire(self.take)):
            m.d.sync += dealt.eq(dealt + 1)
        return m
