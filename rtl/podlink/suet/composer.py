"""Lays a packet out as bytes."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import reverse_bytes, view
from ..lib.merger import Merger
from ..lib.stream import Stream, fire, forward, packets, register
from .config import REQUESTS, SuetEndpointConfig
from .encoder import COMMAND_WORDS, Encoder
from .headers import header_words, hides_psn, route_layout, to_wire, wire_layout
from .records import packer_config
from .wire import PacketHeader, PacketType

_LEAD_WORDS = 4
"""The transport header, padded in front so that what follows begins on a beat of any width."""


class Composer(wiring.Component):
    """Puts the headers before the data of the packer's beats, and closes the gaps between them.

    ``data`` belongs to the beat that was taken last. ``header`` counts with a packet's first beat.

    Latency: 3 cycles. Throughput: 1 beat of ``i`` per cycle. Unless the configuration
    ``merges_headers``, the latency is 4, and each beat of the headers takes a cycle more.
    ``i.ready`` depends on registers only.
    """

    i: Stream
    data: Signal
    o: Stream

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(self._parts(PacketHeader)),
                "data": In(config.width),
                "o": Out(packets(config.width, sideband=route_layout(config))),
            }
        )

    def _parts(self, header: Any) -> stream.Signature:
        part = {"beat": packer_config(self.config).beat, "header": header, "flow_label": 16}
        return stream.Signature(data.StructLayout(part))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        is_wide, transport_words = config.merges_headers, header_words(config)
        m.submodules.encoder = encoder = Encoder(config)
        m.submodules.merger = merger = Merger(
            config.width,
            route_layout(config),
            head_words=(transport_words + COMMAND_WORDS) * is_wide,
        )
        forward(m, merger.o, self.o)

        source, word = self._parts(wire_layout(config)).create(path=("on_wire",)), self.data
        m.d.comb += [
            source.valid.eq(self.i.valid),
            self.i.ready.eq(source.ready),
            source.p.beat.eq(self.i.p.beat),
            source.p.header.eq(to_wire(m, config, self.i.p.header)),
            source.p.flow_label.eq(self.i.p.flow_label),
        ]
        if not is_wide:
            # Headers will share the data's path, and the RAM that it comes from is slow.
            source, word = register(m, source), Signal.like(self.data, reset_less=True)
            with m.If(source.ready):
                m.d.sync += word.eq(self.data)
        part = register(m, source)
        beat, place, piece = part.p.beat, part.p.beat.place, merger.i.payload
        request, response = beat.control.request, beat.control.response
        m.d.comb += [
            encoder.i.valid.eq(fire(source)),
            encoder.i.payload.eq(source.p.beat),
            merger.i.valid.eq(part.valid),
            part.ready.eq(merger.i.ready),
            piece.data.eq(word),
            piece.log_element.eq(
                Mux(place.cls == REQUESTS, request.ticket.log_element, response.log_element)
            ),
            piece.lane.eq(beat.lane),
            piece.count.eq(beat.count),
            piece.round.eq(beat.tail),
            piece.last.eq(beat.tail & place.last),
            piece.sideband.peer.eq(place.peer),
            piece.sideband.cls.eq(place.cls),
        ]
        header, entry, words, leads = part.p.header, encoder.header, encoder.words, place.first
        if config.folds:
            header = self._held(m, source)
            m.d.comb += piece.sideband.folded.eq(header)
            is_nack = header.opaque.ack.type == PacketType.NACK  # has nothing behind its header
            leads = place.first & ~hides_psn(header.opaque)
            header, entry, words = header.psn, Mux(is_nack, 0, entry), Mux(is_nack, 0, words)
        else:
            m.d.comb += piece.sideband.flow_label.eq(part.p.flow_label)
        head = Cat(reverse_bytes(header), entry)
        if is_wide:
            with m.If(beat.head):
                m.d.comb += [
                    piece.head.eq(Mux(leads, head, entry)),
                    piece.head_bytes.eq(words + Mux(leads, transport_words, 0) << 2),
                ]
        else:
            self._send_head_first(m, source, part, head, words, merger.i)
        return m

    def _held(self, m: Module, source: Stream) -> Any:
        """The header of the packet whose beat ``source`` gave last."""
        header = view(source.p.header.shape(), reset_less=True)
        with m.If(fire(source) & source.p.beat.place.first & source.p.beat.head):
            m.d.sync += header.eq(source.p.header)
        return header

    def _send_head_first(
        self, m: Module, source: Stream, part: Stream, head: Any, words: Any, o: Stream
    ) -> None:
        """Sends the headers as pieces of their own, and holds ``part`` back for that long."""
        padding, width = _LEAD_WORDS - header_words(self.config), self.config.width
        image, word_bits = Cat(Const(0, 32 * padding), head), exact_log2(width // 32)
        first_row, skipped = divmod(padding, width // 32)
        row = Signal(range(len(image) // width), reset_less=True)
        in_head = Signal()
        coming, has_data = source.p.beat, Signal(reset_less=True)
        leads = coming.place.first
        if self.config.folds:
            leads &= ~hides_psn(source.p.header.opaque)
        with m.If(source.ready):
            m.d.sync += [
                in_head.eq(source.valid & coming.head),
                row.eq(Mux(leads, first_row, _LEAD_WORDS >> word_bits)),
                has_data.eq(coming.size != 0),
            ]

        last_word = (_LEAD_WORDS - 1 + words)[: len(row) + word_bits]
        is_last_row = row == last_word[word_bits:]
        with m.If(in_head):
            filled = Mux(is_last_row, last_word[:word_bits] + 1, width // 32)
            unused = Mux(row == first_row, skipped, 0)
            m.d.comb += [
                part.ready.eq(0),
                o.p.data.eq(image.word_select(row, width)),
                o.p.log_element.eq(0),
                o.p.lane.eq(unused << 2),
                o.p.count.eq(filled - unused << 2),
                o.p.last.eq(is_last_row & ~has_data & part.p.beat.place.last),
            ]
            with m.If(o.ready):
                m.d.sync += [row.eq(row + 1), in_head.eq(~is_last_row)]
        with m.Elif(~has_data):
            m.d.comb += o.valid.eq(0)
