"""Random access to the few beats of a packet that are being parsed."""

from typing import Any

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, named, view
from ..lib.stream import Stream, fire

WORD_BITS = 32

MAX_PACKET_BYTES = 8192
"""A longer packet is consumed, and counts as damaged."""

CURSOR_BITS = 13
"""Holds any word's place in a packet, plus any length that a header may state."""

_BEATS = 4


def word_beats(width: int, sideband: Any) -> stream.Signature:
    """A packet that is read in words. Its last beat is ``missing`` so many, wholly or in part."""
    missing = range(width // WORD_BITS + 1)
    beat = {"data": width, "missing": missing, "last": 1, "sideband": sideband}
    return stream.Signature(data.StructLayout(beat))


class Ring(wiring.Component):
    """Holds the latest four beats of one packet in a ring of registers.

    ``cursor`` is the first word that is still needed, unless the rest is ``unwanted``; it only
    rises. ``window`` has the ``words`` from there on or, with ``further``, those behind them.
    ``reached`` says that there is no point in waiting longer for the words before the cursor, and
    ``has_window`` says that of the window and one word more.
    Once the packet has ``ended``, ``overrun`` says that it has no word at the cursor, and
    ``finish`` lets the next one in. No beat is taken in the cycle after ``pause``.

    Latency: 1 cycle. Throughput: 1 beat per cycle within a packet. ``i.ready`` depends on no input.
    """

    i: Stream
    cursor: Signal
    further: Signal
    unwanted: Signal
    pause: Signal
    finish: Signal
    data: Signal
    window: Signal
    reached: Signal
    has_window: Signal
    ended: Signal
    overrun: Signal
    at_limit: Signal
    oversize: Signal
    sideband: Any

    def __init__(self, width: int, sideband: Any, *, words: int) -> None:
        self.width, self.words = width, words
        super().__init__(
            {
                "i": In(word_beats(width, sideband)),
                "cursor": In(CURSOR_BITS),
                "further": In(1),
                "unwanted": In(1),
                "pause": In(1),
                "finish": In(1),
                "data": Out(_BEATS * width),  # begins with the packet, until the cursor leaves it
                "window": Out(words * WORD_BITS),
                "reached": Out(1),
                "has_window": Out(1),
                "ended": Out(1),
                "overrun": Out(1),
                "at_limit": Out(1),  # any further beat makes the packet `oversize`
                "oversize": Out(1),
                "sideband": Out(sideband),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat_words = self.width // WORD_BITS
        beats = [Signal(self.width, name=f"beat{n}", reset_less=True) for n in range(_BEATS)]
        sideband = view(self.i.p.sideband.shape(), reset_less=True)
        missing = Signal.like(self.i.p.missing, reset_less=True)
        rows = Signal(range(8 * MAX_PACKET_BYTES // self.width + 1))
        with m.If(fire(self.i)):
            m.d.sync += [
                rows.eq(rows + ~self.at_limit),
                self.ended.eq(self.i.p.last),
                self.oversize.eq(self.at_limit),
                missing.eq(self.i.p.missing),
                sideband.eq(self.i.p.sideband),
            ]
            for n, beat in enumerate(beats):
                with m.If(rows[: exact_log2(_BEATS)] == n):
                    m.d.sync += beat.eq(self.i.p.data)
        with m.If(self.finish):
            m.d.sync += [rows.eq(0), self.ended.eq(0)]

        ahead = Signal(CURSOR_BITS)  # of the cursor, in words
        behind = Signal()
        is_near = ahead[len(missing) :] == 0
        m.d.comb += [
            Cat(ahead, behind).eq(Cat(Const(0, exact_log2(beat_words)), rows) - self.cursor),
            self.data.eq(Cat(beats)),
            self.window.eq(self._window(m)),
            self.reached.eq(self.ended | ~behind),
            self.has_window.eq(self.ended | ~behind & ~at_most(ahead, self.words)),
            self.overrun.eq(behind | is_near & (ahead[: len(missing)] <= missing)),
            self.at_limit.eq(rows[-1]),
            self.sideband.eq(sideband),
        ]

        fits_one, fits_two = (at_most(ahead, (_BEATS - n) * beat_words) for n in (1, 2))
        has_room = self.unwanted | behind | Mux(fire(self.i), fits_two, fits_one)
        may_take = Signal()
        m.d.sync += may_take.eq(~self.pause & (self.ended | has_room) | self.at_limit & ~self.ended)
        m.d.comb += self.i.ready.eq(may_take & ~self.ended)
        return m

    def _window(self, m: Module) -> Value:
        """Deals the ring's words out to banks, so that the window has one from each."""
        bits = exact_log2(self.words)
        words = [self.data[n : n + WORD_BITS] for n in range(0, len(self.data), WORD_BITS)]
        at = self.cursor[: exact_log2(len(words))]
        first, row = at[:bits], named(m, (at[bits:] + self.further)[: len(at) - bits])
        if not bits:
            return Array(words)[row]
        banks = Array(
            named(
                m,
                Array(words[bank :: 1 << bits])[(row + ~at_most(first, bank))[: len(row)]],
                "bank",
            )
            for bank in range(1 << bits)
        )
        return Cat(banks[(first + n)[:bits]] for n in range(self.words))
