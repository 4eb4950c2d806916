"""The built-in scheduling policies. All are work-conserving."""

from typing import Any

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal

from ..lib import arbiter
from ..lib.bits import encode_one_hot
from ..lib.fifo import Fifo
from ..lib.sorted_queue import SortedQueue
from ..lib.stream import fire, forward
from .scheduler import Scheduler, register_scheduler


@register_scheduler("round-robin")
class RoundRobin(Scheduler):
    """Classes take turns, a packet each, and so do the peers within a class.

    A subclass can change either half: :meth:`waiting_line` or :meth:`weight`.

    Latency: 1 cycle from an offer to its pick.
    """

    def waiting_line(self, cls: int) -> Any:
        """A component that takes a class's offers on ``i`` and shows the next to serve on ``o``."""
        return Fifo(self.config.offer, self.config.capacity(cls), lut=True)

    def weight(self, cls: int) -> int:
        """How many packets a class may send in one turn."""
        return 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        classes = range(self.config.classes)
        lines = [self.waiting_line(cls) for cls in classes]
        for cls, line in enumerate(lines):
            m.submodules[f"line{cls}"] = line
            forward(m, self.offer[cls], line.i)
            with m.If(self.pick.p.cls == cls):
                m.d.comb += [self.pick.p.peer.eq(line.o.p.peer), line.o.ready.eq(self.pick.ready)]

        eligible = Cat(line.o.valid for line in lines) & ~self.stop
        m.d.comb += self.pick.valid.eq(eligible.any())

        # The class that was served last keeps its turn while it has packets to spare.
        served = Signal.like(self.pick.p.cls)
        spare = Signal(range(max(2, *map(self.weight, classes))))
        keeps_turn = (spare != 0) & eligible.bit_select(served, 1)
        m.submodules.turns = turns = arbiter.RoundRobin(len(classes))
        m.d.comb += [
            turns.requests.eq(eligible),
            turns.advance.eq(self.pick.ready & ~keeps_turn),
            self.pick.p.cls.eq(Mux(keeps_turn, served, encode_one_hot(turns.grant))),
        ]

        fresh_turn = Array(Const(self.weight(cls) - 1, len(spare)) for cls in classes)
        with m.If(fire(self.pick)):
            m.d.sync += [
                served.eq(self.pick.p.cls),
                spare.eq(Mux(keeps_turn, spare - 1, fresh_turn[self.pick.p.cls])),
            ]
        return m


@register_scheduler("weighted")
class Weighted(RoundRobin):
    """As round robin, but a class's turn lasts as many packets as its weight."""

    def weight(self, cls: int) -> int:
        return self.config.weights[cls]


@register_scheduler("oldest-first")
class OldestFirst(RoundRobin):
    """Classes take turns. Within one, the queue whose first command has waited longest goes."""

    def waiting_line(self, cls: int) -> Any:
        def is_older(a: Any, b: Any) -> Any:
            return (a.stamp - b.stamp)[len(a.stamp) - 1]

        return SortedQueue(self.config.offer, self.config.capacity(cls), is_older)
