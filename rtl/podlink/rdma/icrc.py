"""The invariant CRC, and the network header that it covers."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value, unsigned
from amaranth.lib import data

from ..esun.header import ECN_CAPABLE, ECN_CONGESTED
from ..esun.station import header_to, is_from_peer, sender_of
from ..lib.crc_trailer import CrcAppender, CrcChecker
from ..lib.stream import Stream, first_beat
from ..memory.port import PEER_BITS
from .config import WRITES, RdmaEngineConfig
from .wire import CONGESTION, ICRC, ICRC_BYTES, ICRC_PREFIX_BYTES, icrc_prefix


class Route(data.Struct):
    """What the network header needs to know of a packet."""

    peer: unsigned(PEER_BITS)
    port: unsigned(16)  # UDP's source port, which picks the path
    length: unsigned(16)  # UDP's
    cls: unsigned(1)
    spoilt: unsigned(1)  # counts on a last beat


class Source(data.Struct):
    """What the network header tells of one."""

    peer: unsigned(PEER_BITS)
    port: unsigned(16)
    length: unsigned(16)
    congested: unsigned(1)
    ours: unsigned(1)


def seal(m: Module, config: RdmaEngineConfig, xpu: Value, source: Stream, sink: Stream) -> None:
    """Gives each packet its ICRC and its network header, 3 cycles later."""
    m.submodules.appender = crc = CrcAppender(
        ICRC,
        config.width,
        poison=1,
        prefix_bytes=ICRC_PREFIX_BYTES,
        sideband={"route": Route},
        granule=ICRC_BYTES,
    )

    def header(route: Any) -> Any:
        is_write = route.cls == WRITES
        cos, ecn = Mux(is_write, config.request_cos, config.response_cos), is_write * ECN_CAPABLE
        made = header_to(m, config, peer=route.peer, xpu=xpu, cos=cos, ecn=ecn, label=route.port)
        m.d.comb += made.udp.length.eq(route.length)
        return made

    _pass(m, source, crc.i, congestion=-1)
    _pass(m, crc.o, sink, congestion=0)
    m.d.comb += [
        crc.i.p.bad.eq(source.p.sideband.spoilt),
        crc.i.p.route.eq(source.p.sideband),
        crc.i.p.prefix.eq(icrc_prefix(m, header(source.p.sideband))),
        sink.p.header.eq(header(crc.o.p.route)),
        sink.p.cls.eq(crc.o.p.route.cls),
    ]


def unseal(m: Module, config: RdmaEngineConfig, xpu: Value, source: Stream) -> CrcChecker:
    """A checker whose ``o`` has the packets without their ICRC, and a ``source`` for each."""
    m.submodules.checker = crc = CrcChecker(
        ICRC, config.width, prefix_bytes=ICRC_PREFIX_BYTES, sideband={"source": Source}
    )
    _pass(m, source, crc.i, congestion=-1)
    header, found = source.p.header, crc.i.p.source
    m.d.comb += [
        crc.i.p.prefix.eq(icrc_prefix(m, header)),
        found.peer.eq(sender_of(config, header)),
        found.port.eq(header.udp.source_port),
        found.length.eq(header.udp.length),
        found.congested.eq(header.ip.ecn == ECN_CONGESTED),
        found.ours.eq(is_from_peer(config, header, xpu)),
    ]
    return crc


def _pass(m: Module, source: Stream, sink: Stream, *, congestion: int) -> None:
    """Joins two packet streams but for their sidebands, and sets the BTH's congestion bits."""
    first: Signal = first_beat(m, source)
    m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
    m.d.comb += [sink.p[name].eq(source.p[name]) for name in ("data", "keep", "last", "bad")]
    with m.If(first):
        m.d.comb += sink.p.data[CONGESTION].eq(congestion)
