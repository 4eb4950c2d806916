"""The front of the receive data path: checks each flit, and holds it until it is accepted."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.crc import Crc
from ...lib.ram import Ram
from ...lib.stream import Stream
from .events import events
from .format import (
    BEAT_BITS,
    BEATS,
    CRC,
    CRC_FIELD,
    FLIT_HEADER,
    LAST_BEAT,
    SEGMENT_HEADER,
    SegmentHeader,
    Slot,
    read_as,
)
from .ports import phy_beat
from .rules import ARRIVAL, HEADER, decode_header
from .sectors import wire_to_half

HALF = data.StructLayout({"sectors": BEAT_BITS, "alternate": 1, "slot": Slot})
"""A skewed half-segment, with its share of the segment header."""

NUMBERED_HALF = data.StructLayout({"half": HALF, "beat": 4})

_CRC_LATENCY = 3  # also the time that a last beat takes to reach the buffer
_ENDING = data.StructLayout(
    {"crc": 32, "header": HEADER, "fec": 1, "length": 1, "op": 1},
)


class Deframer(wiring.Component):
    """Reports each flit of ``i`` on ``arrival``. If ``release`` answers at once, sends it on ``o``.

    A flit ends at ``last``, however long it is. ``partial`` marks a beat that was cut short.
    While ``running`` is low it only keeps track of where flits begin.

    The buffer holds one flit. That is enough, because the halves leave without a gap, and the next
    flit cannot overtake them.

    Latency: 3 cycles from a last beat to ``arrival``, and 1 more to the first half.
    """

    i: Stream
    o: Stream
    running: Signal
    arrival: Any
    release: Signal
    events: Any

    def __init__(self) -> None:
        beats = phy_beat(BEAT_BITS, bad=1, partial=1)
        super().__init__(
            {
                "i": In(stream.Signature(beats, always_ready=True)),
                "o": Out(stream.Signature(NUMBERED_HALF, always_ready=True)),
                "running": In(1),
                "arrival": Out(ARRIVAL),
                "release": In(1),
                "events": events("bad_fec", "bad_length", "bad_crc", "bad_op", "bad_zero_number"),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = Ram(HALF, BEATS)
        index = Signal(range(BEATS + 1))  # rests at BEATS while a flit is too long
        with m.If(self.i.valid):
            m.d.sync += index.eq(Mux(self.i.p.last, 0, index + (index != BEATS)))
        self._judge(m, self._check(m, index))
        self._fill(m, buffer.write, index)
        self._drain(m, buffer.read[0])
        return m

    def _check(self, m: Module, index: Value) -> Stream:
        """Works out the CRC. All else that is known of the flit rides beside it."""
        beat = self.i.p
        crc = Crc(CRC, BEAT_BITS, latency=_CRC_LATENCY, unwind=False, carry=_ENDING)
        m.submodules.crc = crc
        marked = Signal()
        with m.If(self.i.valid):
            m.d.sync += marked.eq((marked | beat.bad) & ~beat.last)

        ending = crc.i.p.carry
        header, reserved = decode_header(m, beat.data[FLIT_HEADER])
        m.d.comb += [
            crc.i.valid.eq(self.i.valid),
            crc.i.p.data.eq(beat.data),
            crc.i.p.data[CRC_FIELD].eq(Mux(beat.last, 0, beat.data[CRC_FIELD])),
            crc.i.p.keep.eq(-1),
            crc.i.p.last.eq(beat.last),
            ending.crc.eq(beat.data[CRC_FIELD]),
            ending.header.eq(header),
            ending.fec.eq(marked | beat.bad),
            ending.length.eq((index != LAST_BEAT) | beat.partial),
            ending.op.eq(reserved),
            crc.o.ready.eq(1),
        ]
        return crc.o

    def _judge(self, m: Module, checked: Stream) -> None:
        ending = checked.p.carry
        faults = {
            "bad_fec": ending.fec,
            "bad_length": ending.length,
            "bad_crc": ending.crc != checked.p.crc,
            "bad_op": ending.op,
            "bad_zero_number": ending.header.number == 0,
        }
        found = Cat(*faults.values())
        m.d.comb += [
            self.arrival.valid.eq(checked.valid & checked.p.last & self.running),
            self.arrival.bad.eq(found.any()),
            self.arrival.header.eq(ending.header),
        ]
        for rank, counter in enumerate(faults):  # each flit counts once, by its first fault
            only = found[rank] & ~found[:rank].any()
            m.d.comb += self.events[counter].eq(self.arrival.valid & only)

    def _fill(self, m: Module, write: Any, index: Value) -> None:
        """Writes each half once the next beat has brought the bytes that slipped into it."""
        new = Signal(BEAT_BITS, reset_less=True)
        old = Signal(BEAT_BITS, reset_less=True)
        new_index = Signal.like(index)
        old_index = Signal.like(index)
        new_valid = Signal()
        old_valid = Signal()
        m.d.sync += [new.eq(self.i.p.data), new_index.eq(index), new_valid.eq(self.i.valid)]
        whole = old_valid & (new_valid | (old_index == LAST_BEAT))
        with m.If(new_valid):
            m.d.sync += [old.eq(new), old_index.eq(new_index), old_valid.eq(new_index != BEATS)]
        with m.Elif(whole):
            m.d.sync += old_valid.eq(0)

        first, second = (
            read_as(SegmentHeader, new[SEGMENT_HEADER]),
            read_as(SegmentHeader, old[SEGMENT_HEADER]),
        )
        half = view(HALF, reset_less=True)
        m.d.comb += write.data.eq(half)
        m.d.sync += [
            write.en.eq(whole),
            write.addr.eq(old_index),
            half.sectors.eq(wire_to_half(m, old_index, old, new)),
            half.alternate.eq(~old_index[0] & first.alternate),
            half.slot.eq(Mux(old_index[0], second.slot1, first.slot0)),
        ]

    def _drain(self, m: Module, read: Any) -> None:
        """At rest the address is 0, so the first half is at hand in the cycle after ``release``."""
        beat = Signal(range(BEATS))
        more = self.o.valid & (beat != LAST_BEAT)
        m.d.comb += [
            read.addr.eq(Mux(more, beat + 1, 0)),
            self.o.p.half.eq(read.data),
            self.o.p.beat.eq(beat),
        ]
        m.d.sync += [beat.eq(read.addr), self.o.valid.eq(self.running & (more | self.release))]
