"""The sender's state for each peer: what has been sent, and what is known to be placed."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, named, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.stream import Stream
from ..lib.table import Table, lookup_signature, share
from ..memory.port import Status
from .config import RdmaEngineConfig
from .records import Failure, Kind, Mark, Reply
from .wire import PSN_BITS, Syndrome

READERS = 4


def row_layout(config: RdmaEngineConfig) -> data.StructLayout:
    return data.StructLayout(
        {
            "oldest": PSN_BITS,  # the first packet that is not acknowledged
            "placed": config.window,  # bit n: the packet oldest + n has been placed
            "status": Status,  # OK, or why the connection has failed,
            "culprit": PSN_BITS,  # and at which packet
        }
    )


def row_lookup(config: RdmaEngineConfig) -> wiring.Signature:
    return lookup_signature(row_layout(config), config.peers)


def load_marks(m: Module, marks: Stream, table: Table, row: Any) -> None:
    """Stores ``row`` for the peer of each of ``marks``."""
    m.d.comb += [
        table.load.valid.eq(marks.valid),
        table.load.p.addr.eq(marks.p.peer),
        table.load.p.data.eq(row),
        marks.ready.eq(table.load.ready),
    ]


class Connections(wiring.Component):
    """Applies the replies on ``i``, and the ``failures``, to the rows that ``rows`` show.

    ``next_psn`` shows a peer's next number, which ``advance`` takes. Both of ``restart`` together
    open a connection anew. A failed connection changes no more until then.

    Latency: 2 cycles. Throughput: 1 reply or failure per cycle. Reset: every peer is at PSN 0.
    """

    COUNTERS: ClassVar = {
        "sacks_received": "SACKs that were applied",
        "nacks_received": "NACKs for a packet in flight",
        "stale_replies": "Replies that were overtaken, or name no packet in flight",
        "connections_failed": "Connections ended by a NAK, a failed read or the last time-out",
        "ecn_echoes": "SACKs that tell of a congestion mark",
    }

    i: Stream
    failures: Any
    restart: Any
    rows: Any
    next_psn: Any
    advance: Signal
    nacked: Stream
    ready: Signal
    counters: Any

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(Reply, always_ready=True)),
                "failures": In(stream.Signature(Failure)).array(2),
                "restart": In(stream.Signature(Mark)).array(2),
                "rows": In(row_lookup(config)).array(READERS),
                "next_psn": In(lookup_signature(PSN_BITS, config.peers)),
                "advance": In(1),
                "nacked": Out(stream.Signature(Mark, always_ready=True)),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.sent = sent = Table(PSN_BITS, config.peers, readers=2)
        m.submodules.acked = acked = Table(row_layout(config), config.peers, readers=READERS + 1)
        for port, lookup in zip(acked.read[1:], self.rows, strict=True):
            share(m, port, lookup)
        share(m, sent.read[1], self.next_psn)
        for marks, table in zip(self.restart, (sent, acked), strict=True):
            load_marks(m, marks, table, marks.p.psn)

        coming, status, is_coming = self._choose(m)
        reply, cause = view(Reply, reset_less=True), view(Status, reset_less=True)
        valid = Signal()
        m.d.sync += [valid.eq(is_coming & acked.ready), reply.eq(coming), cause.eq(status)]
        m.d.comb += [
            self.ready.eq(acked.ready),
            sent.read[0].addr.eq(coming.origin.peer),
            acked.read[0].addr.eq(coming.origin.peer),
            sent.write.en.eq(self.advance),
            sent.write.addr.eq(self.next_psn.addr),
            sent.write.data.eq(self.next_psn.data + 1),
        ]
        self._apply(m, valid, reply, cause, sent.read[0].data, acked)
        return m

    def _choose(self, m: Module) -> tuple[Any, Any, Signal]:
        """A reply, or else a failure in the form of a NAK; and the status that a NAK stands for."""
        reply, status, valid = view(Reply), view(Status), Signal()
        with m.If(self.i.valid):
            denied = self.i.p.code == Syndrome.ACCESS_ERROR
            m.d.comb += [valid.eq(1), reply.eq(self.i.p)]
            m.d.comb += status.eq(Mux(denied, Status.DENIED, Status.TARGET_ERROR))
        for failure in self.failures:
            with m.Elif(failure.valid):
                m.d.comb += [
                    valid.eq(1),
                    failure.ready.eq(1),
                    reply.kind.eq(Kind.NAK),
                    reply.origin.peer.eq(failure.p.mark.peer),
                    reply.origin.psn.eq(failure.p.mark.psn),
                    status.eq(failure.p.status),
                ]
        return reply, status, valid

    def _apply(
        self, m: Module, valid: Signal, reply: Any, cause: Any, next_psn: Any, table: Table
    ) -> None:
        events = event_flags(self.COUNTERS)
        count_events(m, self.counters, events)
        window, old, new = self.config.window, table.read[0].data, table.write.data
        in_flight = named(m, (next_psn - old.oldest)[:PSN_BITS], "in_flight")
        freed = named(m, (reply.cack + 1 - old.oldest)[:PSN_BITS], "freed")
        is_sack = reply.kind == Kind.SACK
        fits = Mux(
            is_sack, freed <= in_flight, (reply.origin.psn - old.oldest)[:PSN_BITS] < in_flight
        )
        m.d.comb += [
            table.write.addr.eq(reply.origin.peer),
            new.eq(old),
            self.nacked.p.peer.eq(reply.origin.peer),
            self.nacked.p.psn.eq(reply.origin.psn),
        ]
        with m.If(valid):
            with m.If(~fits | (old.status != Status.OK)):
                m.d.comb += events.stale_replies.eq(1)
            with m.Elif(is_sack):
                bits, offset = window.bit_length(), named(m, (reply.base - 1)[:16], "offset")
                news = Mux(at_most(offset, window - 1), reply.map << offset[: bits - 1], 0)
                m.d.comb += [
                    table.write.en.eq(1),
                    new.oldest.eq(reply.cack + 1),
                    new.placed.eq(old.placed >> freed[:bits] | news),
                    events.sacks_received.eq(1),
                    events.ecn_echoes.eq(reply.origin.congested),
                ]
            with m.Elif(reply.kind == Kind.NACK):
                m.d.comb += [self.nacked.valid.eq(1), events.nacks_received.eq(1)]
            with m.Else():
                m.d.comb += [
                    table.write.en.eq(1),
                    new.status.eq(cause),
                    new.culprit.eq(reply.origin.psn),
                    events.connections_failed.eq(1),
                ]
