"""Matches ACKs to the commands in flight, and ends every transaction exactly once."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.arbiter import RoundRobin
from ..lib.bits import index_bits, view
from ..lib.counters import count, counter_layout
from ..lib.fifo import Fifo
from ..lib.linked_queues import LinkedQueues
from ..lib.stream import Stream, fire, forward
from ..lib.table import Table, lookup_signature, share
from ..memory.port import Status, response_layout
from .config import SuetEndpointConfig
from .decoders import ResponseUnpacker
from .delivery import Delivery
from .records import (
    Connection,
    Numbering,
    Progress,
    Sent,
    Verdict,
    arrival_layout,
    peer_signature,
    restart_signature,
    rider_signature,
    sent_signature,
)
from .watchdog import ROUNDS
from .wire import PSN_BITS, PacketType, status_of


class Completer(wiring.Component):
    """Keeps a ledger of each peer's sent commands, and completes them in the order they were sent.

    It serves one event at a time, taking turns among an ACK or NACK on ``arrival`` (with its
    responses on ``i``), a ``rider``, a ``visit`` of the watchdog, a packet that the sender has
    ``withheld``, a ``restart`` and a request that was ``refused``. An event updates the peer's
    :class:`Progress`. Then it ends each command that this allows, of those that were in the ledger
    when it began, so no peer can keep the completer to itself. Their slots go to ``free``, and
    ``done`` names the peer of each finished packet.

    Nothing is retransmitted. A NACK, a missing ACK or a time-out fails the connection: its
    commands end as UNDELIVERABLE, and so do all later ones until it is restarted.

    Latency: 3 cycles from ``arrival`` to ``o``.
    Throughput: 1 beat of ``o`` per cycle, and 3 cycles more for each event.
    """

    COUNTERS: ClassVar = {
        "drop_ack_ids": "ACKs and NACKs whose connection ids are not those of their source",
        "drop_stale_ack": "NACKs, and ACKs with responses, for a packet that is not in flight",
        "failed_by_nack": "Connections that failed because the target missed a request",
        "failed_by_gap": "Connections that failed because an ACK was missing",
        "failed_by_timeout": "Connections that failed because nothing was heard in time",
        "failed_by_stop": "Connections that failed because requests were stopped for a time-out",
        "protocol_errors": "Commands whose response was missing or had the wrong length",
    }

    sent: Stream
    withheld: Stream
    arrival: Stream
    i: Stream
    rider: Stream
    refused: Stream
    restart: Stream
    visit: Stream
    o: Stream
    free: Stream
    done: Stream
    progress: Any
    connection: Any
    numbering: Any
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "sent": In(sent_signature(config)),
                "withheld": In(peer_signature(config)),
                "arrival": In(stream.Signature(arrival_layout(config))),
                "i": In(ResponseUnpacker.entry_signature(config)),
                "rider": In(rider_signature(config)),
                "refused": In(stream.Signature(Verdict)),
                "restart": In(restart_signature(config)),
                "visit": In(peer_signature(config)),
                "o": Out(stream.Signature(response_layout(config.width))),
                "free": Out(stream.Signature(index_bits(config.request_slots), always_ready=True)),
                "done": Out(stream.Signature(config.peer_bits)),
                "progress": In(lookup_signature(Progress, config.peers)),
                "connection": Out(lookup_signature(Connection, config.peers)),
                "numbering": Out(lookup_signature(Numbering, config.peers)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )
        # The event that is being served.
        self._peer = Signal(config.peer_bits, name="peer", reset_less=True)
        self._now = view(Progress, name="now", reset_less=True)
        self._awaits_responses = Signal(name="awaits_responses")  # they are for a packet in flight
        self._packets_before = Signal(11, name="packets_before", reset_less=True)  # that one
        self._unread = Signal(name="unread")  # `i` still has beats of this event's packet

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.table = table = Table(Progress, config.peers, readers=2)
        m.submodules.ledger = ledger = LinkedQueues(
            Sent, queues=config.peers, slots=config.request_slots
        )
        m.submodules.delivery = delivery = Delivery(config)
        m.submodules.withheld = withheld = Fifo(self.withheld.payload.shape(), 8)
        share(m, table.read[1], self.progress)
        forward(m, self.sent, ledger.push)
        forward(m, delivery.o, self.o)
        forward(m, self.withheld, withheld.i)

        events = [self.arrival, self.rider, self.visit, withheld.o, self.restart, self.refused]
        m.submodules.turns = turns = RoundRobin(len(events))
        serving = Signal(len(events), reset_less=True)
        ack, rider, visit, unsent, restart, _ = serving
        left = Signal.like(ledger.length, reset_less=True)  # commands that this event may end
        m.d.comb += [
            turns.requests.eq(Cat(event.valid for event in events)),
            # News of the old connection must not fail the new one.
            turns.requests[-2].eq(self.restart.valid & ~withheld.o.valid),
            ledger.open.payload.eq(self._peer),
            table.write.addr.eq(self._peer),
            table.write.data.eq(self._now),
        ]
        for lookup in (table.read[0], self.connection, self.numbering):
            m.d.comb += lookup.addr.eq(ledger.open.payload)
        with m.If(fire(self.i) & self.i.p.last & self.i.p.ends_packet):
            m.d.sync += self._unread.eq(0)

        with m.FSM():
            with m.State("CHOOSE"), m.If(table.ready & turns.requests.any()):
                m.d.comb += [turns.advance.eq(1), ledger.open.valid.eq(1)]
                for event, granted in zip(events, turns.grant, strict=True):
                    with m.If(granted):
                        m.d.comb += ledger.open.payload.eq(event.p.peer)
                        m.next = "REFUSE" if event is self.refused else "UPDATE"
                m.d.sync += [serving.eq(turns.grant), self._peer.eq(ledger.open.payload)]

            with m.State("REFUSE"):
                forward(m, self.refused, delivery.i)
                with m.If(fire(self.refused)):
                    m.next = "CHOOSE"

            with m.State("UPDATE"):
                old = table.read[0].data
                m.d.sync += [
                    self._now.eq(old),
                    self._awaits_responses.eq(0),
                    left.eq(ledger.length),
                ]
                with m.If(ack):
                    self._on_ack(m, old)
                with m.If(rider):
                    m.d.comb += self.rider.ready.eq(1)
                    self._cover(m, old, (self.rider.p.psn + 1 - old.oldest)[:16])
                with m.If(visit):
                    m.d.comb += self.visit.ready.eq(1)
                    self._on_visit(m, old, ledger.length != 0)
                with m.If(unsent):
                    m.d.comb += withheld.o.ready.eq(1)
                    self._fail(m, old.failed, self.counters.failed_by_stop)
                with m.If(restart):
                    m.d.sync += self._now.failed.eq(1)
                m.next = "COMPLETE"

            with m.State("COMPLETE"):
                now = self._now
                # A cumulative ACK cannot complete a read, whose data may be still to come.
                is_read = ledger.front.valid & ledger.front.p.entry.ticket.has_data
                allowed = now.failed | self._awaits_responses | (now.covered != 0) & ~is_read
                m.d.comb += table.write.en.eq(1)  # so the sender sees a failure at once
                with m.If(~allowed | (left == 0)):
                    m.d.comb += self.i.ready.eq(self._unread)
                    with m.If(~self._unread):
                        m.d.comb += self.restart.ready.eq(restart)
                        m.next = "CHOOSE"
                with m.Elif(ledger.front.valid & self.done.ready):
                    self._complete(m, ledger.front, delivery)
                    m.d.sync += left.eq(left - ledger.front.ready)
                with m.If(restart):
                    m.d.comb += [
                        table.write.data.oldest.eq(self.restart.p.psn),
                        table.write.data.covered.eq(0),
                        table.write.data.failed.eq(0),
                        table.write.data.age.eq(0),
                    ]
        return m

    def _in_flight(self, old: Any) -> Any:
        return (self.numbering.data.next_psn - old.oldest)[: len(old.covered)]

    def _cover(self, m: Module, old: Any, packets: Any) -> Any:
        """Takes a cumulative ACK of the oldest ``packets``. Returns how many are now covered."""
        covered = Signal.like(old.covered)
        is_news = (packets <= self._in_flight(old)) & (packets > old.covered)
        m.d.comb += covered.eq(Mux(is_news, packets, old.covered))
        m.d.sync += self._now.covered.eq(covered)
        return covered

    def _fail(self, m: Module, already: Any, counter: Any) -> None:
        m.d.sync += self._now.failed.eq(1)
        count(m, counter, ~already)

    def _on_ack(self, m: Module, old: Any) -> None:
        header, ids = self.arrival.p.header, self.connection.data
        has_responses, is_nack = self.arrival.p.has_chain, header.type == PacketType.NACK
        m.d.comb += self.arrival.ready.eq(1)
        m.d.sync += self._unread.eq(has_responses)

        cumulative = (header.psn - old.oldest)[:PSN_BITS]
        before = (cumulative + Mux(is_nack, 0, header.offset))[:PSN_BITS]  # the packet it answers
        in_flight = before < self._in_flight(old)
        with m.If((header.spdcid != ids.remote_id) | (header.dpdcid != ids.local_id)):
            count(m, self.counters.drop_ack_ids)
        with m.Elif(is_nack & in_flight):
            self._fail(m, old.failed, self.counters.failed_by_nack)
        with m.Elif(is_nack):
            count(m, self.counters.drop_stale_ack)
        with m.Else():
            covered = self._cover(m, old, (cumulative + 1)[:PSN_BITS])
            with m.If(~in_flight):
                count(m, self.counters.drop_stale_ack, has_responses)
            with m.Elif(before > covered):
                self._fail(m, old.failed, self.counters.failed_by_gap)
            with m.Elif(has_responses):
                m.d.sync += [self._awaits_responses.eq(1), self._packets_before.eq(before)]
            with m.Elif(before == covered):
                m.d.sync += self._now.covered.eq(covered + 1)

    def _on_visit(self, m: Module, old: Any, waits: Any) -> None:
        with m.If(waits & (old.age == ROUNDS)):
            self._fail(m, old.failed, self.counters.failed_by_timeout)
        with m.Elif(waits):
            m.d.sync += self._now.age.eq(old.age + 1)

    def _complete(self, m: Module, front: Stream, delivery: Delivery) -> None:
        """Ends the oldest command, if its outcome is known."""
        now, sent, response = self._now, front.p.entry, self.i.p.entry
        status = Signal(Status)
        known = Signal()
        matched = Signal()
        reported = status_of(m, response.code)
        last_error = Signal(Status, reset_less=True)

        with m.If(now.failed):
            m.d.comb += [known.eq(1), status.eq(Status.UNDELIVERABLE)]
        with m.Elif(self._awaits_responses & (self._packets_before == 0)):
            # One error can stand for the rest of the packet.
            with m.If(~self._unread):
                m.d.comb += [known.eq(1), status.eq(last_error)]
            # Skip what an earlier command left of its response.
            with m.Elif(self.i.p.index != sent.index):
                m.d.comb += self.i.ready.eq(1)
            with m.Else():
                m.d.comb += [known.eq(1), matched.eq(1), status.eq(reported)]
                fits = ~sent.ticket.has_data | (response.length == sent.ticket.size)
                with m.If((reported == Status.OK) & ~fits):
                    m.d.comb += status.eq(Status.PROTOCOL_ERROR)
            with m.If(self._unread):
                m.d.sync += last_error.eq(
                    Mux(reported == Status.OK, Status.PROTOCOL_ERROR, reported)
                )
        with m.Elif(~sent.ticket.has_data):
            m.d.comb += [known.eq(1), status.eq(Status.OK)]
        # These responses are for a later packet, so this read's have been lost.
        with m.Else():
            self._fail(m, now.failed, self.counters.failed_by_gap)

        with_data = matched & sent.ticket.has_data & (status == Status.OK)
        outcome = Mux(now.status == Status.OK, status, now.status)
        m.d.comb += [
            delivery.i.valid.eq(known & sent.final),
            delivery.i.p.peer.eq(self._peer),
            delivery.i.p.ticket.eq(sent.ticket),
            delivery.i.p.status.eq(outcome),
            delivery.data.eq(Mux(with_data, self.i.p.data, 0)),
            front.ready.eq(known & (delivery.i.ready | ~sent.final)),
            self.free.valid.eq(front.ready),
            self.free.payload.eq(front.p.slot),
            self.done.valid.eq(front.ready & sent.ends_packet),
            self.done.payload.eq(self._peer),
        ]
        with m.If(matched):
            m.d.comb += self.i.ready.eq(Mux(with_data, delivery.taken, front.ready))

        with m.If(front.ready):
            count(m, self.counters.protocol_errors, status == Status.PROTOCOL_ERROR)
            m.d.sync += [now.status.eq(Mux(sent.final, Status.OK, outcome)), now.age.eq(0)]
            with m.If(sent.ends_packet):
                m.d.sync += [
                    now.oldest.eq(now.oldest + 1),
                    now.covered.eq(now.covered - (now.covered != 0)),
                    self._packets_before.eq(self._packets_before - 1),
                    self._awaits_responses.eq(self._awaits_responses & self._packets_before.any()),
                ]
