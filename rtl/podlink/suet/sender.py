"""Numbers the packer's packets, and gives them their transport headers."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.stream import Stream, fire, forward, packets
from ..lib.table import Table, lookup_signature, share
from .composer import Composer
from .config import REQUESTS, SuetEndpointConfig
from .connections import load_on_restart
from .headers import route_layout
from .records import (
    Answer,
    Connection,
    Numbering,
    Progress,
    Receipt,
    lagging_psn,
    packer_config,
    peer_signature,
    restart_signature,
    sent_signature,
)
from .wire import NACK_OUT_OF_ORDER, NextHeader, PacketType


class Sender(wiring.Component):
    """Puts a transport header before each packet on ``i``, and sends it on ``o`` without its CRC.

    Each request command is reported on ``sent``, and each response's slot is returned on ``free``.
    A request packet for a failed connection, or any during ``gives_up``, is numbered and reported
    like any other but not sent: so all transactions end in one place, the completer. ``withheld``
    tells it, without waiting for ``ready``; the watchdog's next round makes up for lost news.

    Latency and throughput are those of the :class:`Composer`.
    """

    COUNTERS: ClassVar = {
        "requests_sent": "Request packets sent",
        "acks_ridden": "Request packets that carried a cumulative ACK",
        "acks_sent": "ACK packets sent, with or without responses",
        "nacks_sent": "NACK packets sent",
    }

    i: Stream
    data: Signal
    next_peer: Signal
    o: Stream
    sent: Stream
    withheld: Stream
    gives_up: Signal
    free: Stream
    connection: Any
    progress: Any
    receipt: Any
    numbering: Any
    restart: Stream
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "i": In(stream.Signature(packer_config(config).beat)),
                "data": In(config.width),
                "next_peer": In(config.peer_bits),
                "o": Out(packets(config.width, sideband=route_layout(config))),
                "sent": Out(sent_signature(config)),
                "withheld": Out(peer_signature(config)),
                "gives_up": In(1),
                "free": Out(stream.Signature(index_bits(config.response_slots), always_ready=True)),
                "connection": Out(lookup_signature(Connection, config.peers)),
                "progress": Out(lookup_signature(Progress, config.peers)),
                "receipt": Out(lookup_signature(Receipt, config.peers)),
                "numbering": In(lookup_signature(Numbering, config.peers)).array(2),
                "restart": In(restart_signature(config)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        m.submodules.table = table = Table(Numbering, self.config.peers, readers=3)
        m.submodules.composer = composer = Composer(self.config)
        for read, lookup in zip(table.read[1:], self.numbering, strict=True):
            share(m, read, lookup)
        load_on_restart(
            m, self.restart, table, next_psn=self.restart.p.psn, told=self.restart.p.psn
        )
        for lookup in (table.read[0], self.connection, self.progress, self.receipt):
            m.d.comb += lookup.addr.eq(self.next_peer)

        beat, place = self.i.payload, self.i.p.place
        starts = place.first & beat.head
        is_request = place.cls == REQUESTS

        withholding = Signal(reset_less=True)
        withhold = Mux(
            starts, is_request & (self.progress.data.failed | self.gives_up), withholding
        )
        with m.If(fire(self.i)):
            m.d.sync += withholding.eq(withhold)

        part, ids = composer.i.payload, self.connection.data
        m.d.comb += [
            composer.i.valid.eq(self.i.valid & ~withhold),
            self.i.ready.eq(composer.i.ready),
            composer.data.eq(self.data),
            part.beat.eq(beat),
            part.flow_label.eq(ids.flow_label),
            part.header.spdcid.eq(ids.local_id),
            part.header.dpdcid.eq(ids.remote_id),
        ]
        forward(m, composer.o, self.o)
        begins = fire(self.i) & starts
        self._request_header(m, part.header, table, begins & is_request, withhold)
        self._answer_header(m, part.header, begins & ~is_request)

        finished = fire(self.i) & beat.tail
        m.d.comb += self.sent.valid.eq(finished & is_request)
        m.d.sync += [
            self.withheld.valid.eq(self.sent.valid & place.last & withhold),
            self.withheld.p.peer.eq(place.peer),
            self.free.valid.eq(finished & ~is_request & place.has_slot),
            self.free.payload.eq(place.slot),
        ]
        self._describe_sent(m)
        return m

    def _request_header(
        self, m: Module, header: Any, table: Table, begins: Any, withhold: Any
    ) -> None:
        """The offset field carries the reverse ACK if there is news of it, and else the CLEAR."""
        numbering, receipt = table.read[0].data, self.receipt.data
        executed = receipt.executed[:16]
        rides = receipt.owed & ~receipt.congested & (numbering.told != executed)
        clear = self.progress.data.oldest + ~numbering.next_psn  # their difference, less 1
        with m.If(self.i.p.place.cls == REQUESTS):
            m.d.comb += [
                header.type.eq(PacketType.REQUEST),
                header.next_header.eq(NextHeader.COMMANDS),
                header.flags.request.ack_wanted.eq(self.i.p.place.drains),
                header.flags.request.has_ack.eq(rides),
                header.offset.eq(clear),
                header.rev_cack.eq(executed - 1 - (receipt.lag if self.config.folds else 0)),
                header.psn.eq(numbering.next_psn),
            ]
        # Unless it rides, the news is either old, or not for a request to tell.
        tells = receipt.owed & ~receipt.congested & ~withhold
        m.d.comb += [
            table.write.en.eq(begins),
            table.write.addr.eq(self.i.p.place.peer),
            table.write.data.next_psn.eq(numbering.next_psn + 1),
            table.write.data.told.eq(Mux(tells, executed, numbering.told)),
        ]
        m.d.comb += self._events.requests_sent.eq(begins & ~withhold)
        m.d.comb += self._events.acks_ridden.eq(begins & ~withhold & rides)

    def _answer_header(self, m: Module, header: Any, begins: Any) -> None:
        response = self.i.p.control.response
        is_nack = response.answer == Answer.NACK
        has_responses = response.answer == Answer.RESPONSES
        m.d.comb += self._events.nacks_sent.eq(begins & is_nack)
        m.d.comb += self._events.acks_sent.eq(begins & ~is_nack)
        with m.If(self.i.p.place.cls != REQUESTS):
            m.d.comb += [
                header.type.eq(Mux(is_nack, PacketType.NACK, PacketType.ACK)),
                header.next_header.eq(Mux(has_responses, NextHeader.RESPONSES, 0)),
                header.flags.ack.please_clear.eq(has_responses),
                header.flags.ack.congested.eq(response.congested),
                header.flags.ack.retx.eq(response.retx),
                header.offset.eq(Mux(is_nack, NACK_OUT_OF_ORDER << 8, response.lag)),
                header.psn.eq(Mux(is_nack, response.psn, lagging_psn(response))),
                header.expected.eq(lagging_psn(response)),
            ]

    def _describe_sent(self, m: Module) -> None:
        place, control = self.i.p.place, self.i.p.control.request
        index = Signal.like(self.sent.p.entry.index)
        with m.If(self.sent.valid):
            m.d.sync += index.eq(Mux(place.last, 0, index + 1))
        m.d.comb += [
            self.sent.p.queue.eq(place.peer),
            self.sent.p.slot.eq(place.slot),
            self.sent.p.entry.ticket.eq(control.ticket),
            self.sent.p.entry.final.eq(control.final),
            self.sent.p.entry.index.eq(index),
            self.sent.p.entry.ends_packet.eq(place.last),
        ]
