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
from ..transport.rounds import ROUNDS, peer_signature
from .ack_reader import AckReader
from .config import SuetEndpointConfig
from .decoders import ResponseUnpacker
from .delivery import Delivery
from .judge import Judge
from .records import (
    Connection,
    Ending,
    Numbering,
    Progress,
    Sent,
    Verdict,
    arrival_layout,
    restart_signature,
    rider_signature,
    sent_signature,
)
from .recovery import report_signature
from .wire import PSNS


class Completer(wiring.Component):
    """Keeps a ledger of each peer's sent commands, and completes them in the order they were sent.

    It serves one event at a time, taking turns among an ACK or NACK on ``arrival`` (with its
    responses on ``i``), a ``rider``, a ``visit`` of the watchdog, a packet that the sender has
    ``withheld``, a ``restart`` and a request that was ``refused``. An event updates the peer's
    :class:`Progress`. Then it ends each command that this allows, of those that were in the ledger
    when it began, so no peer can keep the completer to itself. Their slots go to ``free``, and
    ``done`` names the peer of each finished packet.

    Without retransmission a NACK, a missing ACK or a time-out fails the connection. With it, they
    are for whoever reads ``report``, and it fails when it has ``expired`` or the target closes it.
    Then its commands end as UNDELIVERABLE, and so do all later ones until it is restarted.

    Latency: 4 cycles from ``arrival`` to ``fetch``, whose answer is ``o``.
    Throughput: 1 command in 2 cycles, and 4 cycles more for each event.
    """

    COUNTERS: ClassVar = {
        "drop_ack_ids": "ACKs and NACKs whose connection ids are not those of their source",
        "drop_stale_ack": "NACKs, and ACKs with responses, for a packet that is not in flight",
        "drop_early_ack": "ACKs that came after a gap in those that the target keeps",
        "ecn_echoes": "ACKs and NACKs that echoed an ECN mark",
        "failed_by_nack": "Connections that failed because the target missed or refused a request",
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
    expired: Stream
    fetch: Stream
    fetched: Stream
    o: Stream
    free: Stream
    done: Stream
    report: Any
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
                **dict.fromkeys(("withheld", "visit", "expired"), In(peer_signature(config.peers))),
                "arrival": In(stream.Signature(arrival_layout(config))),
                "i": In(ResponseUnpacker.entry_signature()),
                "rider": In(rider_signature(config)),
                "refused": In(stream.Signature(Verdict)),
                "restart": In(restart_signature(config)),
                "fetch": Out(fetch_signature(config.width, Ending)),
                "fetched": In(fetched_signature(config.width, Ending)),
                "o": Out(stream.Signature(response_layout(config.width))),
                "free": Out(stream.Signature(index_bits(config.request_slots), always_ready=True)),
                "done": Out(stream.Signature(config.peer_bits)),
                "report": Out(report_signature(config)),
                "progress": In(lookup_signature(Progress, config.peers)),
                "connection": Out(lookup_signature(Connection, config.peers)),
                "numbering": Out(lookup_signature(Numbering, config.peers)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )
        # The event that is being served.
        self._peer = Signal(config.peer_bits, name="peer", reset_less=True)
        self._now = view(Progress, name="now", reset_less=True)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        config, now, report = self.config, self._now, self.report
        m.submodules.table = table = Table(Progress, config.peers, readers=2)
        m.submodules.ledger = ledger = LinkedQueues(
            Sent, queues=config.peers, slots=config.request_slots
        )
        m.submodules.reader = reader = AckReader(config)
        m.submodules.judge = judge = Judge()
        m.submodules.delivery = delivery = Delivery(config)
        m.submodules.withheld = withheld = Fifo(self.withheld.payload.shape(), 8, lut=True)
        share(m, table.read[1], self.progress)
        forward(m, self.sent, ledger.push)
        forward(m, self.i, judge.i)
        forward(m, delivery.fetch, self.fetch)
        forward(m, self.fetched, delivery.fetched)
        forward(m, delivery.o, self.o)
        forward(m, self.withheld, withheld.i)

        timers = [self.visit, self.expired] if config.retransmit else [self.visit]
        events = [self.arrival, self.rider, *timers, withheld.o, self.restart, self.refused]
        m.submodules.turns = turns = RoundRobin(len(events))
        serving = Signal(len(events), reset_less=True)
        ack, rider, *timed, unsent, restart, refusal = serving
        left = Signal.like(ledger.length, reset_less=True)  # commands that this event may end
        has_left, is_covered = Signal(), Signal()  # the latter, of the oldest packet

        # The ledger's RAM is slow, so its oldest entry is judged from a copy.
        sent, status = view(Sent, reset_less=True), Signal(Status, reset_less=True)
        copied, ended = Signal(), Signal()
        m.d.sync += [
            sent.eq(ledger.front.p.entry),
            copied.eq(stalled(ledger.front)),
            ended.eq(fire(ledger.front)),
            status.eq(judge.status),
            self.free.payload.eq(ledger.front.p.slot),
        ]
        lookups = table.read[0], self.connection, self.numbering
        m.d.comb += [
            turns.requests.eq(Cat(event.valid for event in events)),
            # News of the old connection must not fail the new one.
            turns.requests[-2].eq(self.restart.valid & ~withheld.o.valid & ~self.expired.valid),
            ledger.open.payload.eq(self._peer),
            *(lookup.addr.eq(ledger.open.payload) for lookup in lookups),
            self.free.valid.eq(ended),
            self.done.payload.eq(self._peer),
            report.moves.eq(ended & sent.ends_packet),
            report.has_packet.eq(ack),
            reader.rode.eq(rider),
            judge.sent.eq(sent),
        ]
        self._brief(m, reader, judge, table.read[0].data)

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
                with m.Elif(report.ready):
                    m.next = "UPDATE"

            with m.State("REFUSE"):
                m.d.comb += [delivery.i.valid.eq(1), self.refused.ready.eq(delivery.i.ready)]
                with m.If(delivery.i.ready):
                    m.next = "CHOOSE"

            with m.State("UPDATE"):
                covers = (ack | rider) & reader.meaning.covers
                m.d.sync += [is_covered.eq((now.covered != 0) | covers), has_left.eq(left != 0)]
                m.d.comb += report.begins.eq(1)
                m.d.comb += [each.ready.eq(serving[n]) for n, each in enumerate(events[:-2])]
                with m.If(ack | rider):
                    m.d.sync += now.covered.eq(reader.meaning.covered)
                with m.If(ack):
                    self._on_ack(m, reader.meaning)
                with m.If(timed[-1] & (left != 0)):
                    self._on_timer(m)
                with m.If(unsent):
                    self._fail(m, self._events.failed_by_stop)
                with m.If(restart):
                    m.d.sync += now.failed.eq(1)
                m.next = "COMPLETE"

            with m.State("COMPLETE"):
                m.d.comb += table.write.en.eq(1)  # so the sender sees a failure at once
                # A cumulative ACK cannot complete a read, whose data may be still to come.
                is_read = copied & sent.ticket.has_data
                has_run = 0 if config.acks_delivery else is_covered & ~is_read
                with m.If(ended):
                    m.d.sync += [left.eq(left - 1), has_left.eq(left != 1)]
                    self._account(m, sent, status, is_covered)
                with m.Elif(~(now.failed | judge.awaits | has_run) | ~has_left):
                    m.d.comb += judge.drain.eq(1)
                    with m.If(~judge.unread):
                        m.d.comb += [self.restart.ready.eq(restart), report.ends.eq(1)]
                        m.next = "CHOOSE"
                with m.Elif(copied & ledger.front.valid & self.done.ready & delivery.i.ready):
                    m.d.comb += [
                        judge.asked.eq(1),
                        ledger.front.ready.eq(judge.known),
                        delivery.i.valid.eq(judge.known & sent.final),
                    ]
                    with m.If(judge.lost):
                        self._fail(m, self._events.failed_by_gap)

        self._write_back(m, table.write, restart)
        verdict = delivery.i.payload
        m.d.comb += [
            verdict.peer.eq(self._peer),
            verdict.ticket.eq(sent.ticket),
            verdict.status.eq(Mux(now.status == Status.OK, judge.status, now.status)),
            delivery.word.eq(self.i.p.word),
        ]
        with m.If(refusal):
            m.d.comb += verdict.eq(self.refused.payload)
        return m

    def _brief(self, m: Module, reader: AckReader, judge: Judge, progress: Any) -> None:
        """Tells the reader, the judge and ``report`` of the event."""
        report = self.report
        m.d.comb += [
            reader.arrival.eq(self.arrival.payload),
            reader.rider.eq(self.rider.p.psn),
            reader.progress.eq(progress),
            reader.next_psn.eq(self.numbering.data.next_psn),
            reader.connection.eq(self.connection.data),
            report.peer.eq(self._peer),
            report.oldest.eq(self._now.oldest),
            report.header.eq(self.arrival.p.header),
            report.meaning.eq(reader.meaning),
            judge.begins.eq(report.begins),
            judge.has_packet.eq(report.has_packet),
            judge.has_chain.eq(self.arrival.p.has_chain),
            judge.meaning.eq(reader.meaning),
            judge.moves.eq(report.moves),
            judge.failed.eq(self._now.failed),
        ]

    def _write_back(self, m: Module, write: Any, restart: Any) -> None:
        m.d.comb += [write.addr.eq(self._peer), write.data.eq(self._now)]
        with m.If(restart):
            m.d.comb += write.data.oldest.eq(self.restart.p.psn)
            m.d.comb += [write.data[name].eq(0) for name in ("covered", "failed", "age")]

    def _fail(self, m: Module, cause: Any) -> None:
        m.d.sync += self._now.failed.eq(1)
        m.d.comb += cause.eq(~self._now.failed)

    def _on_ack(self, m: Module, meaning: Any) -> None:
        m.d.comb += [
            self._events.drop_ack_ids.eq(meaning.wrong_ids),
            self._events.drop_stale_ack.eq(meaning.stale),
            self._events.ecn_echoes.eq(meaning.congested),
        ]
        with m.If(meaning.closes if self.config.retransmit else meaning.nacks):
            self._fail(m, self._events.failed_by_nack)
        with m.If(meaning.shows_gap):
            if self.config.retransmit:
                m.d.comb += self._events.drop_early_ack.eq(1)
            else:
                self._fail(m, self._events.failed_by_gap)

    def _on_timer(self, m: Module) -> None:
        """Commands are in flight, and their retries have run out, or else a round has passed."""
        with m.If(self.config.retransmit | (self._now.age == ROUNDS)):
            self._fail(m, self._events.failed_by_timeout)
        with m.Else():
            m.d.sync += self._now.age.eq(self._now.age + 1)

    def _account(self, m: Module, sent: Any, status: Any, is_covered: Signal) -> None:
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
                now.oldest.eq(PSNS.after(now.oldest)),
                now.covered.eq(now.covered - (now.covered != 0)),
                is_covered.eq(now.covered[1:].any()),
            ]
