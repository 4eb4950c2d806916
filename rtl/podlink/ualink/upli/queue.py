"""The queue from which a burst leaves without a gap."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.ram import Ram
from ...lib.stream import Stream, fire, stalled
from ..tl.ports import has_data, span
from .signals import MAX_BEATS

FEED_CYCLES = 2
"""``room`` allows for this many beats between whoever reads it and the queue."""


class BurstQueue(wiring.Component):
    """Holds ``depth`` headers and as many data beats, and joins them into packets on ``o``.

    ``push_header`` stores the header of ``beat`` and ``push_body`` the rest, in the same cycle or
    not. A body beat must be pushed no later than a gapless packet would need it, so pushing the
    header with the last one is always safe. What is pushed stays out of sight until ``commit``,
    which is high unless driven; ``discard`` takes it back. Both include their own cycle's push.

    There is no ready: ``room`` says that a whole packet may start, and the levels serve a credit
    loop. A beat without data has zeros for a body.

    It is too wide for the bypass of a ``Fifo``: the RAMs' own output registers drive ``o``.

    Latency: 2 cycles, from the commit of a header. Throughput: 1 beat per cycle. Reset: empty.
    """

    beat: Any
    push_header: Signal
    push_body: Signal
    commit: Signal
    discard: Signal
    room: Signal
    headers: Signal
    bodies: Signal
    o: Stream

    def __init__(self, layout: data.StructLayout, depth: int) -> None:
        self.layout, self.depth = layout, depth
        super().__init__(
            {
                "beat": In(layout),
                "push_header": In(1),
                "push_body": In(1),
                "commit": In(1, init=1),
                "discard": In(1),
                "room": Out(1),
                "headers": Out(range(depth + 1)),
                "bodies": Out(range(depth + 1)),
                "o": Out(stream.Signature(layout)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        o, header = self.o, self.o.p.header
        split = self.layout["last"].offset  # the body is all that comes before it
        body_in, body_out = self.beat.as_value()[:split], o.payload.as_value()[:split]

        has_body, body = Signal(), Signal(split)
        next_header = ~o.valid | o.ready & o.p.last
        next_body = ~stalled(o) & (~has_body | o.valid & has_data(header))
        self._lane(m, "headers", self.push_header, self.beat.header, next_header, o.valid, header)
        self._lane(m, "bodies", self.push_body, body_in, next_body, has_body, body)
        m.d.comb += body_out.eq(Mux(has_data(header), body, 0))

        index = Signal(range(MAX_BEATS))
        m.d.comb += o.p.last.eq(index == span(header))
        with m.If(fire(o)):
            m.d.sync += index.eq(Mux(o.p.last, 0, index + 1))

        most = self.depth - MAX_BEATS - FEED_CYCLES - 1
        m.d.sync += self.room.eq((self.headers <= most) & (self.bodies <= most))
        return m

    def _lane(
        self, m: Module, name: str, push: Value, entry: Any, advance: Value, full: Any, out: Any
    ) -> None:
        """One RAM. On ``advance``, ``out`` takes the next entry and ``full`` says if it got one."""
        m.submodules[name] = ram = Ram(len(Value.cast(entry)), self.depth)
        head, committed, tail = (
            Signal(range(2 * self.depth), name=f"{name}_{pointer}")
            for pointer in ("head", "committed", "tail")
        )
        waiting = head != committed
        m.d.comb += [
            ram.write.en.eq(push),
            ram.write.addr.eq(tail),
            ram.write.data.eq(entry),
            ram.read[0].en.eq(advance & waiting),
            ram.read[0].addr.eq(head),
            out.eq(ram.read[0].data),
            getattr(self, name).eq(tail - head),
        ]
        with m.If(advance):
            m.d.sync += full.eq(waiting)
            with m.If(waiting):
                m.d.sync += head.eq(head + 1)

        pushed = Mux(push, tail + 1, tail)
        m.d.sync += tail.eq(Mux(self.discard, committed, pushed))
        with m.If(self.commit & ~self.discard):
            m.d.sync += committed.eq(pushed)
