"""An input's virtual output queues, as linked lists of cells.

A queue must give up a cell in every cycle, and show beforehand where its packets end, but it takes
three cycles to follow a link through block RAM. So each queue is four lists, its strands, which
take its beats in turn. The head of every strand is in a register, and the links of all queues
share one RAM.
"""

from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import index_bits, view
from podlink.lib.levels import step
from podlink.lib.ram import Ram

from .config import CrossbarConfig
from .vectors import select

STRANDS = 4


def entry_layout(config: CrossbarConfig) -> data.StructLayout:
    """Where a beat is, and whether it ends its packet."""
    return data.StructLayout({"cell": index_bits(config.cells), "last": 1})


class Queue(wiring.Component):
    """The registers of one queue: its length and the heads of its strands.

    An entry pushed on an empty strand becomes its head; otherwise ``must_link`` is high. If a
    popped head has a successor, that is due on ``successor`` two cycles later.
    """

    push: Signal
    entry: Any
    must_link: Signal
    tail_strand: Signal
    pop: Signal
    successor: Any
    first: Any
    second: Any
    has_first: Signal
    has_second: Signal

    def __init__(self, config: CrossbarConfig) -> None:
        self.config = config
        entry = entry_layout(config)
        super().__init__(
            {
                "push": In(1),
                "entry": In(entry),
                "must_link": Out(1),
                "tail_strand": Out(range(STRANDS)),
                "pop": In(1),
                "successor": In(entry),
                "first": Out(entry),
                "second": Out(entry),
                "has_first": Out(1),
                "has_second": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        longer_than = self._count(m)
        m.d.comb += [
            self.has_first.eq(longer_than[0]),
            self.has_second.eq(longer_than[1]),
            self.must_link.eq(Mux(self.pop, longer_than[STRANDS], longer_than[STRANDS - 1])),
        ]

        heads = view(data.ArrayLayout(entry_layout(self.config), STRANDS), reset_less=True)
        strand = Signal(STRANDS, init=1)  # one-hot: whose head is first
        choices = [heads[n] for n in range(STRANDS)]
        m.d.comb += [
            self.first.eq(select(strand, choices)),
            self.second.eq(select(strand.rotate_left(1), choices)),
        ]
        with m.If(self.pop):
            m.d.sync += strand.eq(strand.rotate_left(1))
        with m.If(self.push):
            m.d.sync += self.tail_strand.eq(self.tail_strand + 1)

        fetching = Signal(STRANDS)  # the strand whose link is being read
        refill = Signal(STRANDS)  # the strand that `successor` belongs to
        m.d.sync += [
            fetching.eq(Mux(self.pop & longer_than[STRANDS], strand, 0)),
            refill.eq(fetching),
        ]
        for n in range(STRANDS):
            with m.If(refill[n]):
                m.d.sync += heads[n].eq(self.successor)
            # The next empty strand takes `entry` whether or not it is pushed, to spare that path.
            with m.Elif(~self.must_link & (self.tail_strand == n)):
                m.d.sync += heads[n].eq(self.entry)
        return m

    def _count(self, m: Module) -> Signal:
        """Returns flags whose bit n says that the queue has more than n entries."""
        length = Signal(range(max(self.config.cells, STRANDS + 2) + 1))
        step(m, length, up=self.push, down=self.pop)
        longer_than = Signal(STRANDS + 1)
        beyond_flags = length[3:].any() | (length[:3] > STRANDS + 1)  # spares a carry chain
        with m.If(self.push & ~self.pop):
            m.d.sync += longer_than.eq(Cat(1, longer_than))
        with m.Elif(self.pop & ~self.push):
            m.d.sync += longer_than.eq(Cat(longer_than[1:], beyond_flags))
        return longer_than


class Queues(wiring.Component):
    """All queues of an input.

    ``push`` and ``pop`` are one-hot or zero. ``entry`` joins the queue of ``push``, whose number
    is ``push_index``; ``popped`` is the cell that leaves the queue of ``pop``, combinationally.

    Latency: 1 cycle from either to ``outlook``. Reset: every queue is empty.
    """

    push: Signal
    push_index: Signal
    entry: Any
    pop: Signal
    popped: Signal
    outlook: Any

    def __init__(self, config: CrossbarConfig) -> None:
        self.config = config
        super().__init__(
            {
                "push": In(config.flows),
                "push_index": In(range(config.flows)),
                "entry": In(entry_layout(config)),
                "pop": In(config.flows),
                "popped": Out(index_bits(config.cells)),
                "outlook": Out(config.outlook),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        queues = [Queue(self.config) for _ in range(self.config.flows)]
        successor = self._link(m, queues)
        for n, queue in enumerate(queues):
            m.submodules[f"queue{n}"] = queue
            m.d.comb += [
                queue.push.eq(self.push[n]),
                queue.entry.eq(self.entry),
                queue.pop.eq(self.pop[n]),
                queue.successor.eq(successor),
            ]
        m.d.comb += [
            self.popped.eq(select(self.pop, [queue.first.cell for queue in queues])),
            self.outlook.first.eq(Cat(queue.has_first for queue in queues)),
            self.outlook.second.eq(Cat(queue.has_second for queue in queues)),
            self.outlook.first_is_last.eq(Cat(queue.first.last for queue in queues)),
            self.outlook.second_is_last.eq(Cat(queue.second.last for queue in queues)),
        ]
        return m

    def _link(self, m: Module, queues: list[Queue]) -> Value:
        """Links each pushed entry behind its strand's tail, and returns popped successors."""
        config, layout = self.config, entry_layout(self.config)
        m.submodules.tails = tails = Ram(index_bits(config.cells), config.flows * STRANDS)
        m.submodules.links = links = Ram(layout, config.cells, transparent=True)

        # Look the old tail up in the cycle of the push; write both RAMs in the next.
        strand = Cat(Array(queue.tail_strand for queue in queues)[self.push_index], self.push_index)
        pushed_strand = Signal(len(strand), reset_less=True)
        pushed = view(layout, reset_less=True)
        successor = view(layout, reset_less=True)
        m.d.sync += [
            pushed.eq(self.entry),
            pushed_strand.eq(strand),
            tails.write.en.eq(self.push.any()),
            links.write.en.eq((self.push & Cat(queue.must_link for queue in queues)).any()),
            successor.eq(links.read[0].data),
        ]
        m.d.comb += [
            tails.read[0].addr.eq(strand),
            tails.write.addr.eq(pushed_strand),
            tails.write.data.eq(pushed.cell),
            links.write.addr.eq(tails.read[0].data),
            links.write.data.eq(pushed),
            links.read[0].addr.eq(self.popped),
        ]
        return successor
