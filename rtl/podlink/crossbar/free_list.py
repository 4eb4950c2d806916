"""The cells of an input's RAM that hold no beat."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import index_bits
from podlink.lib.fifo import Fifo
from podlink.lib.stream import Stream


class FreeList(wiring.Component):
    """Offers a free cell's number on ``o``, and takes numbers back on ``i``.

    Latency: 2 cycles from ``i`` to ``o``. Throughput: 1 cell per cycle each way.
    Reset: every cell is free at once. A counter hands each out for the first time, so there is no
    list to fill.
    """

    LATENCY = 2

    i: Stream
    o: Stream

    def __init__(self, cells: int) -> None:
        self.cells = cells
        bits = index_bits(cells)
        super().__init__(
            {"i": In(stream.Signature(bits, always_ready=True)), "o": Out(stream.Signature(bits))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.returned = returned = Fifo(index_bits(self.cells), self.cells)
        m.d.comb += [returned.i.valid.eq(self.i.valid), returned.i.payload.eq(self.i.payload)]

        exhausted = Signal()
        unused = Signal(range(self.cells), init=1)  # cell 0 is on offer from reset
        any_unused = Signal(init=1)
        m.d.comb += self.o.valid.eq(~exhausted)
        with m.If(self.o.ready | exhausted):
            m.d.comb += returned.o.ready.eq(~any_unused)
            m.d.sync += [
                self.o.payload.eq(Mux(any_unused, unused, returned.o.payload)),
                exhausted.eq(~any_unused & ~returned.o.valid),
            ]
            with m.If(any_unused):
                m.d.sync += [unused.eq(unused + 1), any_unused.eq(unused != self.cells - 1)]
        return m
