"""Numbers the packer's packets and lays them out as bytes."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits, reverse_bytes, view
from ..lib.counters import count, counter_layout
from ..lib.merger import Merger
from ..lib.stream import Stream, fire, forward, register
from ..lib.table import Table, lookup_signature, share
from .config import REQUESTS, SuetEndpointConfig
from .connections import load_on_restart
from .encoder import COMMAND_WORDS, Encoder
from .records import (
    Answer,
    Connection,
    Numbering,
    Progress,
    Receipt,
    packer_config,
    peer_signature,
    restart_signature,
    route_layout,
    sent_signature,
)
from .wire import (
    HEADER_BYTES,
    NACK_BYTES,
    NACK_OUT_OF_ORDER,
    PSN_BITS,
    NextHeader,
    PacketType,
    TransportHeader,
)


class Sender(wiring.Component):
    """Puts a transport header before each packet on ``i``, and sends it on ``o`` without its CRC.

    Each request command is reported on ``sent``, and each response's slot is returned on ``free``.
    A request packet for a failed connection, or any during ``gives_up``, is numbered and reported
    like any other but not sent: so all transactions end in one place, the completer. ``withheld``
    tells it, without waiting for ``ready``; the watchdog's next round makes up for lost news.

    No packet starts during ``pause``; ``idle`` is high between packets.

    Latency: 2 cycles. Throughput: 1 beat per cycle. ``o.ready`` reaches ``i.ready``.
    """

    COUNTERS: ClassVar = {
        "requests_sent": "Request packets sent",
        "acks_ridden": "Request packets that carried a cumulative ACK",
        "acks_sent": "ACK packets sent, with or without responses",
        "nacks_sent": "NACK packets sent",
    }

    i: Stream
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
    pause: Signal
    idle: Signal
    restart: Stream
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        self.merger = Merger(
            config.width, route_layout(config), head_words=HEADER_BYTES // 4 + COMMAND_WORDS
        )
        super().__init__(
            {
                "i": In(stream.Signature(packer_config(config).beat)),
                "next_peer": In(config.peer_bits),
                "o": self.merger.signature.members["o"],
                "sent": Out(sent_signature(config)),
                "withheld": Out(peer_signature(config)),
                "gives_up": In(1),
                "free": Out(stream.Signature(index_bits(config.response_slots), always_ready=True)),
                "connection": Out(lookup_signature(Connection, config.peers)),
                "progress": Out(lookup_signature(Progress, config.peers)),
                "receipt": Out(lookup_signature(Receipt, config.peers)),
                "numbering": In(lookup_signature(Numbering, config.peers)).array(2),
                "pause": In(1),
                "idle": Out(1),
                "restart": In(restart_signature(config)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.table = table = Table(Numbering, self.config.peers, readers=3)
        m.submodules.encoder = encoder = Encoder(self.config)
        m.submodules.merger = self.merger
        for read, lookup in zip(table.read[1:], self.numbering, strict=True):
            share(m, read, lookup)
        load_on_restart(
            m, self.restart, table, next_psn=self.restart.p.psn, told=self.restart.p.psn
        )
        for lookup in (table.read[0], self.connection, self.progress, self.receipt):
            m.d.comb += lookup.addr.eq(self.next_peer)

        beat, place = self.i.payload, self.i.p.place
        starts, ends = place.first & beat.head, place.last & beat.tail
        is_request = place.cls == REQUESTS
        m.d.comb += [
            self.idle.eq(~self.i.valid | starts),
            encoder.beat.eq(beat),
            encoder.taken.eq(fire(self.i)),
        ]

        withholding = Signal(reset_less=True)
        withhold = Mux(
            starts, is_request & (self.progress.data.failed | self.gives_up), withholding
        )
        with m.If(fire(self.i)):
            m.d.sync += withholding.eq(withhold)

        piece: Stream = stream.Signature(self.merger.i.payload.shape()).create()
        allowed = ~(self.pause & starts)
        m.d.comb += [
            piece.valid.eq(self.i.valid & allowed & ~withhold),
            self.i.ready.eq(piece.ready & allowed),
            piece.p.head.eq(encoder.header),
            piece.p.head_bytes.eq(encoder.header_bytes),
            piece.p.data.eq(encoder.data),
            piece.p.lane.eq(beat.lane),
            piece.p.count.eq(beat.count),
            piece.p.round.eq(beat.tail),
            piece.p.last.eq(ends),
            piece.p.sideband.peer.eq(place.peer),
            piece.p.sideband.cls.eq(place.cls),
            piece.p.sideband.flow_label.eq(self.connection.data.flow_label),
        ]
        with m.If(starts):
            self._prepend_header(m, piece, encoder, table)
        forward(m, register(m, piece), self.merger.i)
        forward(m, self.merger.o, self.o)

        with m.If(fire(self.i) & beat.tail):
            with m.If(is_request):
                m.d.comb += [self.sent.valid.eq(1), self.withheld.valid.eq(ends & withhold)]
            with m.Else():
                m.d.comb += self.free.valid.eq(place.has_slot)
        self._describe_sent(m)
        return m

    def _prepend_header(self, m: Module, piece: Stream, encoder: Encoder, table: Table) -> None:
        header = view(TransportHeader)
        response = self.i.p.control.response
        m.d.comb += [
            header.spdcid.eq(self.connection.data.local_id),
            header.dpdcid.eq(self.connection.data.remote_id),
            piece.p.head.eq(Cat(reverse_bytes(header), encoder.header)),
            piece.p.head_bytes.eq(HEADER_BYTES + encoder.header_bytes),
        ]
        with m.If(self.i.p.place.cls == REQUESTS):
            self._request_header(m, header, table, leaves=fire(self.i) & piece.valid)
        with m.Else():
            behind = (response.psn - response.lag)[:PSN_BITS]
            m.d.comb += [
                header.flags.ack.congested.eq(response.congested),
                header.flags.ack.retx.eq(response.retx),
            ]
            with m.If(response.answer == Answer.NACK):
                count(m, self.counters.nacks_sent, fire(self.i))
                m.d.comb += [
                    header.type.eq(PacketType.NACK),
                    header.offset.eq(NACK_OUT_OF_ORDER << 8),
                    header.psn.eq(response.psn),
                    piece.p.head.eq(Cat(reverse_bytes(header), reverse_bytes(behind))),
                    piece.p.head_bytes.eq(NACK_BYTES),
                ]
            with m.Else():
                count(m, self.counters.acks_sent, fire(self.i))
                has_responses = response.answer == Answer.RESPONSES
                m.d.comb += [
                    header.type.eq(PacketType.ACK),
                    header.next_header.eq(Mux(has_responses, NextHeader.RESPONSES, 0)),
                    header.flags.ack.please_clear.eq(has_responses),
                    header.offset.eq(response.lag),
                    header.psn.eq(behind),
                ]

    def _request_header(self, m: Module, header: Any, table: Table, leaves: Any) -> None:
        """The offset field carries the reverse ACK if there is news of it, and else the CLEAR."""
        numbering, receipt = table.read[0].data, self.receipt.data
        rides = receipt.owed & ~receipt.congested & (numbering.told != receipt.executed[:16])
        m.d.comb += [
            header.type.eq(PacketType.REQUEST),
            header.next_header.eq(NextHeader.COMMANDS),
            header.flags.request.ack_wanted.eq(self.i.p.place.drains),
            header.flags.request.has_ack.eq(rides),
            header.offset.eq(
                Mux(rides, receipt.executed, self.progress.data.oldest - numbering.next_psn) - 1
            ),
            header.psn.eq(numbering.next_psn),
            table.write.en.eq(fire(self.i)),
            table.write.addr.eq(self.i.p.place.peer),
            table.write.data.next_psn.eq(numbering.next_psn + 1),
            table.write.data.told.eq(Mux(rides & leaves, receipt.executed, numbering.told)),
        ]
        count(m, self.counters.requests_sent, leaves)
        count(m, self.counters.acks_ridden, leaves & rides)

    def _describe_sent(self, m: Module) -> None:
        place, control = self.i.p.place, self.i.p.control.request
        index = Signal.like(self.sent.p.entry.index)
        with m.If(self.sent.valid):
            m.d.sync += index.eq(Mux(place.last, 0, index + 1))
        m.d.comb += [
            self.free.payload.eq(place.slot),
            self.withheld.p.peer.eq(place.peer),
            self.sent.p.queue.eq(place.peer),
            self.sent.p.slot.eq(place.slot),
            self.sent.p.entry.ticket.eq(control.ticket),
            self.sent.p.entry.final.eq(control.final),
            self.sent.p.entry.index.eq(index),
            self.sent.p.entry.ends_packet.eq(place.last),
        ]
