"""Numbers the packer's packets, and gives them their transport headers."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits, less
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.stream import Stream, fire, forward, packets
from ..lib.table import Table, lookup_signature, share
from ..transport.rounds import peer_signature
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
    restart_signature,
    sent_signature,
)
from .wire import (
    MAX_WINDOW,
    NACK_CLOSING,
    NACK_OUT_OF_ORDER,
    NEAR_PSNS,
    PSNS,
    NextHeader,
    PacketType,
)


class Sender(wiring.Component):
    """Puts a transport header before each packet on ``i``, and sends it on ``o`` without its CRC.

    Each request command is reported on ``sent``, and each response's slot is returned on ``free``.
    A request packet for a failed connection, or any during ``gives_up``, is numbered and reported
    like any other but not sent: so all transactions end in one place, the completer. ``withheld``
    tells it, without waiting for ``ready``; the watchdog's next round makes up for lost news.

    A packet that goes again keeps its PSN, and is not reported. It is left out if it has completed
    in the meantime or, with delivery ACKs, arrived. Kept responses get their slots back elsewhere.

    Latency and throughput are those of the :class:`Composer`.
    """

    COUNTERS: ClassVar = {
        "requests_sent": "Request packets sent",
        "acks_ridden": "Request packets that carried a cumulative ACK",
        "acks_sent": "ACK packets sent, with or without responses, and packets of answers",
        "nacks_sent": "NACK packets sent",
        "clears_sent": "CLEAR packets sent",
        "retransmits": "Request packets sent again",
        "answers_resent": "Kept ACKs, or packets of answers, sent again",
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
                "withheld": Out(peer_signature(config.peers)),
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

        def for_packet(value: Any) -> Any:
            """``value`` as it was with the packet's first beat."""
            earlier = Signal(reset_less=True)
            with m.If(fire(self.i) & starts):
                m.d.sync += earlier.eq(value)
            return Mux(starts, value, earlier)

        progress = self.progress.data
        withhold = fails = for_packet(is_request & (progress.failed | self.gives_up))
        if self.config.retransmit:
            needed = progress.oldest + (progress.covered if self.config.acks_delivery else 0)
            withhold |= for_packet(
                is_request & place.again & NEAR_PSNS.precedes(place.number, needed)
            )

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
        m.d.comb += self.sent.valid.eq(finished & is_request & ~self._again)
        m.d.sync += [
            self.withheld.valid.eq(finished & place.last & fails),
            self.withheld.p.peer.eq(place.peer),
            self.free.valid.eq(finished & ~is_request & place.has_slot),
            self.free.payload.eq(place.slot),
        ]
        self._describe_sent(m)
        return m

    @property
    def _again(self) -> Any:
        return self.i.p.place.again if self.config.retransmit else Const(0)

    def _request_header(
        self, m: Module, header: Any, table: Table, begins: Any, withhold: Any
    ) -> None:
        """The offset field carries the reverse ACK if there is news of it, and else the CLEAR."""
        numbering, receipt = table.read[0].data, self.receipt.data
        executed = receipt.executed[:16]
        rides = receipt.owed & ~receipt.congested & (numbering.told != executed) & ~self._again
        psn = numbering.next_psn
        if self.config.retransmit:  # the latest PSN that ends in the packet's number
            number = self.i.p.place.number
            low, high = psn[: len(number)], psn[len(number) :]
            psn = Cat(number, Mux(less(low, number), high - 1, high))
        clear = self.progress.data.oldest + ~psn  # their difference, less 1
        with m.If(self.i.p.place.cls == REQUESTS):
            m.d.comb += [
                header.type.eq(PacketType.REQUEST),
                header.next_header.eq(NextHeader.COMMANDS),
                header.flags.request.ack_wanted.eq(self.i.p.place.drains),
                header.flags.request.has_ack.eq(rides),
                header.flags.request.retx.eq(self._again),
                header.offset.eq(clear),
                header.rev_cack.eq(executed - 1 - (receipt.lag if self.config.folds else 0)),
                header.psn.eq(psn),
            ]
        # Unless it rides, the news is either old, or not for a request to tell.
        tells = receipt.owed & ~receipt.congested & ~withhold
        m.d.comb += [
            table.write.en.eq(begins & ~self._again),
            table.write.addr.eq(self.i.p.place.peer),
            table.write.data.next_psn.eq(PSNS.after(numbering.next_psn)),
            table.write.data.told.eq(Mux(tells, executed, numbering.told)),
            self._events.requests_sent.eq(begins & ~withhold),
            self._events.retransmits.eq(begins & ~withhold & self._again),
            self._events.acks_ridden.eq(begins & ~withhold & rides),
        ]

    def _answer_header(self, m: Module, header: Any, begins: Any) -> None:
        response = self.i.p.control.response
        is_nack = response.answer == Answer.NACK
        has_responses = response.answer == Answer.RESPONSES
        is_kept = has_responses | self.i.p.place.has_slot & self.config.retransmit
        is_clear = response.clears & self.config.retransmit
        code = Mux(response.closes, NACK_CLOSING, NACK_OUT_OF_ORDER)
        m.d.comb += [
            self._events.nacks_sent.eq(begins & is_nack),
            self._events.clears_sent.eq(begins & is_clear),
            self._events.acks_sent.eq(begins & ~is_nack & ~is_clear),
            self._events.answers_resent.eq(begins & self._again),
        ]
        with m.If(self.i.p.place.cls != REQUESTS):
            m.d.comb += [
                header.type.eq(Mux(is_nack, PacketType.NACK, PacketType.ACK)),
                header.next_header.eq(Mux(has_responses, NextHeader.RESPONSES, 0)),
                header.flags.ack.please_clear.eq(is_kept),
                header.flags.ack.congested.eq(response.congested),
                header.flags.ack.retx.eq(response.retx),
                header.offset.eq(Mux(is_nack, code << 8, response.lag)),
                header.psn.eq(Mux(is_nack, response.psn, lagging_psn(response))),
                header.expected.eq(lagging_psn(response)),
            ]
            with m.If(is_clear):
                m.d.comb += [header.type.eq(PacketType.CLEAR), header.offset.eq(0)]
            with m.If(has_responses & self.config.acks_delivery):
                m.d.comb += [
                    header.type.eq(PacketType.REQUEST),
                    header.next_header.eq(NextHeader.COMMANDS),
                    header.flags.eq(0),
                    header.flags.request.retx.eq(self._again),
                    header.offset.eq(-MAX_WINDOW - 1),  # it clears nothing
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
