"""Checks the transport CRC, beside the datapath."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISCSI as CRC32C
from amaranth.lib.wiring import In, Out

from .bits import encode_one_hot, named, reverse_bytes, view
from .crc import Crc
from .crc_math import extend, suffix_between
from .stream import Stream, first_beat, packets

CRC_BYTES = 4


class CrcCheck(wiring.Component):
    """Says on ``o``, for each packet on ``i``, whether its CRC ``failed`` and if it was ``marked``.

    ``prefix`` is the header that the CRC covers first, if any. A last beat's ``carry`` comes out
    with the verdict. A packet no longer than a CRC fails.

    The CRC is sent big-endian. With its bytes put back in the generator's own order, a sound packet
    leaves a fixed residue. That takes half the logic of working the CRC out and comparing it.

    If the checker ``recovers``, a last beat may say that its packet ``hides`` four bytes, which the
    CRC covers last and which were not sent. Such a packet cannot fail, since exactly one ``suffix``
    fits it.

    Latency: 4 cycles from a last beat, or 5 if it recovers. Throughput: 1 beat per cycle.
    """

    i: Stream
    o: Stream

    def __init__(self, width: int, carry: Any, *, prefix_bytes: int, recovers: bool) -> None:
        self.width, self.carry = width, carry
        self.prefix_bytes, self.recovers = prefix_bytes, recovers
        given, found = ({"hides": 1}, {"suffix": 8 * CRC_BYTES}) if recovers else ({}, {})
        self._prefix = {"prefix": 8 * prefix_bytes} if prefix_bytes else {}
        verdict = data.StructLayout({"failed": 1, "marked": 1, "carry": carry, **found})
        beats = packets(width, always_ready=True, **self._prefix, carry=carry, **given)
        super().__init__({"i": In(beats), "o": Out(stream.Signature(verdict, always_ready=True))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hidden = {"hides": 1, "trailer": 8 * CRC_BYTES} if self.recovers else {}
        m.submodules.crc = crc = Crc(
            CRC32C,
            self.width,
            latency=2 + self.recovers,
            unwind=self.recovers,
            prefix_bytes=self.prefix_bytes,
            carry=data.StructLayout({"short": 1, "marked": 1, "carry": self.carry, **hidden}),
        )

        # A beat is held until the next shows whether the CRC begins in it.
        held = view(self.i.payload.shape(), reset_less=True)
        holding = Signal()
        short = Signal(reset_less=True)
        first = first_beat(m, self.i)
        spill = 8 * (CRC_BYTES - 1)
        turned, found = self._turn_crc(m, Cat(held.data[-spill:], self.i.p.data))
        m.d.sync += holding.eq(self.i.valid | holding & ~held.last)
        with m.If(self.i.valid):
            m.d.sync += [
                held.eq(self.i.payload),
                held.data.eq(turned[spill:]),
                short.eq(first & ~self.i.p.keep[CRC_BYTES]),
            ]
        m.d.comb += [
            crc.i.valid.eq(holding & (held.last | self.i.valid)),
            *(crc.i.p[name].eq(held[name]) for name in ("data", "keep", "last", *self._prefix)),
            crc.i.p.carry.short.eq(short),
            crc.i.p.carry.marked.eq(held.bad),
            crc.i.p.carry.carry.eq(held.carry),
            crc.o.ready.eq(1),
        ]
        with m.If(~held.last):
            m.d.comb += crc.i.p.data[-spill:].eq(turned[:spill])

        if self.recovers:
            is_wrong = self._recover(m, crc, held, found)
        else:  # the generator fills a last beat with zeros
            fills = (bytes(CRC_BYTES + spare) for spare in range(self.width // 8))
            residues = Array(extend(CRC32C, 0, fill) for fill in fills)
            is_wrong = crc.o.p.crc != residues[crc.o.p.spare]
        m.d.sync += [
            self.o.valid.eq(crc.o.valid & crc.o.p.last),
            self.o.p.failed.eq(crc.o.p.carry.short | is_wrong),
            self.o.p.marked.eq(crc.o.p.carry.marked),
            self.o.p.carry.eq(crc.o.p.carry.carry),
        ]
        return m

    def _recover(self, m: Module, crc: Crc, held: Any, found: list[Signal]) -> Value:
        """Drives ``suffix``. Returns whether a packet that hides none has the wrong residue."""
        keep = self.i.p.keep
        last_lane = named(m, keep & ~(keep >> 1))
        place = encode_one_hot(Cat(last_lane[k::CRC_BYTES].any() for k in range(CRC_BYTES)))
        # The CRC's first byte in the window has the place that its last has in the beat.
        trailer = Signal(8 * CRC_BYTES, reset_less=True)
        with m.If(self.i.valid):
            m.d.sync += trailer.eq(Cat(found, found).bit_select(place << 3, len(trailer)))
        notes = crc.o.p.carry
        m.d.comb += [
            crc.i.p.carry.hides.eq(held.hides),
            crc.i.p.carry.trailer.eq(reverse_bytes(trailer)),
        ]
        m.d.sync += self.o.p.suffix.eq(suffix_between(m, CRC32C, crc.o.p.crc, notes.trailer))
        return ~notes.hides & (crc.o.p.crc != extend(CRC32C, 0, bytes(CRC_BYTES)))

    def _turn_crc(self, m: Module, window: Any) -> tuple[Signal, list[Signal]]:
        """Reverses the CRC in ``window``, which is the beat on ``i`` and three bytes before it.

        A CRC that hides something is blanked instead. Its bytes are returned too.
        """
        keep = self.i.p.keep
        kept = Cat(Const(-1, CRC_BYTES - 1), keep)
        in_crc = named(m, Mux(self.i.p.last, kept & ~(kept >> CRC_BYTES), 0))
        is_odd = named(m, (keep[0::2] & ~keep[1::2]).any())
        window = named(m, window)
        places = range(len(kept))

        # Its four bytes differ in their place modulo 4. The packet's parity says which pairs swap.
        found = [
            named(
                m, reduce(or_, (Mux(in_crc[n], window.word_select(n, 8), 0) for n in places[k::4]))
            )
            for k in range(CRC_BYTES)
        ]
        partner = [named(m, Mux(is_odd, found[3 - k], found[1 - k])) for k in range(CRC_BYTES)]
        if self.recovers:
            partner = [named(m, Mux(self.i.p.hides, 0, byte)) for byte in partner]
        turned = Cat(Mux(in_crc[n], partner[n % 4], window.word_select(n, 8)) for n in places)
        return named(m, turned), found
