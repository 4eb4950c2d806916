"""Joins pieces of any length into whole beats."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from .bits import low_ones, mask_bytes, view
from .stream import Stream, fire, packets

WORD_BYTES = 4


def piece_layout(width: int, head_words: int, sideband: Any) -> data.StructLayout:
    """What :class:`Merger` appends in one cycle: a head, then bytes of a beat. Never nothing."""
    lanes = width // 8
    return data.StructLayout(
        {
            "head": head_words * WORD_BYTES * 8,  # zero past head_bytes; starts on a word
            "head_bytes": range((head_words * WORD_BYTES or lanes - 1) + 1),
            "data": width,
            "lane": range(lanes),  # the first byte of data to append
            "count": range(lanes + 1),
            "round": 1,  # then append zeros up to a whole word
            "last": 1,
            "sideband": sideband,  # the same for every piece of a packet
        }
    )


class Merger(wiring.Component):
    """Packs pieces into beats without gaps. Unused lanes are zero.

    A head goes in together with the data behind it, so headers cost no cycles beyond their bytes.
    With no ``head_words``, ``head_bytes`` skips lanes, which moves a packet to any alignment.

    Latency: 1 cycle. Throughput: 1 piece and 1 beat per cycle. ``o.ready`` reaches ``i.ready``.
    Reset: a packet in progress is forgotten.
    """

    i: Stream
    o: Stream

    def __init__(self, width: int, sideband: Any, *, head_words: int = 0) -> None:
        self.width, self.sideband, self.head_words = width, sideband, head_words
        super().__init__(
            {
                "i": In(stream.Signature(piece_layout(width, head_words, sideband))),
                "o": Out(packets(width, sideband=sideband)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes, piece = self.width // 8, self.i.payload
        capacity = 2 * lanes + self.head_words * WORD_BYTES
        held = Signal(capacity * 8, reset_less=True)
        sideband = view(self.sideband, reset_less=True)
        fill = Signal(range(capacity + 1))
        closed = Signal()  # `held` has the packet's last byte

        m.d.comb += [
            self.o.valid.eq(closed | (fill >= lanes)),
            self.o.p.data.eq(held),
            self.o.p.keep.eq(low_ones(fill, lanes)),
            self.o.p.last.eq(closed & (fill <= lanes)),
            self.o.p.sideband.eq(sideband),
        ]
        # A piece goes in once less than a beat will remain. Where it lands is thus known early.
        leaves_little = Mux(closed, fill <= lanes, fill < 2 * lanes)
        m.d.comb += self.i.ready.eq(~self.o.valid | self.o.ready & leaves_little)
        start = Mux(closed, 0, fill[: exact_log2(lanes)])
        rest = Mux(closed | (fill == 0), 0, Mux(fill >= lanes, held >> self.width, held))

        data_start = start + piece.head_bytes
        end = data_start + piece.count
        shift = Signal(range(capacity + lanes))
        payload = Signal(self.width)
        wanted = (low_ones(piece.count, lanes) << piece.lane)[:lanes]
        m.d.comb += [
            shift.eq(data_start + lanes - piece.lane),
            payload.eq(mask_bytes(piece.data, wanted)),
        ]
        merged = rest | (payload << Cat(Const(0, 3), shift))[self.width :]
        if self.head_words:
            merged |= piece.head << Cat(Const(0, 5), start[2:])

        with m.If(fire(self.i)):
            m.d.sync += [
                held.eq(merged),
                fill.eq(Mux(piece.round, (end + WORD_BYTES - 1) & -WORD_BYTES, end)),
                closed.eq(piece.last),
                sideband.eq(piece.sideband),
            ]
        with m.Elif(fire(self.o)):
            m.d.sync += [held.eq(held >> self.width), fill.eq(fill - lanes)]
            with m.If(self.o.p.last):
                m.d.sync += [fill.eq(0), closed.eq(0)]
        return m
