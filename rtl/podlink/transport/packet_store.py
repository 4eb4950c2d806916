"""Keeps received packets as they came, and reads their data out into any lanes."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, low_ones, mask_bytes, named, view
from ..lib.lanes import lanes_between, mirror, permute, steering
from ..lib.ram import Ram
from ..lib.stream import Stream, stalled
from .commands import SLOT_BYTES
from .ring import MAX_PACKET_BYTES

POSITION_BITS = exact_log2(MAX_PACKET_BYTES) + 1
"""A byte's place in the store, and one bit that tells full from empty."""


def fetch_signature(width: int, carry: Any) -> stream.Signature:
    """Asks for the beats that hold ``size`` bytes from ``lane`` on; for no bytes, one beat."""
    fields = {
        "at": POSITION_BITS,
        "lane": range(width // 8),
        "size": range(SLOT_BYTES + 1),
        "log_element": 2,  # reverse the bytes of each aligned element
        "blank": 1,  # read nothing, and give zeros
        "carry": carry,
    }
    return stream.Signature(data.StructLayout(fields))


def fetched_signature(width: int, carry: Any) -> stream.Signature:
    """The answer to a fetch. The lanes outside ``keep`` are zero."""
    fields = {"data": width, "keep": width // 8, "last": 1, "carry": carry}
    return stream.Signature(data.StructLayout(fields))


class PacketStore(wiring.Component):
    """A ring with room for one largest packet, whose space comes free as it is read.

    The beats on ``i`` are stored from ``base`` on. Then ``keep`` or ``drop`` ends the packet. No
    beat may come in the cycle after ``full``. Fetches must move forward through the packets, and
    once none of those that were kept is ``needed`` any more, all their space is free.

    Latency: 3 cycles from ``fetch`` to ``o``. Throughput: 1 beat in and 1 out per cycle.
    ``o.ready`` reaches ``fetch.ready``.
    """

    i: Stream
    keep: Signal
    drop: Signal
    base: Signal
    full: Signal
    needed: Signal
    fetch: Stream
    o: Stream

    def __init__(self, width: int, carry: Any) -> None:
        self.width, self.lanes, self.carry = width, width // 8, carry
        self.lane_bits = exact_log2(self.lanes)
        super().__init__(
            {
                "i": In(stream.Signature(width, always_ready=True)),
                "keep": In(1),
                "drop": In(1),
                "base": Out(POSITION_BITS),
                "full": Out(1),
                "needed": In(1),
                "fetch": In(fetch_signature(width, carry)),
                "o": Out(fetched_signature(width, carry)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Even and odd rows lie in two RAMs, so any beat's worth of bytes takes one cycle to read.
        banks = [Ram(self.width, MAX_PACKET_BYTES // self.lanes // 2) for _ in range(2)]
        m.submodules.even, m.submodules.odd = banks
        base, tail, floor = (
            Signal(POSITION_BITS - self.lane_bits, name=name) for name in ("base", "tail", "floor")
        )
        used = (tail - floor)[: len(tail)]
        m.d.comb += [
            self.base.eq(Cat(Const(0, self.lane_bits), base)),
            self.full.eq(used[-1] | used[:-1].all() & self.i.valid),
        ]
        for parity, bank in enumerate(banks):
            m.d.comb += [
                bank.write.en.eq(self.i.valid & (tail[0] == parity)),
                bank.write.addr.eq(tail[1:]),
                bank.write.data.eq(self.i.payload),
            ]
        m.d.sync += tail.eq(Mux(self.drop, base, tail + self.i.valid))
        with m.If(self.keep):
            m.d.sync += base.eq(tail)

        valid, beat = self._count_beats(m)
        with m.If(valid & ~beat.blank):
            m.d.sync += floor.eq(beat.row)
        with m.Elif(~self.needed & ~(self.fetch.valid & ~self.fetch.p.blank)):
            m.d.sync += floor.eq(base)
        self._read(m, banks, valid, beat)
        return m

    def _count_beats(self, m: Module) -> tuple[Signal, Any]:
        """Steps through a fetch. Lane 0 of a beat comes from lane ``turn`` of ``row``."""
        fetch, lanes, lane_bits = self.fetch.payload, self.lanes, self.lane_bits
        passed = ("lane", "log_element", "blank", "carry")
        fields = {name: fetch.shape()[name].shape for name in passed}
        fields |= {"turn": lane_bits, "row": POSITION_BITS - lane_bits, "end": len(fetch.size)}
        beat = view(data.StructLayout(fields | {"last": 1}), reset_less=True)
        valid = Signal()
        m.d.comb += self.fetch.ready.eq(~valid | beat.last & ~stalled(self.o))
        with m.If(self.fetch.ready):
            end = fetch.lane + fetch.size
            m.d.sync += [
                valid.eq(self.fetch.valid),
                *(beat[name].eq(fetch[name]) for name in passed),
                Cat(beat.turn, beat.row).eq(fetch.at - fetch.lane),
                beat.end.eq(end),
                beat.last.eq(at_most(end, lanes)),
            ]
        with m.Elif(~stalled(self.o)):
            m.d.sync += [
                beat.lane.eq(0),
                beat.row.eq(beat.row + 1),
                beat.end[lane_bits:].eq(beat.end[lane_bits:] - 1),
                beat.last.eq(at_most(beat.end, 2 * lanes)),
            ]
        return valid, beat

    def _read(self, m: Module, banks: list[Ram], valid: Signal, beat: Any) -> None:
        lanes, advance = self.lanes, ~stalled(self.o)
        even, odd = (bank.read[0] for bank in banks)
        m.d.comb += [
            even.en.eq(advance),
            even.addr.eq((beat.row + 1)[1:]),
            odd.en.eq(advance),
            odd.addr.eq(beat.row[1:]),
        ]

        rest = {"switches": lanes - 1, "keep": lanes, "last": 1, "carry": self.carry}
        reading = view(data.StructLayout(rest), reset_less=True)
        read = view(data.StructLayout(rest), reset_less=True)
        is_reading = Signal()
        from_odd = Signal(lanes, reset_less=True)
        word = Signal(self.width, reset_less=True)
        end = Mux(beat.last, beat.end[: self.lane_bits + 1], lanes)
        flip = named(m, mirror(beat.log_element))
        switches = steering(lanes, lambda lane: (lane ^ flip) + beat.turn)
        with m.If(advance):
            m.d.sync += [
                is_reading.eq(valid),
                from_odd.eq(low_ones(beat.turn, lanes) ^ beat.row[0].replicate(lanes)),
                reading.switches.eq(switches),
                reading.keep.eq(Mux(beat.blank, 0, lanes_between(beat.lane, end, lanes))),
                reading.last.eq(beat.last),
                reading.carry.eq(beat.carry),
                self.o.valid.eq(is_reading),
                word.eq(mask_bytes(even.data, ~from_odd) | mask_bytes(odd.data, from_odd)),
                read.eq(reading),
            ]
        m.d.comb += [
            self.o.p.data.eq(mask_bytes(permute(m, word, read.switches), read.keep)),
            *(self.o.p[name].eq(read[name]) for name in ("keep", "last", "carry")),
        ]
