"""Packs TL flits and message words into half-segments, as they come (6.3.4)."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.stream import Stream, fire
from .format import BEAT_BITS, BEATS, SECTOR_BITS, SECTORS, SegmentHeader
from .ports import TL_FLIT
from .sectors import fills_half, overruns_half, rotate, shortfall, skew, spread, top_sectors


class Packer(wiring.Component):
    """Fills the half-segment of ``beat`` in each cycle in which ``advance`` is high.

    A half takes a word of ``words`` if it begins a segment, then the carry, which is what did not
    fit of the last TL flit, and then a flit of ``i``. The rest is zeros, and so is all of it unless
    the flit is ``open``. ``used`` says that it takes something. ``clear`` forgets the carry.

    Latency: ``half``, which is skewed, follows by ``LATENCY`` advances. ``segment`` is whole beside
    a segment's second half. ``advance``, ``open`` and ``words.valid`` pass through to ``i.ready``.
    """

    LATENCY = 3

    i: Stream
    words: Stream
    advance: Signal
    beat: Signal
    open: Signal
    clear: Signal
    used: Signal
    half: Signal
    segment: Any

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(TL_FLIT)),
                "words": In(stream.Signature(SECTOR_BITS)),
                **dict.fromkeys(("advance", "open", "clear"), In(1)),
                "beat": In(range(BEATS)),
                "used": Out(1),
                "half": Out(BEAT_BITS),
                "segment": Out(SegmentHeader),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        carry = Signal(range(SECTORS))
        alternate = Signal()
        crowded = Signal()
        take = Signal()
        first_half = ~self.beat[0]
        m.d.comb += [
            alternate.eq(self.open & first_half & self.words.valid),
            crowded.eq(alternate & (carry == SECTORS - 1)),
            self.words.ready.eq(self.advance & self.open & first_half),
            self.i.ready.eq(self.advance & self.open & ~crowded & ~fills_half(carry, self.beat)),
            take.eq(fire(self.i)),
            # Only a word or a carry keeps a flit out, so this need not wait for ``take``.
            self.used.eq(alternate | self.open & (self.i.valid | (carry != 0))),
        ]
        with m.If(self.clear):
            m.d.sync += carry.eq(0)
        with m.Elif(take):
            m.d.sync += carry.eq(carry + (alternate | shortfall(self.beat)))
        with m.Elif(self.advance & self.open):
            m.d.sync += carry.eq(overruns_half(carry, self.beat))

        self._label(m, alternate, crowded, take)
        self._place(m, carry, alternate, take)
        return m

    def _label(self, m: Module, alternate: Value, crowded: Value, take: Value) -> None:
        """Builds the segment header. After a ``crowded`` first half, the second is slot 0."""
        segment = view(SegmentHeader, reset_less=True)
        was_crowded = self._later(m, crowded)
        slot = Mux(take, Cat(self.i.p.tuser, 1), 0)
        with m.If(self.advance):
            with m.If(~self.beat[0]):
                m.d.sync += [segment.eq(0), segment.alternate.eq(alternate), segment.slot0.eq(slot)]
            with m.Elif(was_crowded):
                m.d.sync += segment.slot0.eq(slot)
            with m.Else():
                m.d.sync += segment.slot1.eq(slot)
        m.d.comb += self.segment.eq(self._later(m, segment.as_value(), self.LATENCY - 1))

    def _place(self, m: Module, carry: Value, alternate: Value, take: Value) -> None:
        """The carry and the new flit move up by the same amount, so they share one rotator."""
        carried = top_sectors(carry)
        fitting = ~Mux(alternate, Cat(carried[1:], 1), carried)
        amount = self._later(m, (carry + (alternate + skew(self.beat)))[:4])
        new_lanes = self._later(m, Mux(take, fitting, 0))
        old_lanes = self._later(m, Mux(self.open, carried, 0))
        new = self._later(m, self.i.p.data)
        old = Signal(BEAT_BITS, reset_less=True)
        with m.If(self.advance & self._later(m, take)):
            m.d.sync += old.eq(new)

        merged = new & spread(new_lanes) | old & spread(old_lanes)
        nudged = self._later(m, rotate(m, merged, amount[:2], 1))
        rotated = rotate(m, nudged, self._later(m, amount[2:]), 4)

        word = self._later(m, self.words.payload, 2)
        lane = skew(self.beat)
        word_lanes = self._later(m, Cat(alternate & ~lane, alternate & lane), 2)
        m.d.comb += self.half.eq(self._later(m, rotated | word.replicate(2) & spread(word_lanes)))

    def _later(self, m: Module, value: Value, advances: int = 1) -> Value:
        for _ in range(advances):
            register = Signal(len(value), name="staged", reset_less=True)
            with m.If(self.advance):
                m.d.sync += register.eq(value)
            value = register
        return value
