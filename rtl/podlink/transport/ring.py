"""Random access to the few beats of a packet that are being parsed."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import count_low_ones, view
from ..lib.stream import Stream, fire, packets

MAX_PACKET_BYTES = 8192
"""A longer packet is consumed, and counts as damaged."""

POSITION_BITS = 15
"""Holds any position in a packet, plus any length that a header may state."""

_BEATS = 4


class Ring(wiring.Component):
    """Holds the latest four beats of one packet in a ring of registers.

    ``floor`` is the first byte that is still needed; it only rises. ``length`` bytes have come,
    and ``ended`` says that they are all. ``finish``, only while ``ended``, lets the next packet in.

    Latency: 1 cycle. Throughput: 1 beat per cycle, also from one packet to the next.
    ``floor`` and ``finish`` reach ``i.ready``.
    """

    i: Stream
    floor: Signal
    finish: Signal
    length: Signal
    ended: Signal
    bad: Signal
    sideband: Any
    data: Signal

    def __init__(self, width: int, sideband: Any) -> None:
        self.width = width
        super().__init__(
            {
                "i": In(packets(width, sideband=sideband)),
                "floor": In(POSITION_BITS),
                "finish": In(1),
                "length": Out(POSITION_BITS),
                "ended": Out(1),
                "bad": Out(1),
                "sideband": Out(sideband),
                "data": Out(_BEATS * width),
            }
        )

    def bytes_at(self, position: Value, count: int, *, aligned_to: int = 1) -> Value:
        """``count`` bytes from ``position``. Those outside the ring are undefined."""
        skipped = exact_log2(aligned_to)
        shift = Cat(Const(0, 3 + skipped), position[skipped : exact_log2(len(self.data) // 8)])
        return Cat(self.data, self.data[: count * 8]).bit_select(shift, count * 8)

    def has(self, end: Value | int) -> Value:
        """Whether there is no point in waiting longer for the bytes before ``end``."""
        return self.ended | (self.length >= end)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lane_bits = exact_log2(self.width // 8)
        beats = [Signal(self.width, name=f"beat{n}", reset_less=True) for n in range(_BEATS)]
        sideband = view(self.i.p.sideband.shape(), reset_less=True)
        m.d.comb += [self.data.eq(Cat(beats)), self.sideband.eq(sideband)]

        oversize = self.length >= MAX_PACKET_BYTES
        has_room = self.length[lane_bits:] < self.floor[lane_bits:] + _BEATS
        m.d.comb += self.i.ready.eq(Mux(self.ended, self.finish, has_room | oversize))

        with m.If(self.finish):
            m.d.sync += [self.length.eq(0), self.ended.eq(0)]
        with m.If(fire(self.i)):
            before = Mux(self.finish, 0, self.length)
            cut = oversize & ~self.finish
            size = Mux(self.i.p.last, count_low_ones(self.i.p.keep), self.width // 8)
            m.d.sync += [
                self.length.eq(before + Mux(cut, 0, size)),
                self.ended.eq(self.i.p.last),
                self.bad.eq(self.i.p.bad | cut),
            ]
            with m.If(before == 0):
                m.d.sync += sideband.eq(self.i.p.sideband)
            for n, beat in enumerate(beats):
                with m.If(before[lane_bits:][: exact_log2(_BEATS)] == n):
                    m.d.sync += beat.eq(self.i.p.data)
        return m
