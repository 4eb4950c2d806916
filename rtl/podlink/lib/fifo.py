"""FIFOs in block RAM."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from .bits import view
from .config import check_range
from .levels import at_least, step
from .ram import Ram
from .stream import Stream, fire, stalled


class Fifo(wiring.Component):
    """A FIFO of ``depth`` entries, rounded up to a power of two. ``level`` counts them.

    With ``staged``, entries reach ``o`` only once ``commit`` is raised, and ``discard`` takes back
    all that are not committed. Both include the entry of their own cycle.

    With ``registered``, ``o.payload`` comes from flip-flops and not from the RAM, whose output is
    slow. That takes no extra cycle. ``block`` and ``lut`` are as for :class:`Ram`.

    Latency: ``latency`` cycles from the write or the commit: 1, or 2 to save the RAM's bypass.
    Throughput: 1 entry per cycle, if ``depth`` is more than ``latency``.
    Reset: empty. No output depends combinationally on an input.
    """

    i: Stream
    o: Stream
    level: Signal
    commit: Signal
    discard: Signal

    def __init__(
        self,
        shape: Any,
        depth: int,
        *,
        staged: bool = False,
        registered: bool = False,
        latency: int = 1,
        block: bool = False,
        lut: bool = False,
    ) -> None:
        self.latency, self.block, self.lut = latency, block, lut
        check_range(self, "latency", 1, 2)
        if registered and (staged or latency != 1):
            raise ValueError("a registered FIFO is not staged, and has a latency of 1")
        self.shape = shape
        self.depth = 1 << ceil_log2(max(2, depth))
        self.staged, self.registered = staged, registered
        entries = stream.Signature(shape)
        members = {"i": In(entries), "o": Out(entries), "level": Out(range(self.depth + 1))}
        super().__init__(members | ({"commit": In(1), "discard": In(1)} if staged else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(
            self.shape, self.depth, transparent=self.latency == 1, block=self.block, lut=self.lut
        )
        push, pop = fire(self.i), fire(self.o)

        # A staged FIFO's pointers have one bit more than an address, which tells full from empty.
        # A registered one reads the entry behind the one on offer.
        pointer = range(self.depth << self.staged)
        head = Signal(pointer, init=int(self.registered))
        tail = Signal(pointer)
        next_head = Signal(pointer)
        next_tail = Signal(pointer)
        m.d.sync += [head.eq(next_head), tail.eq(next_tail)]
        m.d.comb += [
            next_head.eq(Mux(pop, head + 1, head)),
            next_tail.eq(Mux(push, tail + 1, tail)),
            ram.write.en.eq(push),
            ram.write.addr.eq(tail),
            ram.write.data.eq(self.i.payload),
            ram.read[0].addr.eq(next_head),
            self.o.payload.eq(ram.read[0].data),
        ]
        if self.staged:
            self._stage(m, head, next_head, tail, next_tail)
            return m

        def holds(entries: int) -> Signal:
            return at_least(m, self.level, entries, up=push, down=pop)

        step(m, self.level, up=push, down=pop)
        m.d.comb += self.i.ready.eq(~holds(self.depth))
        if self.latency == 1:
            m.d.comb += self.o.valid.eq(holds(1))
        else:
            m.d.sync += self.o.valid.eq(Mux(pop, holds(2), holds(1)))
        if self.registered:
            front = view(self.shape, reset_less=True)
            following = Mux(holds(2), ram.read[0].data, self.i.payload)
            with m.If(~stalled(self.o)):
                m.d.sync += front.eq(following)
            m.d.comb += self.o.payload.eq(front)
        return m

    def _stage(
        self, m: Module, head: Signal, next_head: Value, tail: Signal, next_tail: Value
    ) -> None:
        """Moves entries in and out of sight many at a time, so the pointers alone count them."""
        committed = Signal.like(tail)
        with m.If(self.discard):
            m.d.sync += tail.eq(committed)
        with m.Elif(self.commit):
            m.d.sync += committed.eq(next_tail)
        m.d.comb += [self.level.eq(tail - head), self.i.ready.eq(tail != head ^ self.depth)]
        if self.latency == 1:
            m.d.comb += self.o.valid.eq(head != committed)
        else:
            m.d.sync += self.o.valid.eq(next_head != committed)
