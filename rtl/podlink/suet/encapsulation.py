"""SUE-T over ESUN: addresses, padding, and what the transport CRC covers.

The standards leave the coverage open, so all of that choice is here. The CRC starts at the
destination address, skips a VLAN tag, takes CoS, ECN and TTL as zero, and follows the padding.
"""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISCSI as CRC32C
from amaranth.lib.wiring import In, Out

from ..esun.header import ECN_CAPABLE, ECN_CONGESTED, HEADER_BYTES, EsunHeader, FrameHeader
from ..ethernet.format import FCS_BYTES, VLAN_TAG_BYTES
from ..lib.bits import at_most, count_low_ones, named, reverse_bytes, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.crc_trailer import CrcAppender
from ..lib.stream import Stream, fire, first_beat, packets, stalled
from ..memory.port import BLOCK_BYTES, PEER_BITS
from ..transport.ring import word_beats
from . import wire
from .config import REQUESTS, SuetEndpointConfig
from .crc_check import CrcCheck
from .records import origin_layout, route_layout

PADDED_BYTES = 56
"""The least frame ahead of the CRC, not counting a VLAN tag."""

_BEAT = ("data", "keep", "last", "bad")


def largest_frame_bytes(config: SuetEndpointConfig, commands: int) -> int:
    """The longest frame, with its FCS, that holds so many commands. Their responses are shorter."""
    headers = HEADER_BYTES + VLAN_TAG_BYTES * config.tagged + wire.HEADER_BYTES
    write = (Shape.cast(wire.CommandWord).width + Shape.cast(wire.FullAddress).width) // 8
    return headers + commands * (write + BLOCK_BYTES) + CRC32C.crc_width // 8 + FCS_BYTES


def _covered_header(m: Module, header: Any, ethertype: int) -> Value:
    """The frame's header as the CRC sees it."""
    esun = view(EsunHeader)
    m.d.comb += [esun.eq(header.esun), esun.cos.eq(0), esun.ecn.eq(0), esun.ttl.eq(0)]
    return reverse_bytes(Cat(esun, Const(ethertype, 16), header.source, header.destination))


def _pass_beats(m: Module, source: Stream, sink: Stream) -> None:
    """Joins two packet streams, all but their sidebands."""
    m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
    m.d.comb += [sink.p[name].eq(source.p[name]) for name in _BEAT]


def _address(config: SuetEndpointConfig, xpu: Value) -> Value:
    return config.mac_base | xpu


class Encapsulator(wiring.Component):
    """Pads each packet, appends its CRC, and gives it the header for the ESUN engine to insert.

    Latency: 3 cycles. ``o.ready`` reaches ``i.ready``.
    """

    xpu: Signal
    i: Stream
    o: Stream

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "xpu": In(PEER_BITS),
                "i": In(packets(config.width, sideband=route_layout(config))),
                "o": Out(packets(config.width, header=FrameHeader, cls=1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CrcAppender(
            CRC32C,
            self.config.width,
            min_bytes=PADDED_BYTES - HEADER_BYTES,
            big_endian=True,
            prefix_bytes=HEADER_BYTES,
            sideband={"route": route_layout(self.config)},
            granule=2,  # a packet is whole words, or else padded
        )
        _pass_beats(m, self.i, crc.i)
        _pass_beats(m, crc.o, self.o)
        # Making the header twice is cheaper than carrying it through the pipeline.
        early, late = self._header(m, self.i.p.sideband), self._header(m, crc.o.p.route)
        m.d.comb += [
            crc.i.p.route.eq(self.i.p.sideband),
            crc.i.p.prefix.eq(_covered_header(m, early, self.config.ethertype)),
            self.o.p.header.eq(late),
            self.o.p.cls.eq(crc.o.p.route.cls),
        ]
        return m

    def _header(self, m: Module, route: Any) -> Any:
        config = self.config
        header = view(FrameHeader)
        xpu = Signal.like(self.xpu, name="source", reset_less=True)
        m.d.sync += xpu.eq(self.xpu)
        is_request = route.cls == REQUESTS
        m.d.comb += [
            header.destination.eq(_address(config, route.peer)),
            header.source.eq(_address(config, xpu)),
            header.esun.flow_valid.eq(1),
            header.esun.cos.eq(Mux(is_request, config.request_cos, config.response_cos)),
            header.esun.ecn.eq(Mux(is_request, ECN_CAPABLE, 0)),
            header.esun.flow_label.eq(route.flow_label),
            header.esun.ttl.eq(config.ttl),
            header.esun.user.eq(Mux(is_request, config.request_user_bits, 0)),
        ]
        if config.tagged:
            m.d.comb += [
                header.tagged.eq(1),
                header.tci.eq(Cat(Const(config.vlan, 13), header.esun.cos)),
            ]
        return header


class Decapsulator(wiring.Component):
    """Passes each packet to the output of its class, and checks its CRC on the side.

    The packet keeps its CRC. ``failed`` gets a bit for it, which is set if it is damaged. A packet
    that is not from a peer to this XPU is dropped.

    Latency: 1 cycle, and 4 to ``failed``. ``o[n].ready`` reaches ``i.ready``.
    """

    COUNTERS: ClassVar = {
        "bad_crc": "Packets with a good FCS and a wrong transport CRC",
        "drop_misaddressed": "Frames for another XPU, or from an address that is no peer's",
    }

    xpu: Signal
    i: Stream
    o: Any
    failed: Any
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "xpu": In(PEER_BITS),
                "i": In(packets(config.width, header=FrameHeader)),
                "o": Out(word_beats(config.width, origin_layout(config))).array(2),
                "failed": Out(stream.Signature(1, always_ready=True)).array(2),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        config, header = self.config, self.i.p.header
        sender = header.source ^ config.mac_base
        ours = (header.destination == _address(config, self.xpu)) & at_most(
            sender, config.peers - 1
        )
        first, sorted_into = first_beat(m, self.i), named(m, ours << header.esun.cos[0])
        beat = view(self.o[0].payload.shape(), reset_less=True)
        classes = Signal(2, reset_less=True)  # the packet's class, one-hot, unless it is dropped
        valid = Signal()
        absent = named(m, ~self.i.p.keep[3::4][::-1])  # words, from the top
        with m.If(self.i.ready):
            m.d.sync += [
                valid.eq(self.i.valid),
                beat.data.eq(self.i.p.data),
                beat.missing.eq(count_low_ones(absent)),
                beat.last.eq(self.i.p.last),
            ]
            with m.If(first):
                m.d.sync += [
                    beat.sideband.peer.eq(sender),
                    beat.sideband.congested.eq(header.esun.ecn == ECN_CONGESTED),
                    classes.eq(sorted_into),
                ]
        for cls, o in enumerate(self.o):
            m.d.comb += [o.valid.eq(valid & classes[cls]), o.payload.eq(beat)]
        m.d.comb += self.i.ready.eq(~Cat(stalled(o) for o in self.o).any())
        m.d.comb += self._events.drop_misaddressed.eq(valid & beat.last & (classes == 0))
        self._check(m, Mux(first, sorted_into, classes))
        return m

    def _check(self, m: Module, classes: Value) -> None:
        config = self.config
        m.submodules.crc = crc = CrcCheck(config.width, carry=len(classes))
        # Only frames that are ours matter, and most of their addresses' bits are constants.
        header = view(FrameHeader)
        m.d.comb += [
            header.esun.eq(self.i.p.header.esun),
            header.destination.eq(_address(config, self.i.p.header.destination[:PEER_BITS])),
            header.source.eq(_address(config, self.i.p.header.source[: config.peer_bits])),
            crc.i.valid.eq(fire(self.i)),
            *(crc.i.p[name].eq(self.i.p[name]) for name in _BEAT),
            crc.i.p.prefix.eq(_covered_header(m, header, config.ethertype)),
            crc.i.p.carry.eq(classes),
        ]
        verdict = crc.o.payload
        is_wrong = verdict.failed & ~verdict.marked & verdict.carry.any()
        m.d.comb += self._events.bad_crc.eq(crc.o.valid & is_wrong)
        for cls, failed in enumerate(self.failed):
            m.d.comb += [
                failed.valid.eq(crc.o.valid & verdict.carry[cls]),
                failed.payload.eq(verdict.failed | verdict.marked),
            ]
