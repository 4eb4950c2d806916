"""Writes each packet's data where its own header says."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import low_ones, named, view
from ..lib.fifo import Fifo
from ..lib.merger import Merger
from ..lib.stream import Stream, fire, first_beat, forward
from ..memory.port import BLOCK_BYTES, Op, request_layout
from ..memory.tickets import TICKET_BITS
from .config import RdmaEngineConfig
from .deframer import word_layout
from .records import LENGTH_BITS, Placement
from .wire import HEADER_BYTES, Opcode


class Placer(wiring.Component):
    """Moves the data of ``words`` to its natural lanes, and makes a write of each block.

    Latency: 3 cycles. Throughput: 1 beat per cycle, and 1 cycle more for an unaligned packet.
    """

    placements: Stream
    words: Stream
    tickets: Stream
    requests: Stream

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "placements": In(stream.Signature(Placement)),
                "words": In(stream.Signature(word_layout(config))),
                "tickets": In(stream.Signature(TICKET_BITS)),
                "requests": Out(stream.Signature(request_layout(config.width))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.placements = placements = Fifo(Placement, 2)
        m.submodules.merger = merger = Merger(self.config.width, Placement)
        forward(m, self.placements, placements.i)
        self._align(m, placements.o, merger.i)
        self._cut(m, merger.o)
        return m

    def _align(self, m: Module, placements: Stream, pieces: Stream) -> None:
        """Strips the headers and the padding. A filler ahead of the data pushes it into place."""
        config, words, placement, piece = self.config, self.words, placements.p, pieces.p
        passed, filled = Signal(LENGTH_BITS), Signal()
        sizes = HEADER_BYTES[Opcode.WRITE_WITH_IMMEDIATE], HEADER_BYTES[Opcode.WRITE]
        start, end = Signal(signed(LENGTH_BITS + 1)), Signal(signed(LENGTH_BITS + 1))
        m.d.comb += [
            start.eq(Mux(placement.has_immediate, *sizes) - passed),
            end.eq(start + placement.length),
            piece.data.eq(words.p.data),
            piece.sideband.eq(placement),
            placements.ready.eq(fire(words) & words.p.last),
        ]
        filler, has_data = placement.address[: config.lane_bits], placement.length != 0
        with m.If(placements.valid & words.valid):
            with m.If(has_data & filler.any() & ~filled):
                m.d.comb += [pieces.valid.eq(1), piece.count.eq(filler)]
                m.d.sync += filled.eq(pieces.ready)
            with m.Else():
                m.d.comb += [
                    pieces.valid.eq(has_data & (start < config.lanes) & (end > 0)),
                    piece.lane.eq(Mux(start > 0, start, 0)),
                    piece.last.eq(end <= config.lanes),
                    piece.count.eq(Mux(piece.last, end, config.lanes) - piece.lane),
                    words.ready.eq(pieces.ready),
                ]
        with m.If(placements.ready):
            m.d.sync += [passed.eq(0), filled.eq(0)]
        with m.Elif(fire(words)):
            m.d.sync += passed.eq(passed + config.lanes)

    def _cut(self, m: Module, beats: Stream) -> None:
        config, request = self.config, self.requests.p
        first = first_beat(m, beats)
        rest: Any = view(Placement, name="rest")
        later = view(Placement, reset_less=True)
        word = Signal(range(config.block_beats))  # of this write
        room = named(m, BLOCK_BYTES - rest.address[:8], "room")
        skipped = Mux(first, low_ones(rest.address[: config.lane_bits], config.lanes), 0)
        ends_block = rest.address[config.lane_bits : 8] + word == config.block_beats - 1
        m.d.comb += [
            rest.eq(Mux(first, beats.p.sideband, later)),
            self.requests.valid.eq(beats.valid & self.tickets.valid),
            beats.ready.eq(self.requests.ready & self.tickets.valid),
            self.tickets.ready.eq(fire(beats) & request.last),
            request.data.eq(beats.p.data),
            request.strobe.eq(beats.p.keep & ~skipped),
            request.last.eq(beats.p.last | ends_block),
            request.op.eq(Op.WRITE),
            request.peer.eq(rest.peer),
            request.tag.eq(Cat(self.tickets.p, Op.WRITE)),
            request.address.eq(rest.address),
            request.size.eq(Mux(rest.length <= room, rest.length, room)),
        ]
        with m.If(fire(beats)):
            m.d.sync += [later.eq(rest), word.eq(Mux(request.last, 0, word + 1))]
            with m.If(request.last):
                m.d.sync += [
                    later.address.eq(rest.address + room),
                    later.length.eq(rest.length - room),
                ]
