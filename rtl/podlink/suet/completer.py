"""Matches ACKs to the commands in flight, and ends every transaction exactly once."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.arbiter import RoundRobin
from ..lib.bits import index_bits, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.fifo import Fifo
from ..lib.linked_queues import LinkedQueues
from ..lib.stream import Stream, fire, forward, stalled
from ..lib.table import Table, lookup_signature, share
from ..memory.port import Status, response_layout
from ..transport.packet_store import fetch_signature, fetched_signature
from .ack_reader import AckReader
from .config import SuetEndpointConfig
from .decoders import ResponseUnpacker
from .delivery import Delivery
from .records import (
    Connection,
    Ending,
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

    Latency: 4 cycles from ``arrival`` to ``fetch``, whose answer is ``o``.
    Throughput: 1 command in 2 cycles, and 4 cycles more for each event.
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
    fetch: Stream
    fetched: Stream
    o: Stream
    free: Stream
    done: Stream
    progress: Any
    connection: Any
    numbering: Any
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "sent": In(sent_signature(config)),
                "withheld": In(peer_signature(config)),
                "arrival": In(stream.Signature(arrival_layout(config))),
                "i": In(ResponseUnpacker.entry_signature()),
                "rider": In(rider_signature(config)),
                "refused": In(stream.Signature(Verdict)),
                "restart": In(restart_signature(config)),
                "visit": In(peer_signature(config)),
                "fetch": Out(fetch_signature(config.width, Ending)),
                "fetched": In(fetched_signature(config.width, Ending)),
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
        self._at_answer = Signal(name="at_answer")  # that packet is the oldest
        self._is_covered = Signal(name="is_covered")  # the oldest packet, by a cumulative ACK
        self._unread = Signal(name="unread")  # `i` still has entries of this event's packet

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        config = self.config
        m.submodules.table = table = Table(Progress, config.peers, readers=2)
        m.submodules.ledger = ledger = LinkedQueues(
            Sent, queues=config.peers, slots=config.request_slots
        )
        m.submodules.delivery = delivery = Delivery(config)
        m.submodules.withheld = withheld = Fifo(self.withheld.payload.shape(), 8, lut=True)
        share(m, table.read[1], self.progress)
        forward(m, self.sent, ledger.push)
        forward(m, delivery.fetch, self.fetch)
        forward(m, self.fetched, delivery.fetched)
        forward(m, delivery.o, self.o)
        forward(m, self.withheld, withheld.i)

        events = [self.arrival, self.rider, self.visit, withheld.o, self.restart, self.refused]
        m.submodules.turns = turns = RoundRobin(len(events))
        serving = Signal(len(events), reset_less=True)
        ack, rider, visit, unsent, restart, refusal = serving
        left = Signal.like(ledger.length, reset_less=True)  # commands that this event may end
        has_left = Signal()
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
        with m.If(fire(self.i) & self.i.p.ends_packet):
            m.d.sync += self._unread.eq(0)

        m.submodules.reader = reader = AckReader(config)
        m.d.comb += [
            reader.arrival.eq(self.arrival.payload),
            reader.rider.eq(self.rider.p.psn),
            reader.rode.eq(rider),
            reader.progress.eq(table.read[0].data),
            reader.next_psn.eq(self.numbering.data.next_psn),
            reader.connection.eq(self.connection.data),
        ]

        # The ledger's RAM is slow, so its oldest entry is judged from a copy.
        sent = view(Sent, reset_less=True)
        copied = Signal()
        m.d.sync += [sent.eq(ledger.front.p.entry), copied.eq(stalled(ledger.front))]
        ended = Signal()  # a command, in the previous cycle
        m.d.sync += [ended.eq(fire(ledger.front)), self.free.payload.eq(ledger.front.p.slot)]
        m.d.comb += [self.free.valid.eq(ended), self.done.payload.eq(self._peer)]
        status = Signal(Status, reset_less=True)  # that command's
        now = self._now

        with m.FSM():
            with m.State("CHOOSE"):
                m.d.comb += [turns.advance.eq(table.ready), ledger.open.valid.eq(1)]
                m.d.sync += [serving.eq(turns.grant), self._peer.eq(ledger.open.payload)]
                for event, granted in zip(events[:-1], turns.grant, strict=False):
                    with m.If(granted):
                        m.d.comb += ledger.open.payload.eq(event.p.peer)
                with m.If(table.ready & turns.requests.any()):
                    m.next = "MEASURE"

            with m.State("MEASURE"):
                m.d.sync += [now.eq(table.read[0].data), left.eq(ledger.length)]
                with m.If(refusal):
                    m.next = "REFUSE"
                with m.Else():
                    m.next = "UPDATE"

            with m.State("REFUSE"):
                m.d.comb += [delivery.i.valid.eq(1), self.refused.ready.eq(delivery.i.ready)]
                with m.If(delivery.i.ready):
                    m.next = "CHOOSE"

            with m.State("UPDATE"):
                m.d.sync += [
                    self._awaits_responses.eq(0),
                    self._at_answer.eq(0),
                    self._is_covered.eq((now.covered != 0) | (ack | rider) & reader.meaning.covers),
                    has_left.eq(left != 0),
                ]
                with m.If(ack):
                    self._on_ack(m, reader.meaning)
                with m.If(rider):
                    m.d.comb += self.rider.ready.eq(1)
                    m.d.sync += now.covered.eq(reader.meaning.covered)
                with m.If(visit):
                    m.d.comb += self.visit.ready.eq(1)
                    self._on_visit(m, left != 0)
                with m.If(unsent):
                    m.d.comb += withheld.o.ready.eq(1)
                    self._fail(m, self._events.failed_by_stop)
                with m.If(restart):
                    m.d.sync += now.failed.eq(1)
                m.next = "COMPLETE"

            with m.State("COMPLETE"):
                m.d.comb += table.write.en.eq(1)  # so the sender sees a failure at once
                # A cumulative ACK cannot complete a read, whose data may be still to come.
                is_read = copied & sent.ticket.has_data
                allowed = now.failed | self._awaits_responses | self._is_covered & ~is_read
                with m.If(ended):
                    m.d.sync += [left.eq(left - 1), has_left.eq(left != 1)]
                    self._account(m, sent, status)
                with m.Elif(~allowed | ~has_left):
                    m.d.comb += self.i.ready.eq(self._unread)
                    with m.If(~self._unread):
                        m.d.comb += self.restart.ready.eq(restart)
                        m.next = "CHOOSE"
                with m.Elif(copied & ledger.front.valid & self.done.ready & delivery.i.ready):
                    m.d.comb += ledger.front.ready.eq(self._judge(m, sent))
                    m.d.comb += delivery.i.valid.eq(ledger.front.ready & sent.final)

        with m.If(restart):
            m.d.comb += [
                table.write.data.oldest.eq(self.restart.p.psn),
                table.write.data.covered.eq(0),
                table.write.data.failed.eq(0),
                table.write.data.age.eq(0),
            ]
        own = self._status(m, sent)
        m.d.sync += status.eq(own)
        verdict = delivery.i.payload
        m.d.comb += [
            verdict.peer.eq(self._peer),
            verdict.ticket.eq(sent.ticket),
            verdict.status.eq(Mux(now.status == Status.OK, own, now.status)),
            delivery.word.eq(self.i.p.word),
        ]
        with m.If(refusal):
            m.d.comb += verdict.eq(self.refused.payload)
        return m

    def _fail(self, m: Module, cause: Any) -> None:
        m.d.sync += self._now.failed.eq(1)
        m.d.comb += cause.eq(~self._now.failed)

    def _on_ack(self, m: Module, meaning: Any) -> None:
        m.d.comb += [
            self.arrival.ready.eq(1),
            self._events.drop_ack_ids.eq(meaning.wrong_ids),
            self._events.drop_stale_ack.eq(meaning.stale),
        ]
        m.d.sync += [
            self._now.covered.eq(meaning.covered),
            self._awaits_responses.eq(meaning.answers),
            self._packets_before.eq(meaning.packets_before),
            self._at_answer.eq(meaning.answers & (meaning.packets_before == 0)),
            self._unread.eq(self.arrival.p.has_chain),
        ]
        with m.If(meaning.nacks):
            self._fail(m, self._events.failed_by_nack)
        with m.If(meaning.shows_gap):
            self._fail(m, self._events.failed_by_gap)

    def _on_visit(self, m: Module, waits: Any) -> None:
        with m.If(waits & (self._now.age == ROUNDS)):
            self._fail(m, self._events.failed_by_timeout)
        with m.Elif(waits):
            m.d.sync += self._now.age.eq(self._now.age + 1)

    def _judge(self, m: Module, sent: Any) -> Signal:
        """Whether the oldest command's outcome is known. Takes its response."""
        known = Signal()
        with m.If(self._now.failed):
            m.d.comb += known.eq(1)
        with m.Elif(self._at_answer):
            # Skip the responses of commands that a cumulative ACK has completed.
            m.d.comb += [
                self.i.ready.eq(self._unread),
                known.eq(~self._unread | self.i.valid & (self.i.p.index == sent.index)),
            ]
        with m.Elif(~sent.ticket.has_data):
            m.d.comb += known.eq(1)
        # These responses are for a later packet, so this read's have been lost.
        with m.Else():
            self._fail(m, self._events.failed_by_gap)
        return known

    def _status(self, m: Module, sent: Any) -> Any:
        """The oldest command's status, once its outcome is known."""
        response = self.i.p.entry
        status = Signal(Status)
        last_error = Signal(Status, reset_less=True)
        is_ok = response.status == Status.OK
        with m.If(fire(self.i)):
            m.d.sync += last_error.eq(Mux(is_ok, Status.PROTOCOL_ERROR, response.status))

        with m.If(self._now.failed):
            m.d.comb += status.eq(Status.UNDELIVERABLE)
        with m.Elif(~self._at_answer):
            m.d.comb += status.eq(Status.OK)
        # One error can stand for the rest of the packet.
        with m.Elif(~self._unread):
            m.d.comb += status.eq(last_error)
        with m.Elif(is_ok & sent.ticket.has_data & (response.length != sent.ticket.size)):
            m.d.comb += status.eq(Status.PROTOCOL_ERROR)
        with m.Else():
            m.d.comb += status.eq(response.status)
        return status

    def _account(self, m: Module, sent: Any, status: Any) -> None:
        """Moves the connection on past a command that has ended."""
        now = self._now
        m.d.comb += self._events.protocol_errors.eq(status == Status.PROTOCOL_ERROR)
        m.d.sync += now.age.eq(0)
        with m.If(sent.final):
            m.d.sync += now.status.eq(Status.OK)
        with m.Elif(now.status == Status.OK):
            m.d.sync += now.status.eq(status)
        with m.If(sent.ends_packet):
            m.d.comb += self.done.valid.eq(1)
            m.d.sync += [
                now.oldest.eq(now.oldest + 1),
                now.covered.eq(now.covered - (now.covered != 0)),
                self._packets_before.eq(self._packets_before - 1),
                self._awaits_responses.eq(self._awaits_responses & ~self._at_answer),
                self._at_answer.eq(self._awaits_responses & (self._packets_before == 1)),
                self._is_covered.eq(now.covered[1:].any()),
            ]
