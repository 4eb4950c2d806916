"""Takes TL flits and message words out of the half-segments of accepted flits (6.3.5)."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.stream import Stream
from .deframer import NUMBERED_HALF
from .events import events
from .format import BEAT_BITS, SECTOR_BITS, SECTORS, Slot
from .ports import TL_FLIT
from .sectors import fills_half, overruns_half, rotate, shortfall, skew, top_sectors


class Unpacker(wiring.Component):
    """Walks the halves of ``i`` as the packer did, and sends each TL flit once it is whole.

    A TL flit is dropped unless ``online``, and withheld at ``halt``. Both are read 2 cycles after
    its last half, so that they can follow from the word that went before it.

    A TL flit that is said to start where there is no room sets ``malformed``, and nothing more is
    unpacked until reset. So does one that is dropped after the channel has been online: only its
    place in the stream says what a TL flit holds, so the TL would misread all that follow a gap.

    Latency: 3 cycles to ``o``, from the half with the flit's last sector, and 1 to ``words``.
    """

    i: Stream
    o: Stream
    words: Stream
    online: Signal
    halt: Signal
    malformed: Signal
    events: Any

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(NUMBERED_HALF, always_ready=True)),
                "o": Out(stream.Signature(TL_FLIT, always_ready=True)),
                "words": Out(stream.Signature(SECTOR_BITS, always_ready=True)),
                "online": In(1),
                "halt": In(1),
                "malformed": Out(1),
                "events": events("rx_tl_flits", "drop_offline", "bad_slot"),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        half, beat = self.i.p.half, self.i.p.beat
        valid = self.i.valid & ~self.malformed
        carry = Signal(range(SECTORS))
        slot = self._find_start(m, valid, carry)
        overruns = overruns_half(carry, beat)
        with m.If(valid):
            carried_on = carry + (half.alternate | shortfall(beat))
            m.d.sync += carry.eq(Mux(slot.present, carried_on, overruns))

        # A flit that starts at the bottom of a full-sized half ends there too.
        whole = slot.present & (carry == 0) & ~half.alternate & ~shortfall(beat).any()
        ends = valid & (whole | (carry != 0) & ~overruns)
        started_bits = Signal.like(slot.bits, reset_less=True)
        with m.If(valid & slot.present):
            m.d.sync += started_bits.eq(slot.bits)
        ended = _later(m, ends, 2, reset_less=False)
        was_online, gap = Signal(), Signal()
        m.d.sync += [
            was_online.eq(was_online | self.online),
            self.o.valid.eq(ended & self.online & ~self.halt & ~gap),
        ]
        with m.If(self.events.drop_offline & was_online):
            m.d.sync += [gap.eq(1), self.malformed.eq(1)]
        m.d.comb += [
            self.o.p.tuser.eq(_later(m, Mux(whole, slot.bits, started_bits), 3)),
            self.events.rx_tl_flits.eq(self.o.valid),
            self.events.drop_offline.eq(ended & ~self.online),
        ]

        sectors = _later(m, half.sectors)
        self._gather(m, sectors, valid, carry, slot.present)
        lowest = sectors.word_select(_later(m, skew(beat)), SECTOR_BITS)
        m.d.sync += self.words.valid.eq(valid & half.alternate)
        m.d.comb += self.words.payload.eq(lowest)
        return m

    def _find_start(self, m: Module, valid: Value, carry: Value) -> Any:
        """The slot that starts in this half. Slot 0 moves up if the first half has no room."""
        half, beat = self.i.p.half, self.i.p.beat
        crowded = half.alternate & (carry == SECTORS - 1)
        slot = view(Slot)
        moved = view(Slot)
        with m.If(valid):
            m.d.sync += moved.eq(Mux(crowded, half.slot, 0))
        m.d.comb += slot.eq(Mux(moved.present, moved, Mux(crowded, 0, half.slot)))

        no_room = half.slot.present & (moved.present | fills_half(carry, beat))
        m.d.comb += self.events.bad_slot.eq(valid & no_room)
        with m.If(self.events.bad_slot):
            m.d.sync += self.malformed.eq(1)
        return slot

    def _gather(self, m: Module, sectors: Value, valid: Value, carry: Value, starts: Value) -> None:
        """One rotation puts the end of one flit and the start of the next in their own lanes."""
        amount = _later(m, (carry + (self.i.p.half.alternate + skew(self.i.p.beat)))[:4])
        nudged = _later(m, rotate(m, sectors, amount[:2], -1))
        rotated = Signal(BEAT_BITS)
        m.d.comb += rotated.eq(rotate(m, nudged, _later(m, amount[2:]), -4))

        carried = top_sectors(carry)
        ending = _later(m, Mux(carry == 0, -1, carried)[:SECTORS], 2)
        keeping = _later(m, Mux(valid, carried | starts.replicate(SECTORS), 0), 2)
        flit = []
        for lane in range(SECTORS):
            sector = rotated.word_select(lane, SECTOR_BITS)
            kept = Signal(SECTOR_BITS, name=f"kept_{lane}", reset_less=True)
            with m.If(keeping[lane]):
                m.d.sync += kept.eq(sector)
            flit.append(Mux(ending[lane], sector, kept))
        m.d.comb += self.o.p.data.eq(_later(m, Cat(flit)))


def _later(m: Module, value: Value, cycles: int = 1, *, reset_less: bool = True) -> Value:
    for _ in range(cycles):
        register = Signal(len(value), name="staged", reset_less=reset_less)
        m.d.sync += register.eq(value)
        value = register
    return value
