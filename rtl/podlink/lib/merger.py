"""Joins pieces of any length into whole beats."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from .bits import at_most, low_ones, named, view
from .lanes import lanes_between, mirror, permute, steering
from .stream import SkidBuffer, Stream, fire, packets, stalled


class Merger(wiring.Component):
    """Packs pieces into beats without gaps. A piece is bytes of a beat, and never nothing.

    With ``head_words``, a piece may have a head too. That goes in together with the data behind
    it, so it costs no cycles beyond its bytes.

    Latency: 2 cycles. Throughput: 1 piece and 1 beat per cycle.
    Reset: a packet in progress is forgotten. No output depends combinationally on an input.
    """

    i: Stream
    o: Stream

    def __init__(
        self, width: int, sideband: Any, *, head_words: int = 0, word_bytes: int = 4
    ) -> None:
        self.width, self.lanes, self.word_bytes = width, width // 8, word_bytes
        self.head_bytes = head_words * word_bytes
        self.capacity = 2 * self.lanes + self.head_bytes
        self._carried = {
            "data": width,
            "last": 1,
            "sideband": sideband,  # the same for every piece of a packet
        }
        piece = {
            "lane": range(self.lanes),  # the first byte of data to append
            "count": range(self.lanes + 1),
            "log_element": 2,  # reverse the bytes of each aligned element of data
            "round": 1,  # then append zeros up to a whole word
        }
        if head_words:
            self._carried["head"] = 8 * self.head_bytes  # zero past head_bytes; starts on a word
            piece["head_bytes"] = range(self.head_bytes + 1)
        pieces = stream.Signature(data.StructLayout(self._carried | piece))
        super().__init__({"i": In(pieces), "o": Out(packets(width, sideband=sideband))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._merge(m, self._place(m))
        return m

    def _place(self, m: Module) -> Stream:
        """Works out where each piece lands, counting from the start of the beat that it joins."""
        lane, position = range(self.lanes), range(self.capacity + 1)
        places = dict.fromkeys(("data_start", "data_end", "end"), position)
        layout = data.StructLayout(
            self._carried | places | {"start": lane, "switches": self.lanes - 1}
        )
        m.submodules.placed = placed = SkidBuffer(layout)
        piece, place = self.i.payload, placed.i.payload

        start = Signal(lane)
        data_start = named(m, start + piece.head_bytes if self.head_bytes else start)
        data_end = named(m, data_start + piece.count)
        end = Mux(piece.round, (data_end + self.word_bytes - 1) & -self.word_bytes, data_end)
        turn = named(m, (piece.lane - data_start)[: len(start)])
        flip = named(m, mirror(piece.log_element))
        m.d.comb += [
            placed.i.valid.eq(self.i.valid),
            self.i.ready.eq(placed.i.ready),
            *(place[name].eq(piece[name]) for name in self._carried),
            place.start.eq(start),
            place.data_start.eq(data_start),
            place.data_end.eq(data_end),
            place.end.eq(end),
            place.switches.eq(steering(self.lanes, lambda lane: (lane + turn) ^ flip)),
        ]
        with m.If(fire(self.i)):
            m.d.sync += start.eq(Mux(piece.last, 0, end))
        return placed.o

    def _merge(self, m: Module, source: Stream) -> None:
        lanes, piece = self.lanes, source.payload
        held = [Signal(8, name=f"held{n}", reset_less=True) for n in range(self.capacity)]
        sideband = view(piece.sideband.shape(), reset_less=True)
        fill = Signal(range(self.capacity + 1))
        closed = Signal()  # `held` has the packet's last byte
        last = Signal()  # and no more than a beat
        has_room = Signal(init=1)  # a piece goes in once less than a beat will remain
        enters = source.valid & has_room
        m.d.comb += [
            self.o.p.data.eq(Cat(held[:lanes])),
            self.o.p.keep.eq(low_ones(fill, lanes)),
            self.o.p.last.eq(last),
            self.o.p.sideband.eq(sideband),
            source.ready.eq(has_room & ~stalled(self.o)),
        ]

        def hold(count: Any, gone: int, is_closed: Any) -> list[Any]:
            """Updates the state for ``count - gone`` bytes."""
            ends = is_closed & at_most(count, gone + lanes)
            return [
                fill.eq(count - gone),
                closed.eq(is_closed),
                last.eq(ends),
                self.o.valid.eq(is_closed | ~at_most(count, gone + lanes - 1)),
                has_room.eq(Mux(is_closed, ends, at_most(count, gone + 2 * lanes - 1))),
            ]

        with m.If(~stalled(self.o)):
            with m.If(enters):
                m.d.sync += [*hold(piece.end, 0, piece.last), sideband.eq(piece.sideband)]
            with m.Elif(last):
                m.d.sync += hold(Const(0, len(fill)), 0, Const(0))
            with m.Elif(self.o.valid):
                m.d.sync += hold(fill, lanes, closed)

        turned = permute(m, piece.data, piece.switches)
        is_new, is_data = Signal(self.capacity), Signal(self.capacity)
        head = Signal(8 * self.capacity)
        m.d.comb += [
            is_new.eq(Mux(enters, ~low_ones(piece.start, self.capacity), 0)),
            is_data.eq(lanes_between(piece.data_start, piece.data_end, self.capacity)),
        ]
        if self.head_bytes:
            low = exact_log2(self.word_bytes)
            m.d.comb += head.eq(piece.head << Cat(Const(0, 3 + low), piece.start[low:]))
        for n, byte in enumerate(held):
            new = Mux(is_data[n], turned.word_select(n % lanes, 8), head.word_select(n, 8))
            following = held[n + lanes] if n + lanes < self.capacity else new
            with m.If(Mux(self.o.valid, self.o.ready, is_new[n])):
                m.d.sync += byte.eq(Mux(is_new[n], new, following))
