"""The packets in flight: completes their transfers in order, and sends the overdue ones again."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import named, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.fifo import Fifo
from ..lib.ram import Ram
from ..lib.stream import SkidBuffer, Stream, fire, forward
from ..memory.port import Status
from .config import DEFAULT_RETRIES, DEFAULT_TIMEOUT, RdmaEngineConfig
from .connections import row_lookup
from .records import Completion, Entry, Failure, Mark, Packet
from .wire import PSN_BITS

_TIME_BITS = 41
"""More than the longest time-out, doubled seven times."""

_TIMER = data.StructLayout({"began": _TIME_BITS, "retries": 3})
_NACKS = 8


class Ledger(wiring.Component):
    """A ring of entries, each of which passes to ``o`` as it comes in.

    The oldest leaves once it is acknowledged or its connection has failed. Meanwhile a scanner
    visits the others, 3 cycles each, and resends those that have timed out or are ``nacked``. It
    looks for one NACK at a time; any beyond a short queue are left to the time-out.

    Throughput: 1 entry in 3 cycles. Reset: empty.
    """

    COUNTERS: ClassVar = {
        "transfers_completed": "Transfers that ended with `OK`",
        "transfers_failed": "Transfers that ended with any other status",
        "timeouts": "Packets that were not acknowledged in time",
        "retransmits": "Packets that were read and sent again",
    }

    i: Stream
    o: Stream
    done: Stream
    nacked: Stream
    gives_up: Stream
    rows: Any
    timeout: Signal
    retries: Signal
    idle: Signal
    counters: Any

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        self._head, self._tail = (
            Signal(range(2 * config.request_slots), name=name) for name in ("head", "tail")
        )
        super().__init__(
            {
                "i": In(stream.Signature(Entry)),
                "o": Out(stream.Signature(Packet)),
                "done": Out(stream.Signature(Completion)),
                "nacked": In(stream.Signature(Mark, always_ready=True)),
                "gives_up": Out(stream.Signature(Failure)),
                "rows": Out(row_lookup(config)).array(2),
                "timeout": In(32),
                "retries": In(3),
                "idle": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        slots, head, tail = self.config.request_slots, self._head, self._tail
        m.submodules.entries = entries = Ram(Entry, slots, readers=2)
        m.submodules.timers = timers = Ram(_TIMER, slots)
        m.submodules.out = out = SkidBuffer(Packet)
        forward(m, out.o, self.o)
        count_events(m, self.counters, self._events)
        now, resending = Signal(_TIME_BITS), Signal()
        m.d.sync += [now.eq(now + 1), tail.eq(tail + fire(self.i))]
        m.d.comb += [
            self.i.ready.eq((tail != head ^ slots) & out.i.ready & ~resending),
            self.idle.eq((head == tail) & ~out.o.valid),
            entries.write.en.eq(fire(self.i)),
            entries.write.addr.eq(tail),
            entries.write.data.eq(self.i.p),
            timers.write.en.eq(fire(out.i)),
            timers.write.addr.eq(tail),
            timers.write.data.began.eq(now),
            out.i.valid.eq(fire(self.i) & ~self.i.p.refused),
            out.i.p.eq(self.i.p.packet),
        ]
        self._retire(m, entries.read[0], self.rows[0])
        self._scan(m, entries.read[1], self.rows[1], timers, now, out.i, resending)
        return m

    def _retire(self, m: Module, reader: Any, lookup: Any) -> None:
        m.submodules.done = done = SkidBuffer(Completion)
        forward(m, done.o, self.done)
        entry, row, status = reader.data, lookup.data, done.i.p.status
        earlier = view(Status)  # of the transfer so far
        acked = ~entry.refused & _distance(entry, row)[-1]
        m.d.comb += [
            reader.addr.eq(self._head),
            lookup.addr.eq(entry.packet.peer),
            done.i.p.peer.eq(entry.packet.peer),
            done.i.p.tag.eq(entry.tag),
            status.eq(earlier),
            self._events.transfers_completed.eq(fire(done.i) & (status == Status.OK)),
            self._events.transfers_failed.eq(fire(done.i) & (status != Status.OK)),
        ]
        with m.If(~acked & ~entry.refused & (entry.packet.psn == row.culprit)):
            m.d.comb += status.eq(row.status)
        with m.Elif(~acked & (earlier == Status.OK)):
            m.d.comb += status.eq(Status.UNDELIVERABLE)

        with m.FSM(name="retire"):
            with m.State("READ"), m.If(self._head != self._tail):
                m.next = "LOOK"
            with m.State("LOOK"):
                m.next = "WAIT"
            with m.State("WAIT"):
                with m.If((acked | entry.refused | (row.status != Status.OK)) & done.i.ready):
                    m.d.comb += done.i.valid.eq(entry.ends)
                    m.d.sync += self._head.eq(self._head + 1)
                    m.d.sync += earlier.eq(Mux(entry.ends, Status.OK, status))
                    m.next = "READ"

    def _scan(
        self, m: Module, reader: Any, lookup: Any, timers: Ram, now: Value, out: Any, resending: Any
    ) -> None:
        head, events, failure = self._head, self._events, self.gives_up
        entry, row, timer = reader.data, lookup.data, timers.read[0].data
        at, overdue, moves = Signal.like(head), Signal(reset_less=True), Signal()
        timeout, retries = Signal.like(self.timeout), Signal.like(self.retries)
        m.d.sync += [
            timeout.eq(Mux(self.timeout == 0, DEFAULT_TIMEOUT, self.timeout)),
            retries.eq(Mux(self.retries == 0, DEFAULT_RETRIES, self.retries)),
            overdue.eq((now - timer.began)[:_TIME_BITS] > timeout << timer.retries),
        ]
        m.d.comb += [
            reader.addr.eq(at),
            timers.read[0].addr.eq(at),
            lookup.addr.eq(entry.packet.peer),
            failure.p.mark.peer.eq(entry.packet.peer),
            failure.p.mark.psn.eq(entry.packet.psn),
            failure.p.status.eq(Status.UNDELIVERABLE),
        ]
        inside = named(m, (at - head)[: len(at)] < (self._tail - head)[: len(at)], "inside")
        nacked = self._wanted(m, failure.p.mark, moves)
        # The oldest packet is timed whatever a SACK has said of it, so no SACK can wedge the ring.
        distance = named(m, _distance(entry, row), "distance")
        placed = distance[-1] | (row.placed & ~1).bit_select(distance[:10], 1)
        missing = ~entry.refused & (row.status == Status.OK) & ~placed

        with m.FSM(name="scan"):
            with m.State("READ"):
                with m.If(inside):
                    m.next = "LOOK"
                with m.Else():
                    m.d.sync += at.eq(head)
            with m.State("LOOK"):
                m.next = "JUDGE"
            with m.State("JUDGE"):
                with m.If(~inside | ~missing | ~(overdue | nacked)):
                    m.d.comb += moves.eq(1)
                with m.Elif(overdue & (timer.retries >= retries)):
                    m.d.comb += [failure.valid.eq(1), moves.eq(failure.ready)]
                    m.d.comb += events.timeouts.eq(moves)
                with m.Else():
                    m.d.comb += [resending.eq(1), moves.eq(out.ready)]
                    m.d.comb += [events.timeouts.eq(moves & overdue), events.retransmits.eq(moves)]
                with m.If(moves):
                    m.d.sync += at.eq(at + 1)
                    m.next = "READ"

        with m.If(resending):
            m.d.comb += [
                out.valid.eq(1),
                out.p.eq(entry.packet),
                out.p.again.eq(1),
                out.p.ack_request.eq(1),
                timers.write.en.eq(out.ready & overdue),  # so that endless NACKs time out too
                timers.write.addr.eq(at),
                timers.write.data.retries.eq(timer.retries + 1),
            ]

    def _wanted(self, m: Module, visited: Any, moves: Value) -> Value:
        """Whether the oldest NACK names the ``visited`` packet. It is kept for one round."""
        m.submodules.nacks = nacks = Fifo(Mark, _NACKS)
        forward(m, self.nacked, nacks.i)
        visits = Signal(range(self.config.request_slots + 1))
        found = named(m, nacks.o.valid & (nacks.o.p.as_value() == visited.as_value()), "found")
        m.d.comb += nacks.o.ready.eq(moves & (found | visits[-1]) | (self._head == self._tail))
        m.d.sync += visits.eq(Mux(nacks.o.valid & ~nacks.o.ready, visits + moves, 0))
        return found


def _distance(entry: Any, row: Any) -> Value:
    """From its peer's oldest packet in flight. The top bit is set if it is acknowledged."""
    return (entry.packet.psn - row.oldest)[:PSN_BITS]
