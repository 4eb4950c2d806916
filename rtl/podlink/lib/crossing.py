"""Clock crossings for streams, packets and events.

Each joins ``i``, in the domain ``i_domain``, to ``o`` in ``o_domain``. The clocks may have any
ratio, and either may stop. Either side may be reset alone, for a cycle or longer: the two sides
then agree to empty the crossing, and it carries nothing until both clocks have run.
At power-up, hold both resets for 32 cycles of the slower clock.
"""

from typing import Any

from amaranth.hdl import (
    Cat,
    ClockDomain,
    ClockSignal,
    DomainRenamer,
    Module,
    Mux,
    ResetSignal,
    Shape,
    Signal,
    Value,
)
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.fifo import AsyncFIFO
from amaranth.lib.wiring import In, Out

from .stream import Stream, fire, first_beat, forward, register

_LONG_RESET = 6  # cycles of each clock; the handshake's loop is shorter


class Crossing(wiring.Component):
    """A stream of ``shape`` from one clock to another, through ``depth`` entries.

    ``i_up`` and ``o_up``, each in its own side's domain, fall while the crossing is being emptied.
    Whatever ``i`` takes between two such falls reaches ``o`` in order, up to the point at which a
    reset cuts it off. A beat that ``o`` offers stays until it is taken or that side is reset.

    Latency: 1 cycle of ``i``'s clock, then 3 of ``o``'s. Throughput: 1 beat per cycle of the slower
    clock, from a depth of 8. No output depends combinationally on an input.
    """

    i: Stream
    i_up: Signal
    o: Stream
    o_up: Signal

    def __init__(self, shape: Any, *, i_domain: str, o_domain: str, depth: int = 8) -> None:
        if type(depth) is not int or depth < 4 or depth & (depth - 1):
            raise ValueError(f"depth must be a power of two of at least 4, not {depth!r}")
        self.shape, self.depth = shape, depth
        self.i_domain, self.o_domain = i_domain, o_domain
        beats = stream.Signature(shape)
        super().__init__({"i": In(beats), "i_up": Out(1), "o": Out(beats), "o_up": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, writer, reader = Module(), Module(), Module()
        m.submodules.writer = DomainRenamer(self.i_domain)(writer)
        m.submodules.reader = DomainRenamer(self.o_domain)(reader)

        # AsyncFIFO's reset makes its Gray pointers jump, so only the handshake may apply it.
        clearable: Any = ClockDomain("clearable", local=True)
        m.domains += clearable
        m.d.comb += [clearable.clk.eq(ClockSignal(self.i_domain)), clearable.rst.eq(self._agree(m))]
        m.submodules.fifo = fifo = AsyncFIFO(
            width=Shape.cast(self.shape).width,
            depth=self.depth,
            w_domain="clearable",
            r_domain=self.o_domain,
        )

        entering, leaving = (stream.Signature(self.shape).create(path=(name,)) for name in "io")
        m.d.comb += [
            entering.ready.eq(fifo.w_rdy & self.i_up),
            fifo.w_en.eq(entering.valid & self.i_up),
            fifo.w_data.eq(entering.payload),
            leaving.valid.eq(fifo.r_rdy & self.o_up),
            fifo.r_en.eq(leaving.ready & self.o_up),
            leaving.payload.eq(fifo.r_data),
        ]
        self._admit(writer, entering)
        forward(reader, register(reader, self._deliver(reader, leaving)), self.o)
        return m

    def _agree(self, m: Module) -> Signal:
        """A four-phase handshake that follows any reset. Returns when to clear the FIFO.

        The writer raises ``flush``; the reader stops, and answers ``stopped``; the FIFO is cleared
        for as long as the writer sees that. The loop has no reset, since one would break the
        handshake's rules, and it settles from any state while both sides are held in reset.
        """
        flush, flush_seen = Signal(reset_less=True), Signal()
        stopped, stopped_seen = Signal(), Signal()
        writer_reset, reader_reset, reader_reset_seen = Signal(init=1), Signal(init=1), Signal()
        for name, source, sink, domain in (
            ("flush_cdc", flush, flush_seen, self.o_domain),
            # These two cycles let the cleared pointers arrive ahead of the answer.
            ("answer_delay", flush_seen, stopped, self.o_domain),
            ("stopped_cdc", stopped, stopped_seen, self.i_domain),
            ("reset_cdc", reader_reset, reader_reset_seen, self.i_domain),
        ):
            m.submodules[name] = FFSynchronizer(source, sink, o_domain=domain)

        wanted = writer_reset | reader_reset_seen
        m.d[self.i_domain] += [
            flush.eq(Mux(flush == stopped_seen, wanted, flush) | self._long_reset(m)),
            writer_reset.eq(writer_reset & ~flush),
            self.i_up.eq(~wanted & ~flush & ~stopped_seen),
        ]
        m.d[self.o_domain] += [
            reader_reset.eq(reader_reset & ~flush_seen),
            self.o_up.eq(~reader_reset & ~flush_seen & ~stopped),
        ]
        return stopped_seen

    def _long_reset(self, m: Module) -> Value:
        """High, for the writer, once the reader's reset is so old that ``flush`` must be high.

        That changes nothing in silicon, but takes the loop out of X in a four-state simulator.
        """
        for_reader, for_writer = (Signal(_LONG_RESET, reset_less=True) for _ in range(2))
        long, long_seen = Signal(reset_less=True), Signal()
        m.submodules.long_reset_cdc = FFSynchronizer(long, long_seen, o_domain=self.i_domain)
        m.d[self.o_domain] += [
            for_reader.eq(Cat(ResetSignal(self.o_domain), for_reader)),
            long.eq(for_reader.all()),
        ]
        m.d[self.i_domain] += for_writer.eq(Cat(long_seen, for_writer))
        return for_writer.all()

    def _admit(self, m: Module, entering: Stream) -> None:
        forward(m, self.i, entering)

    def _deliver(self, m: Module, leaving: Stream) -> Stream:
        return leaving


class PacketCrossing(Crossing):
    """A :class:`Crossing` of packets, whose ``shape`` is a ``beat_layout``.

    A packet that a reset cuts never joins the next. If ``i``'s side was not reset, it takes and
    discards the packet's rest. If ``o``'s side was not, it ends the packet with a ``bad`` beat.
    """

    def _admit(self, m: Module, entering: Stream) -> None:
        between_packets = first_beat(m, self.i)
        discarding = Signal()
        m.d.comb += [
            entering.valid.eq(self.i.valid & ~discarding),
            entering.payload.eq(self.i.payload),
            self.i.ready.eq(entering.ready | discarding),
        ]
        with m.If(fire(self.i) & self.i.p.last):
            m.d.sync += discarding.eq(0)
        with m.Elif(~self.i_up & ~between_packets):
            m.d.sync += discarding.eq(1)

    def _deliver(self, m: Module, leaving: Stream) -> Stream:
        whole: Stream = stream.Signature(self.shape).create(path=("whole",))
        between_packets = first_beat(m, whole)
        cut = Signal()
        m.d.comb += [
            whole.valid.eq(leaving.valid | cut),
            whole.payload.eq(leaving.payload),
            leaving.ready.eq(whole.ready & ~cut),
        ]
        with m.If(cut):
            m.d.comb += [whole.p.keep.eq(1), whole.p.last.eq(1), whole.p.bad.eq(1)]
            m.d.sync += cut.eq(~whole.ready)
        with m.Else():
            m.d.sync += cut.eq(~self.o_up & ~between_packets)
        return whole


class EventCrossing(wiring.Component):
    """Gives a pulse on a bit of ``o`` for each cycle in which that bit of ``i`` is high.

    Events wait while the crossing is full or down, and two of a kind that wait become one. That
    takes a burst of more than 8 which outruns ``o``'s clock.
    """

    i: Signal
    o: Signal

    def __init__(self, kinds: int, *, i_domain: str, o_domain: str) -> None:
        self.i_domain, self.o_domain = i_domain, o_domain
        super().__init__({"i": In(kinds), "o": Out(kinds)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crossing = crossing = Crossing(
            len(self.i), i_domain=self.i_domain, o_domain=self.o_domain
        )
        waiting = Signal.like(self.i)
        m.d[self.i_domain] += waiting.eq(Mux(crossing.i.ready, 0, waiting) | self.i)
        m.d.comb += [
            crossing.i.valid.eq(waiting.any()),
            crossing.i.payload.eq(waiting),
            crossing.o.ready.eq(1),
            self.o.eq(Mux(crossing.o.valid, crossing.o.payload, 0)),
        ]
        return m
