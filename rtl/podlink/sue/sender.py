"""Lays the packer's packets out as bytes, between their headers and their R-CRC."""

from typing import Any, ClassVar

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISCSI as CRC32C
from amaranth.lib.wiring import In, Out

from ..esun.datagram import UDP_BYTES
from ..esun.measurer import Measurer
from ..esun.station import header_to
from ..lib.bits import at_most, named, reverse_bytes, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.crc_trailer import CrcAppender
from ..lib.merger import Merger
from ..lib.stream import Stream, fire, packets, register
from ..memory.port import PEER_BITS
from . import wire
from .config import SueEndpointConfig
from .sequencer import telling_signature

_FIRST_SOURCE_PORT = 0xC000  # of the dynamic range


class Sender(wiring.Component):
    """``i`` and ``data`` are the packer's. A command without a slot is a bare ACK or NACK.

    Every reliability header has the latest news of the other direction, from ``telling``.
    ``stop`` is the link's. No packet may start whose channel is in ``hold``, which is the same
    unless the header states a length: then packets wait here until they are whole.

    Latency: 6 cycles, or 3 for SUE Lite; with UDP, 8 from a packet's last beat.
    Throughput: 1 beat of ``i`` per cycle. ``i.ready`` depends on registers only.
    """

    COUNTERS: ClassVar = {
        "packets_sent": "Packets sent with commands",
        "acks_sent": "Packets sent with an ACK alone",
        "nacks_sent": "Packets sent with a NACK alone",
    }

    xpu: Signal
    partition: Signal
    i: Stream
    data: Signal
    telling: Any
    hold: Signal
    o: Stream
    stop: Signal
    counters: Any

    def __init__(self, config: SueEndpointConfig) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        self._route = data.StructLayout({"peer": config.peer_bits, "vc": config.channel_bits})
        payloads = packets(config.width, header=config.network.record, cls=config.channel_bits)
        super().__init__(
            {
                "xpu": In(PEER_BITS),
                "partition": In(wire.PARTITION_BITS),
                "i": In(stream.Signature(config.packer.beat)),
                "data": In(config.width),
                "telling": Out(telling_signature(config)).array(config.channels),
                "hold": Out(config.channels),
                "o": Out(payloads),
                "stop": In(config.channels),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        count_events(m, self.counters, self._events)
        source = self._compose(m)
        notes = {"route": source.p.sideband}
        if config.network.is_datagram:
            source, notes["length"] = self._measure(m, source)
            notes["route"] = source.p.sideband
        else:
            m.d.comb += self.hold.eq(self.stop)

        if not config.lite:
            m.submodules.crc = crc = CrcAppender(
                CRC32C,
                config.width,
                min_bytes=config.least_pdu_bytes - wire.CRC_BYTES,
                big_endian=True,
                sideband={name: note.shape() for name, note in notes.items()},
                granule=wire.WORD_BYTES,
            )
            _pass_beats(m, source, crc.i)
            m.d.comb += [crc.i.p[name].eq(note) for name, note in notes.items()]
            source, notes = crc.o, {name: crc.o.p[name] for name in notes}

        route, xpu = notes["route"], Signal(PEER_BITS, reset_less=True)
        m.d.sync += xpu.eq(self.xpu)
        label = route.vc | _FIRST_SOURCE_PORT * config.network.is_datagram
        vc = named(m, Cat(route.vc, 0, 0)[:3])
        header = header_to(m, config, peer=route.peer, xpu=xpu, cos=vc, ecn=Const(0), label=label)
        if config.network.is_datagram:
            m.d.comb += header.udp.length.eq(notes["length"])
        _pass_beats(m, source, self.o)
        m.d.comb += [self.o.p.header.eq(header), self.o.p.cls.eq(route.vc)]
        return m

    def _compose(self, m: Module) -> Stream:
        config = self.config
        head_words = config.header_bytes // wire.WORD_BYTES + 1 + config.control_words
        m.submodules.merger = merger = Merger(
            config.width, self._route, head_words=head_words, word_bytes=wire.WORD_BYTES
        )
        part = register(m, self.i)
        beat, place, piece = part.payload, part.p.place, merger.i.payload
        m.d.comb += [
            merger.i.valid.eq(part.valid),
            part.ready.eq(merger.i.ready),
            piece.data.eq(self.data),
            piece.lane.eq(beat.lane),
            piece.count.eq(beat.count),
            piece.round.eq(beat.tail),
            piece.last.eq(beat.tail & place.last),
            piece.sideband.peer.eq(place.peer),
            piece.sideband.vc.eq(place.cls),
        ]

        prefix = view(wire.Prefix)
        m.d.comb += [
            prefix.more.eq(~place.last),
            prefix.control_words.eq(beat.control.words),
            prefix.size.eq(beat.size),
        ]
        entry = Cat(reverse_bytes(prefix), Mux(place.has_slot, beat.control.bytes, 0))
        entry_bytes = (beat.control.words + 1) * wire.WORD_BYTES
        begins = fire(part) & place.first & beat.head
        m.d.comb += self._events.packets_sent.eq(begins & place.has_slot)
        with m.If(beat.head):
            m.d.comb += [piece.head.eq(entry), piece.head_bytes.eq(entry_bytes)]
        if not config.lite:
            header = self._reliability_header(m, beat, begins)
            with m.If(beat.head & place.first):
                m.d.comb += [
                    piece.head.eq(Cat(reverse_bytes(header), entry)),
                    piece.head_bytes.eq(entry_bytes + wire.HEADER_BYTES),
                ]
        return merger.o

    def _reliability_header(self, m: Module, beat: Any, begins: Value) -> Any:
        place, header = beat.place, view(wire.ReliabilityHeader)
        for vc, telling in enumerate(self.telling):
            m.d.comb += [
                telling.peer.eq(Mux(self.i.ready, self.i.p.place.peer, place.peer)),
                telling.told.eq(begins & (place.cls == vc)),
            ]
        expected = named(m, Array(each.expected for each in self.telling)[place.cls])
        has_gap = Array(each.has_gap for each in self.telling)[place.cls]
        is_nack = named(m, ~place.has_slot & beat.control.bytes[0] & has_gap)
        with m.If(~Array(each.closed for each in self.telling)[place.cls]):
            m.d.comb += header.op.eq(Mux(is_nack, wire.Feedback.NACK, wire.Feedback.ACK))
        m.d.comb += [
            header.retx.eq(place.has_slot & place.again),
            header.xpu.eq(self.xpu),
            header.npsn.eq(Mux(place.has_slot, place.number, 0)),
            header.vc.eq(place.cls),
            header.partition.eq(self.partition),
            header.apsn.eq(expected - ~is_nack),
            self._events.acks_sent.eq(begins & ~place.has_slot & ~is_nack),
            self._events.nacks_sent.eq(begins & is_nack),
        ]
        return header

    def _measure(self, m: Module, source: Stream) -> tuple[Stream, Signal]:
        """The packets once they are whole, and their UDP length."""
        config = self.config
        m.submodules.measurer = measurer = Measurer(
            config.width, self._route, classes=config.channels, max_bytes=config.pdu_bytes
        )
        _pass_beats(m, source, measurer.i)
        m.d.comb += [
            measurer.i.p.sideband.eq(source.p.sideband),
            measurer.i.p.cls.eq(source.p.sideband.vc),
            measurer.stop.eq(self.stop),
            self.hold.eq(self.stop | measurer.full),
        ]
        length, least = measurer.o.p.length, config.least_pdu_bytes - wire.CRC_BYTES
        padded = Mux(at_most(length, least), least, length)
        return measurer.o, named(m, (padded + (UDP_BYTES + wire.CRC_BYTES))[: len(length)])


def _pass_beats(m: Module, source: Stream, sink: Stream) -> None:
    """Joins two packet streams, all but their sidebands."""
    m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
    m.d.comb += [sink.p[name].eq(source.p[name]) for name in ("data", "keep", "last")]
