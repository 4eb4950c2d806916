"""Many queues in one buffer, as linked lists."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .bits import index_bits, view
from .ram import SHALLOW, Ram
from .stream import Stream, fire
from .table import Table


class LinkedQueues(wiring.Component):
    """``queues`` FIFO queues that share ``slots`` entries. All state is in RAM.

    ``push`` appends an entry, in a slot that the caller owns until it leaves on ``front``. A cycle
    later, ``woke`` repeats each push that found its queue empty.

    ``open`` chooses the queue that is read. Its ``length`` is there 1 cycle later and its oldest
    entry on ``front`` after 2; both then follow pushes and pops. With ``front``, ``alone`` says
    that the length is 1. ``open`` withdraws ``front``, and so, for a cycle, does a push behind it
    while it is alone.

    Throughput: 1 push and 1 pop per cycle.
    Reset: all queues are empty once ``ready`` rises, ``queues`` cycles later.
    """

    push: Stream
    woke: Stream
    open: Stream
    front: Stream
    alone: Signal
    length: Signal
    ready: Signal

    def __init__(self, shape: Any, *, queues: int, slots: int) -> None:
        self.shape, self.queues, self.slots = shape, queues, slots
        queue, slot = index_bits(queues), index_bits(slots)
        self.push_layout = data.StructLayout({"queue": queue, "slot": slot, "entry": shape})
        super().__init__(
            {
                "push": In(stream.Signature(self.push_layout, always_ready=True)),
                "woke": Out(stream.Signature(self.push_layout, always_ready=True)),
                "open": In(stream.Signature(queue, always_ready=True)),
                "front": Out(stream.Signature(data.StructLayout({"slot": slot, "entry": shape}))),
                "alone": Out(1),
                "length": Out(slot + 1),
                "ready": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        slot, total = index_bits(self.slots), len(self.length)

        # Each side writes a table of its own, and reads both. While a queue has not been popped
        # since it was last empty, its oldest entry is `first`; after that, `head`.
        back_row = data.StructLayout({"first": slot, "tail": slot, "pushed": total})
        front_row = data.StructLayout({"head": slot, "has_head": 1, "popped": total})
        m.submodules.backs = backs = Table(back_row, self.queues, readers=2)
        m.submodules.fronts = fronts = Table(front_row, self.queues, readers=2)
        m.submodules.links = links = Ram(slot, self.slots, block=self.slots > SHALLOW)
        m.submodules.entries = entries = Ram(self.shape, self.slots)
        m.d.comb += self.ready.eq(backs.ready)
        self._append(m, backs, fronts, links, entries)
        self._walk(m, backs, fronts, links, entries)
        return m

    def _append(self, m: Module, backs: Table, fronts: Table, links: Ram, entries: Ram) -> None:
        pushing = Signal()
        push = view(self.push_layout, reset_less=True)
        m.d.sync += [pushing.eq(self.push.valid), push.eq(self.push.payload)]
        m.d.comb += [table.read[0].addr.eq(self.push.p.queue) for table in (backs, fronts)]
        back, front = backs.read[0].data, fronts.read[0].data

        empty = back.pushed == front.popped
        m.d.comb += [
            entries.write.en.eq(pushing),
            entries.write.addr.eq(push.slot),
            entries.write.data.eq(push.entry),
            backs.write.en.eq(pushing),
            backs.write.addr.eq(push.queue),
            backs.write.data.first.eq(Mux(empty, push.slot, back.first)),
            backs.write.data.tail.eq(push.slot),
            backs.write.data.pushed.eq(back.pushed + 1),
            links.write.en.eq(pushing & ~empty),
            links.write.addr.eq(back.tail),
            links.write.data.eq(push.slot),
            self.woke.valid.eq(pushing & empty),
            self.woke.payload.eq(push),
        ]

    def _walk(self, m: Module, backs: Table, fronts: Table, links: Ram, entries: Ram) -> None:
        opened = Signal.like(self.open.payload)
        queue = Mux(self.open.valid, self.open.payload, opened)
        m.d.sync += opened.eq(queue)
        m.d.comb += [table.read[1].addr.eq(queue) for table in (backs, fronts)]
        back, front = backs.read[1].data, fronts.read[1].data

        # The link that is being read may have been written in the same cycle.
        just_linked = Signal()
        linked = Signal.like(links.write.data, reset_less=True)
        m.d.sync += linked.eq(links.write.data)
        pop, successor = fire(self.front), Mux(just_linked, linked, links.read[0].data)
        head = Mux(front.has_head, front.head, back.first)
        upcoming = Mux(pop, successor, head)
        m.d.comb += [
            self.length.eq(back.pushed - front.popped),
            links.read[0].addr.eq(upcoming),
            entries.read[0].addr.eq(upcoming),
            self.front.p.slot.eq(head),
            self.front.p.entry.eq(entries.read[0].data),
            fronts.write.en.eq(pop),
            fronts.write.addr.eq(opened),
            fronts.write.data.head.eq(successor),
            fronts.write.data.has_head.eq(~self.alone),
            fronts.write.data.popped.eq(front.popped + 1),
        ]

        # A queue must not run empty in the very cycle that links an entry behind its last.
        growing = Signal()
        has_front = Signal()
        none, one, two = (self.length == n for n in range(3))
        m.d.sync += [
            growing.eq(self.push.valid & (self.push.p.queue == queue)),
            has_front.eq(self.ready & ~self.open.valid & ~Mux(pop, self.alone, none)),
            just_linked.eq(growing & Mux(pop, two, one)),
            self.alone.eq(Mux(pop == growing, one, Mux(pop, two, none))),
        ]
        m.d.comb += self.front.valid.eq(has_front & ~(growing & self.alone))
