"""FIFOs in block RAM."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from .ram import Ram
from .stream import Stream, fire


class Fifo(wiring.Component):
    """A FIFO of ``depth`` entries, rounded up to a power of two. ``level`` counts them.

    With ``staged``, entries reach ``o`` only once ``commit`` is raised, and ``discard`` takes back
    all that are not committed. Both include the entry of their own cycle.

    Latency: 1 cycle, from the write or the commit. Throughput: 1 entry per cycle.
    Reset: empty. No output depends combinationally on an input.
    """

    i: Stream
    o: Stream
    level: Signal
    commit: Signal
    discard: Signal

    def __init__(self, shape: Any, depth: int, *, staged: bool = False) -> None:
        self.shape = shape
        self.depth = 1 << ceil_log2(max(2, depth))
        self.staged = staged
        entries = stream.Signature(shape)
        members = {"i": In(entries), "o": Out(entries), "level": Out(range(self.depth + 1))}
        super().__init__(members | ({"commit": In(1), "discard": In(1)} if staged else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self.shape, self.depth, transparent=True)

        # The pointers have one bit more than an address, which tells full from empty.
        head = Signal(range(2 * self.depth))
        tail = Signal(range(2 * self.depth))
        next_head = Signal.like(head)
        next_tail = Signal.like(tail)
        m.d.comb += [
            next_head.eq(Mux(fire(self.o), head + 1, head)),
            next_tail.eq(Mux(fire(self.i), tail + 1, tail)),
        ]
        m.d.sync += [head.eq(next_head), tail.eq(next_tail)]

        visible = tail
        if self.staged:
            visible = Signal.like(tail, name="committed")
            with m.If(self.discard):
                m.d.sync += tail.eq(visible)
            with m.Elif(self.commit):
                m.d.sync += visible.eq(next_tail)

        m.d.comb += [
            self.level.eq(tail - head),
            self.i.ready.eq(tail != head ^ self.depth),
            self.o.valid.eq(head != visible),
            ram.write.en.eq(fire(self.i)),
            ram.write.addr.eq(tail),
            ram.write.data.eq(self.i.payload),
            ram.read[0].addr.eq(next_head),
            self.o.payload.eq(ram.read[0].data),
        ]
        return m
