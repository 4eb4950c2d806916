"""Lays a packet out as bytes."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import reverse_bytes
from ..lib.merger import Merger
from ..lib.stream import Stream, fire, forward, packets, register
from .config import REQUESTS, SuetEndpointConfig
from .encoder import COMMAND_WORDS, Encoder
from .records import packer_config, route_layout
from .wire import HEADER_BYTES, TransportHeader

_TRANSPORT_WORDS = HEADER_BYTES // 4
_HEAD_WORDS = _TRANSPORT_WORDS + COMMAND_WORDS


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
        part = {"beat": packer_config(config).beat, "header": TransportHeader, "flow_label": 16}
        super().__init__(
            {
                "i": In(stream.Signature(data.StructLayout(part))),
                "data": In(config.width),
                "o": Out(packets(config.width, sideband=route_layout(config))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        is_wide = config.merges_headers
        m.submodules.encoder = encoder = Encoder(config)
        m.submodules.merger = merger = Merger(
            config.width, route_layout(config), head_words=_HEAD_WORDS * is_wide
        )
        forward(m, merger.o, self.o)

        source, word = self.i, self.data
        if not is_wide:
            # Headers will share the data's path, and the RAM that it comes from is slow.
            source, word = register(m, self.i), Signal.like(self.data, reset_less=True)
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
            piece.sideband.flow_label.eq(part.p.flow_label),
        ]
        head = Cat(reverse_bytes(part.p.header), encoder.header)
        if is_wide:
            with m.If(beat.head):
                m.d.comb += [
                    piece.head.eq(Mux(place.first, head, encoder.header)),
                    piece.head_bytes.eq(encoder.words + Mux(place.first, _TRANSPORT_WORDS, 0) << 2),
                ]
        else:
            self._send_head_first(m, source, part, head, encoder.words, merger.i)
        return m

    def _send_head_first(
        self, m: Module, source: Stream, part: Stream, head: Any, words: Any, o: Stream
    ) -> None:
        """Sends the headers as pieces of their own, and holds ``part`` back for that long."""
        # One word of padding makes a command's header begin on a beat.
        image, width = Cat(Const(0, 32), head), self.config.width
        word_bits = exact_log2(width // 32)
        row = Signal(range(len(image) // width), reset_less=True)
        in_head = Signal()
        coming, has_data = source.p.beat, Signal(reset_less=True)
        with m.If(source.ready):
            m.d.sync += [
                in_head.eq(source.valid & coming.head),
                row.eq(Mux(coming.place.first, 0, _TRANSPORT_WORDS + 1 >> word_bits)),
                has_data.eq(coming.size != 0),
            ]

        last_word = (_TRANSPORT_WORDS + words)[:3]
        is_last_row = row == last_word[word_bits:]
        with m.If(in_head):
            filled = Mux(is_last_row, last_word[:word_bits] + 1, width // 32)
            m.d.comb += [
                part.ready.eq(0),
                o.p.data.eq(image.word_select(row, width)),
                o.p.log_element.eq(0),
                o.p.lane.eq((row == 0) << 2),
                o.p.count.eq(filled - (row == 0) << 2),
                o.p.last.eq(is_last_row & ~has_data & part.p.beat.place.last),
            ]
            with m.If(o.ready):
                m.d.sync += [row.eq(row + 1), in_head.eq(~is_last_row)]
        with m.Elif(~has_data):
            m.d.comb += o.valid.eq(0)
