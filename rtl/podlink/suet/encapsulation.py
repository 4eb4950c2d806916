"""SUE-T in its network header: addresses, classes, padding and the transport CRC.

Where that CRC starts, what it takes as zero and how far a packet is padded are part of each
encapsulation's description. The CRC follows the padding.
"""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISCSI as CRC32C
from amaranth.lib.wiring import In, Out

from ..esun.datagram import UDP_BYTES
from ..esun.encapsulations import field
from ..esun.header import ECN_CAPABLE, ECN_CONGESTED
from ..esun.measurer import Measurer
from ..esun.station import as_from_peer, header_to, is_from_peer, sender_of
from ..esun.wire import covered_bytes
from ..ethernet import EthernetLinkConfig
from ..ethernet.format import FCS_BYTES
from ..lib.bits import at_most, count_low_ones, named, reverse_bytes, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.crc_check import CRC_BYTES, CrcCheck
from ..lib.crc_trailer import CrcAppender
from ..lib.stream import Stream, fire, first_beat, packets, stalled
from ..memory.port import BLOCK_BYTES, PEER_BITS
from ..transport.ring import word_beats
from . import wire
from .config import REQUESTS, SuetEndpointConfig
from .headers import header_words, hides_psn, origin_layout, route_layout, verdict_layout

_BEAT = ("data", "keep", "last", "bad")


def largest_frame_bytes(config: SuetEndpointConfig, commands: int) -> int:
    """The longest frame, with its FCS, that holds so many commands. Their responses are shorter."""
    transport = 0 if config.folds else 4 * header_words(config)
    headers = config.network.header_bytes(config.tagged) + transport
    write = (Shape.cast(wire.CommandWord).width + Shape.cast(wire.FullAddress).width) // 8
    return headers + commands * (write + BLOCK_BYTES) + CRC_BYTES + FCS_BYTES


def _pass_beats(m: Module, source: Stream, sink: Stream) -> None:
    """Joins two packet streams, all but their sidebands."""
    m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
    m.d.comb += [sink.p[name].eq(source.p[name]) for name in _BEAT]


class Encapsulator(wiring.Component):
    """Pads each packet, appends its CRC, and gives it the header for the engine to insert.

    ``stop`` is the link's. No packet may start whose class is in ``hold``, which is the same
    unless the header states a length: then packets wait here until they are whole.

    Latency: 3 cycles; with UDP, 5 from a packet's last beat. ``o.ready`` reaches ``i.ready``.
    """

    xpu: Signal
    i: Stream
    hold: Signal
    o: Stream
    stop: Signal

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config, self.network = config, config.network
        self._least = self.network.padded_bytes - self.network.header_bytes()
        super().__init__(
            {
                "xpu": In(PEER_BITS),
                "i": In(packets(config.width, sideband=route_layout(config))),
                "hold": Out(2),
                "o": Out(packets(config.width, header=self.network.record, cls=1)),
                "stop": In(2),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, network = self.config, self.network
        source, notes = self.i, {"route": self.i.p.sideband}
        m.d.comb += self.hold.eq(self.stop)
        if network.is_datagram:
            source, notes["length"] = self._measure(m)
            notes["route"] = source.p.sideband

        m.submodules.crc = crc = CrcAppender(
            CRC32C,
            config.width,
            min_bytes=self._least,
            big_endian=True,
            prefix_bytes=network.header_bytes() - network.crc_start,
            suffix=config.folds,
            sideband={name: note.shape() for name, note in notes.items()},
            granule=2 if self._least % 4 else 4,  # a packet is whole words, or else padded
        )
        _pass_beats(m, source, crc.i)
        _pass_beats(m, crc.o, self.o)
        m.d.comb += [crc.i.p[name].eq(note) for name, note in notes.items()]
        # Making the header twice is cheaper than carrying it through the pipeline.
        early, late = self._header(m, crc.i.payload), self._header(m, crc.o.payload)
        m.d.comb += [
            crc.i.p.prefix.eq(covered_bytes(m, network, early)),
            self.o.p.header.eq(late),
            self.o.p.cls.eq(crc.o.p.route.cls),
        ]
        if config.folds:
            self._hide_psn(m, crc)
        return m

    def _hide_psn(self, m: Module, crc: CrcAppender) -> None:
        """The route counts with a first beat, but the suffix with the last."""
        folded, suffix = crc.o.p.route.folded, Cat(crc.suffix, crc.has_suffix)
        earlier = Signal(len(suffix), reset_less=True)
        given = Cat(reverse_bytes(folded.psn), hides_psn(folded.opaque))
        m.d.comb += suffix.eq(Mux(first_beat(m, crc.o), given, earlier))
        m.d.sync += earlier.eq(suffix)

    def _measure(self, m: Module) -> tuple[Stream, Signal]:
        """The packets once they are whole, and their UDP length."""
        m.submodules.measurer = measurer = Measurer(
            self.config.width,
            route_layout(self.config),
            classes=2,
            max_bytes=EthernetLinkConfig.max_frame_bytes,
        )
        _pass_beats(m, self.i, measurer.i)
        m.d.comb += [
            measurer.i.p.sideband.eq(self.i.p.sideband),
            measurer.i.p.cls.eq(self.i.p.sideband.cls),
            measurer.stop.eq(self.stop),
            self.hold.eq(self.stop | measurer.full),
        ]
        length = measurer.o.p.length
        padded = Mux(at_most(length, self._least), self._least, length)
        return measurer.o, named(m, (padded + (UDP_BYTES + CRC_BYTES))[: len(length)])

    def _header(self, m: Module, notes: Any) -> Any:
        config, route = self.config, notes.route
        xpu = Signal.like(self.xpu, name="source", reset_less=True)
        m.d.sync += xpu.eq(self.xpu)
        is_request = route.cls == REQUESTS
        header = header_to(
            m,
            config,
            peer=route.peer,
            xpu=xpu,
            cos=Mux(is_request, config.request_cos, config.response_cos),
            ecn=Mux(is_request, ECN_CAPABLE, 0),
            label=0 if config.folds else route.flow_label,
        )
        if config.request_user_bits:
            m.d.comb += header.esun.user.eq(Mux(is_request, config.request_user_bits, 0))
        if config.folds:
            m.d.comb += self.network.opaque_bits(header).eq(route.folded.opaque)
        if self.network.is_datagram:
            m.d.comb += header.udp.length.eq(notes.length)
        return header


class Decapsulator(wiring.Component):
    """Passes each packet to the output of its class, and checks its CRC on the side.

    The packet keeps its CRC, and gets an entry on its class's ``verdict``. A packet that is not
    from a peer to this XPU is dropped.

    Latency: 1 cycle, and 4 to ``verdict``, or 5 with UFH_16. ``o[n].ready`` reaches ``i.ready``.
    """

    COUNTERS: ClassVar = {
        "bad_crc": "Packets with a good FCS and a wrong transport CRC",
        "drop_misaddressed": "Frames for another XPU, or from an address that is no peer's",
    }

    xpu: Signal
    i: Stream
    o: Any
    verdict: Any
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config, self.network = config, config.network
        self._events = event_flags(self.COUNTERS)
        verdicts = stream.Signature(verdict_layout(config), always_ready=True)
        super().__init__(
            {
                "xpu": In(PEER_BITS),
                "i": In(packets(config.width, header=self.network.record)),
                "o": Out(word_beats(config.width, origin_layout(config))).array(2),
                "verdict": Out(verdicts).array(2),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        config, network, header = self.config, self.network, self.i.p.header
        ours = is_from_peer(config, header, self.xpu)
        first, sorted_into = first_beat(m, self.i), named(m, ours << field(header, network.cos)[0])
        beat = view(self.o[0].payload.shape(), reset_less=True)
        classes = Signal(2, reset_less=True)  # the packet's class, one-hot, unless it is dropped
        valid = Signal()
        absent = named(m, ~self.i.p.keep[3::4][::-1])  # words, from the top
        origin = view(origin_layout(config))
        m.d.comb += [
            origin.peer.eq(sender_of(config, header)),
            origin.congested.eq(field(header, network.ecn) == ECN_CONGESTED),
        ]
        hides = None
        if config.folds:
            m.d.comb += origin.opaque.eq(network.opaque_bits(header))
            hides = Mux(first, hides_psn(origin.opaque), hides_psn(beat.sideband.opaque))
        with m.If(self.i.ready):
            m.d.sync += [
                valid.eq(self.i.valid),
                beat.data.eq(self.i.p.data),
                beat.missing.eq(count_low_ones(absent)),
                beat.last.eq(self.i.p.last),
            ]
            with m.If(first):
                m.d.sync += [beat.sideband.eq(origin), classes.eq(sorted_into)]
        for cls, o in enumerate(self.o):
            m.d.comb += [o.valid.eq(valid & classes[cls]), o.payload.eq(beat)]
        m.d.comb += self.i.ready.eq(~Cat(stalled(o) for o in self.o).any())
        m.d.comb += self._events.drop_misaddressed.eq(valid & beat.last & (classes == 0))
        self._check(m, Mux(first, sorted_into, classes), hides)
        return m

    def _check(self, m: Module, classes: Value, hides: Value | None) -> None:
        config = self.config
        prefix = covered_bytes(m, self.network, as_from_peer(m, config, self.i.p.header))
        m.submodules.crc = crc = CrcCheck(
            config.width, len(classes), prefix_bytes=len(prefix) // 8, recovers=config.folds
        )
        m.d.comb += [
            crc.i.valid.eq(fire(self.i)),
            *(crc.i.p[name].eq(self.i.p[name]) for name in _BEAT),
            crc.i.p.prefix.eq(prefix),
            crc.i.p.carry.eq(classes),
        ]
        found = crc.o.payload
        is_wrong = found.failed & ~found.marked & found.carry.any()
        m.d.comb += self._events.bad_crc.eq(crc.o.valid & is_wrong)
        for cls, verdict in enumerate(self.verdict):
            m.d.comb += [
                verdict.valid.eq(crc.o.valid & found.carry[cls]),
                verdict.p.failed.eq(found.failed | found.marked),
            ]
        if hides is not None:
            m.d.comb += crc.i.p.hides.eq(hides)
            m.d.comb += [verdict.p.psn.eq(reverse_bytes(found.suffix)) for verdict in self.verdict]
