"""A priority queue in registers."""

from collections.abc import Callable
from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .bits import view
from .stream import Stream, fire


class SortedQueue(wiring.Component):
    """Holds up to ``depth`` entries and shows the most urgent on ``o``; equals keep their order.

    ``precedes(a, b)`` is high if ``a`` must leave before ``b``. A more urgent entry replaces the
    one on ``o``, so ``o``'s payload may change before it is taken.

    Latency: 1 cycle. Throughput: 1 entry in and 1 out per cycle. Reset: empty.
    """

    i: Stream
    o: Stream

    def __init__(self, shape: Any, depth: int, precedes: Callable[[Any, Any], Any]) -> None:
        self.shape, self.depth, self.precedes = shape, depth, precedes
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        cells = [view(self.shape, name=f"cell{n}", reset_less=True) for n in range(self.depth)]
        used = Signal(self.depth)
        m.d.comb += [
            self.o.valid.eq(used[0]),
            self.o.payload.eq(cells[0]),
            self.i.ready.eq(~used[-1]),
        ]

        push, pop = fire(self.i), fire(self.o)
        left = Mux(pop, used >> 1, used)
        m.d.sync += used.eq(Mux(push, left << 1 | 1, left))

        # After the pop has moved every cell up, those that stay ahead of the newcomer keep their
        # place, the newcomer takes the next, and the others move down.
        above, above_stays = self.i.payload, 1
        for n, cell in enumerate(cells):
            moved, stays = view(self.shape, name=f"moved{n}"), Signal(name=f"stays{n}")
            m.d.comb += [
                moved.eq(Mux(pop, cells[min(n + 1, self.depth - 1)], cell)),
                stays.eq(above_stays & left[n] & ~self.precedes(self.i.payload, moved)),
            ]
            m.d.sync += cell.eq(Mux(~push | stays, moved, Mux(above_stays, self.i.payload, above)))
            above, above_stays = moved, stays
        return m
