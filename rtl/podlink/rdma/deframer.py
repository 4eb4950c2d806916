"""Checks each packet that arrives, and keeps the writes until they can be placed."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..ethernet.format import CREDIT_BYTES
from ..ethernet.scan import beat_position
from ..lib.bits import at_most, named, view
from ..lib.counters import count_first, counter_layout
from ..lib.fifo import Fifo
from ..lib.stream import Stream, forward, packets
from ..memory.port import PEER_BITS
from . import wire
from .config import RdmaEngineConfig
from .icrc import Source, unseal
from .records import Arrival, Kind, Reply
from .wire import HEADER_BYTES, MOST_HEADER_BYTES, Opcode, parse, size_of

_LEAST_CHARGE = 2 * CREDIT_BYTES
"""What the link charges for the shortest write."""


def word_layout(config: RdmaEngineConfig) -> data.StructLayout:
    return data.StructLayout({"data": config.width, "last": 1})


class Deframer(wiring.Component):
    """Gives a sound write's headers on ``arrivals`` and its beats on ``words``, or a reply.

    It never stalls ``i``. ``held`` is how full its buffers are, in beats.

    Latency: 4 cycles from a last beat to a reply, and 5 to a write.
    """

    COUNTERS: ClassVar = {
        "drop_damaged": "Packets that came marked as bad",
        "drop_icrc": "Packets with a good FCS and a wrong ICRC",
        "drop_misaddressed": "Packets for another XPU or UDP port, or from no peer",
        "drop_queue_pair": "Packets for another queue pair or partition than their sender's",
        "drop_malformed": "Packets with an unknown opcode or version, or whose lengths disagree",
        "drop_no_room": "Writes that found the buffer full, as only flow control prevents",
    }

    i: Stream
    arrivals: Stream
    words: Stream
    replies: Stream
    held: Signal
    xpu: Signal
    counters: Any

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(packets(config.width, header=config.network.record)),
                "arrivals": Out(stream.Signature(Arrival)),
                "words": Out(stream.Signature(word_layout(config))),
                "replies": Out(stream.Signature(Reply, always_ready=True)),
                "held": Out(16),
                "xpu": In(PEER_BITS),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.words = words = Fifo(
            word_layout(config), config.buffer_bytes // config.lanes, staged=True, latency=2
        )
        m.submodules.arrivals = arrivals = Fifo(
            Arrival, config.buffer_bytes // _LEAST_CHARGE, latency=2
        )
        forward(m, words.o, self.words)
        forward(m, arrivals.o, self.arrivals)
        charged = arrivals.level * (_LEAST_CHARGE // config.lanes)
        m.d.sync += self.held.eq(Mux(charged > words.level, charged, words.level))

        # A beat waits a cycle, so the headers are complete when the last one is judged.
        checker = unseal(m, config, self.xpu, self.i)
        image, source = self._capture(m, checker.o)
        marked, failed, overflowed = Signal(), Signal(), Signal()
        word = view(word_layout(config), reset_less=True)
        m.d.sync += [
            words.i.valid.eq(checker.o.valid),
            word.eq(Cat(checker.o.p.data, checker.o.p.last)),
            marked.eq(checker.marked),
            failed.eq(checker.failed),
        ]
        ends, lacks_room = named(m, words.i.valid & word.last, "ends"), overflowed | ~words.i.ready
        with m.If(words.i.valid):
            m.d.sync += overflowed.eq(lacks_room & ~ends)

        bth = parse(m, wire.Bth, image, 0)
        is_write = bth.opcode.matches(Opcode.WRITE, Opcode.WRITE_WITH_IMMEDIATE)
        fits = self._read(m, image, bth, source, arrivals.i.p, self.replies.p)
        causes = {
            "drop_damaged": marked,
            "drop_icrc": failed,
            "drop_misaddressed": ~source.ours,
            "drop_malformed": ~fits | (bth.version != 0),
            "drop_queue_pair": (bth.qp != wire.FIRST_QP + source.peer) | ~bth.partition[:15].all(),
            "drop_no_room": is_write & (lacks_room | ~arrivals.i.ready),
        }
        count_first(m, self.counters, ends, causes)
        is_sound = named(m, ends & ~Cat(causes.values()).any(), "is_sound")
        m.d.comb += [
            checker.o.ready.eq(1),
            words.i.p.eq(word),
            words.commit.eq(is_sound & is_write),
            words.discard.eq(ends & ~words.commit),
            arrivals.i.valid.eq(words.commit),
            self.replies.valid.eq(is_sound & ~is_write),
        ]
        return m

    def _capture(self, m: Module, beats: Stream) -> tuple[Value, Any]:
        """The first bytes of the packet, and where it is from."""
        position = beat_position(m, beats, MOST_HEADER_BYTES)
        image, source = Signal(8 * MOST_HEADER_BYTES), view(Source, reset_less=True)
        width = self.config.width
        for n in range(len(position)):
            with m.If(beats.valid & position[n]):
                m.d.sync += image[n * width :][:width].eq(beats.p.data)
                if n == 0:
                    m.d.sync += source.eq(beats.p.source)
        return image, source

    def _read(
        self, m: Module, image: Value, bth: Any, source: Any, arrival: Any, reply: Any
    ) -> Value:
        """Fills in both records. Returns whether the opcode is known and the lengths agree."""
        behind = size_of(wire.Bth)
        shapes = wire.Reth, wire.Sack, wire.Nack, wire.Aeth
        reth, sack, nack, aeth = (parse(m, shape, image, behind) for shape in shapes)
        for origin in arrival.origin, reply.origin:
            m.d.comb += [origin[name].eq(source[name]) for name in ("peer", "port", "congested")]
            m.d.comb += origin.psn.eq(bth.psn)
        m.d.comb += [
            *(arrival[name].eq(reth[name]) for name in ("address", "length", "key")),
            arrival.immediate.eq(parse(m, 32, image, HEADER_BYTES[Opcode.WRITE])),
            arrival.has_immediate.eq(bth.opcode == Opcode.WRITE_WITH_IMMEDIATE),
            arrival.ack_request.eq(bth.ack_request),
            *(reply[name].eq(sack[name]) for name in ("cack", "base", "map")),
            reply.origin.congested.eq(sack.congested),
        ]
        fits = Signal()

        def is_whole(opcode: Opcode, data_bytes: Any = 0) -> Value:
            return source.length == wire.udp_length(HEADER_BYTES[opcode], data_bytes)

        with m.Switch(bth.opcode):
            for opcode in Opcode.WRITE, Opcode.WRITE_WITH_IMMEDIATE:
                with m.Case(opcode):
                    is_padded = (reth.length + bth.pad)[:2] == 0
                    is_short = at_most(reth.length, self.config.mtu)
                    m.d.comb += fits.eq(is_short & is_padded & is_whole(opcode, arrival.length))
            with m.Case(Opcode.SACK):
                m.d.comb += [fits.eq(is_whole(Opcode.SACK)), reply.kind.eq(Kind.SACK)]
            with m.Case(Opcode.NACK):
                m.d.comb += [fits.eq(is_whole(Opcode.NACK)), reply.kind.eq(Kind.NACK)]
                m.d.comb += reply.code.eq(nack.reason)
            with m.Case(Opcode.ACKNOWLEDGE):
                is_fatal = aeth.syndrome.matches(*wire.Syndrome)
                m.d.comb += [
                    fits.eq(is_whole(Opcode.ACKNOWLEDGE) & is_fatal),
                    reply.kind.eq(Kind.NAK),
                ]
                m.d.comb += reply.code.eq(aeth.syndrome)
        return fits
