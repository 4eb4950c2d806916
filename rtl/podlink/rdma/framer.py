"""Makes packets of writes and of replies."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.arbiter import RoundRobin
from ..lib.bits import at_most, encode_one_hot, reverse_bytes, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.merger import Merger
from ..lib.relay import relay
from ..lib.stream import Stream, channel, fire, forward, packets, stalled
from ..memory.port import PEER_BITS, Status
from . import wire
from .config import PATHS, REPLIES, WRITES, RdmaEngineConfig
from .connections import row_lookup
from .icrc import Route
from .puller import chunk_layout
from .records import Failure, Kind, Packet, Reply
from .wire import HEADER_BYTES, MOST_HEADER_BYTES, Opcode


class Framer(wiring.Component):
    """Puts the headers in front of each packet's ``chunks``. Replies go first.

    A write begins once its first chunk is here. Each takes the next path that is not in
    ``paths_off``, and a reply the path of the packet that drew it. A write whose read has failed
    leaves ``spoilt``, and shows on ``failure``. One whose connection has failed is discarded, even
    while its class is stopped.

    Latency: 3 cycles. Throughput: 1 beat per cycle, and 1 cycle more for each packet.
    """

    COUNTERS: ClassVar = {
        "writes_sent": "Packets with data",
        "replies_sent": "SACKs, NACKs, NAKs",
        "drop_failed": "Packets whose connection failed before they could leave",
    }

    writes: Stream
    chunks: Stream
    replies: Stream
    o: Stream
    failure: Stream
    row: Any
    stop: Signal
    paths_off: Signal
    xpu: Signal
    counters: Any

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        self._image = Signal(8 * MOST_HEADER_BYTES, reset_less=True)  # the headers yet to go
        self._left = Signal(range(MOST_HEADER_BYTES + 1), reset_less=True)
        self._route = view(Route, name="route", reset_less=True)
        super().__init__(
            {
                "writes": In(stream.Signature(Packet)),
                "chunks": In(stream.Signature(chunk_layout(config))),
                "replies": In(stream.Signature(Reply)),
                "o": Out(packets(config.width, sideband=Route)),
                "failure": Out(stream.Signature(Failure)),
                "row": Out(row_lookup(config)),
                "stop": In(2),
                "paths_off": In(PATHS),
                "xpu": In(PEER_BITS),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, image, left, route = self.config, self._image, self._left, self._route
        m.submodules.merger = merger = Merger(config.width, Route)
        forward(m, merger.o, self.o)
        events = event_flags(self.COUNTERS)
        count_events(m, self.counters, events)
        is_looked_up, has_failed = Signal(), self.row.data.status != Status.OK
        m.d.sync += is_looked_up.eq(stalled(self.writes))
        m.d.comb += [
            self.row.addr.eq(self.writes.p.peer),
            events.writes_sent.eq(fire(self.writes) & ~has_failed),
            events.drop_failed.eq(fire(self.writes) & has_failed),
            events.replies_sent.eq(fire(self.replies)),
        ]

        failure = channel(Failure, "failure")
        forward(m, relay(m, failure), self.failure)
        piece, chunk, write = merger.i.p, self.chunks.p, self.writes.p
        psn, has_data = Signal.like(write.psn, reset_less=True), Signal(reset_less=True)
        m.d.comb += piece.sideband.eq(route)
        m.d.comb += [failure.p.mark.peer.eq(route.peer), failure.p.mark.psn.eq(psn)]
        m.d.comb += failure.p.status.eq(chunk.status)

        with m.FSM():
            with m.State("CHOOSE"):
                can_write = is_looked_up & (self.chunks.valid | (write.length == 0))
                with m.If(self.replies.valid & ~self.stop[REPLIES]):
                    self._begin_reply(m)
                    m.d.sync += has_data.eq(0)
                    m.next = "HEADERS"
                with m.Elif(can_write & has_failed):
                    m.d.comb += self.writes.ready.eq(1)
                    with m.If(write.length != 0):
                        m.next = "DISCARD"
                with m.Elif(can_write & ~self.stop[WRITES]):
                    self._begin_write(m)
                    m.d.sync += [has_data.eq(write.length != 0), psn.eq(write.psn)]
                    m.next = "HEADERS"

            with m.State("DISCARD"):
                m.d.comb += self.chunks.ready.eq(1)
                with m.If(self.chunks.valid & chunk.last):
                    m.next = "CHOOSE"

            with m.State("HEADERS"):
                ends = at_most(left, config.lanes)
                m.d.comb += [
                    merger.i.valid.eq(1),
                    piece.data.eq(image),
                    piece.count.eq(Mux(ends, left, config.lanes)),
                    piece.last.eq(ends & ~has_data),
                ]
                with m.If(merger.i.ready):
                    m.d.sync += [image.eq(image >> config.width), left.eq(left - config.lanes)]
                    with m.If(piece.last):
                        m.next = "CHOOSE"
                    with m.Elif(ends):
                        m.next = "DATA"

            with m.State("DATA"):
                failed = chunk.status != Status.OK
                m.d.comb += [
                    merger.i.valid.eq(self.chunks.valid & failure.ready),
                    self.chunks.ready.eq(merger.i.ready & failure.ready),
                    *(piece[name].eq(chunk[name]) for name in ("data", "lane", "count", "last")),
                    piece.round.eq(chunk.last),
                    piece.sideband.spoilt.eq(route.spoilt | failed),
                    failure.valid.eq(fire(merger.i) & failed & ~route.spoilt),
                ]
                with m.If(fire(merger.i)):
                    m.d.sync += route.spoilt.eq(piece.sideband.spoilt)
                    with m.If(chunk.last):
                        m.next = "CHOOSE"
        return m

    def _begin(self, m: Module, bth: Any, opcode: Opcode, *rest: Any, data: Any = 0) -> None:
        m.d.comb += [
            bth.opcode.eq(opcode),
            bth.partition.eq(wire.PARTITION),
            bth.qp.eq(wire.FIRST_QP + self.xpu),
        ]
        m.d.sync += [
            self._image.eq(Cat(reverse_bytes(header) for header in (bth, *rest))),
            self._left.eq(HEADER_BYTES[opcode]),
            self._route.length.eq(wire.udp_length(HEADER_BYTES[opcode], data)),
            self._route.spoilt.eq(0),
        ]

    def _begin_write(self, m: Module) -> None:
        write, route = self.writes.p, self._route
        bth, reth = view(wire.Bth), view(wire.Reth)
        m.d.comb += [
            self.writes.ready.eq(1),
            *(bth[name].eq(write[name]) for name in ("psn", "again", "ack_request")),
            bth.pad.eq(-write.length),
            reth.address.eq(write.remote_address),
            reth.key.eq(write.key),
            reth.length.eq(write.length),
        ]
        m.d.sync += [route.peer.eq(write.peer), route.cls.eq(WRITES)]
        m.d.sync += route.port.eq(wire.FIRST_PATH_PORT | self._next_path(m))
        with m.If(write.has_immediate):
            self._begin(
                m, bth, Opcode.WRITE_WITH_IMMEDIATE, reth, write.immediate, data=write.length
            )
        with m.Else():
            self._begin(m, bth, Opcode.WRITE, reth, data=write.length)

    def _next_path(self, m: Module) -> Value:
        """With every path off, it is path 0."""
        m.submodules.paths = paths = RoundRobin(PATHS)
        m.d.comb += [paths.requests.eq(~self.paths_off), paths.advance.eq(1)]
        return encode_one_hot(paths.grant)

    def _begin_reply(self, m: Module) -> None:
        reply, origin, route = self.replies.p, self.replies.p.origin, self._route
        bth, echo, sack, nack, aeth = map(
            view, (wire.Bth, wire.Echo, wire.Sack, wire.Nack, wire.Aeth)
        )
        m.d.sync += [route.peer.eq(origin.peer), route.port.eq(origin.port), route.cls.eq(REPLIES)]
        m.d.comb += [
            self.replies.ready.eq(1),
            bth.psn.eq(Mux(reply.kind == Kind.SACK, reply.cack, origin.psn)),
            echo.port.eq(origin.port),
            echo.requester.eq(wire.FIRST_QP + self.xpu),
            echo.responder.eq(wire.FIRST_QP + origin.peer),
            *(sack[name].eq(reply[name]) for name in ("cack", "base", "map")),
            sack.echo.eq(echo),
            sack.trigger.eq(origin.psn - reply.cack),
            sack.congested.eq(origin.congested),
            sack.window.eq(self.config.window // 128),
            nack.echo.eq(echo),
            nack.psn.eq(origin.psn),
            nack.reason.eq(reply.code),
            aeth.syndrome.eq(reply.code),
        ]
        with m.If(reply.kind == Kind.SACK):
            self._begin(m, bth, Opcode.SACK, sack)
        with m.Elif(reply.kind == Kind.NACK):
            self._begin(m, bth, Opcode.NACK, nack)
        with m.Else():
            self._begin(m, bth, Opcode.ACKNOWLEDGE, aeth)
