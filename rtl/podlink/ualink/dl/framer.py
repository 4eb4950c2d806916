"""The transmit data path: packs, stores and replays flits, and adds the header and the CRC."""

from typing import Any

from amaranth.hdl import Cat, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.crc import Crc
from ...lib.replay import ReplayStore
from ...lib.stream import SkidBuffer, Stream, fire, forward
from .events import events
from .format import (
    BEAT_BITS,
    BEATS,
    CRC,
    CRC_FIELD,
    FLIT_HEADER,
    LAST_BEAT,
    SECTOR_BITS,
    SEGMENT_HEADER,
)
from .packer import Packer
from .ports import OFFERED_TL_FLIT, phy_beat
from .rules import HEADER, PLAN, encode_header
from .sectors import half_to_wire

_CRC_LATENCY = 3
_BEAT = data.StructLayout({"valid": 1, "index": 4, "open": 1, "replay": 1, "keep": 1})


class Framer(wiring.Component):
    """Sends flits back to back on ``o`` while ``running``, each as ``plan`` says.

    ``seal`` is high as a flit's last beat is packed, with ``filled`` if it has a new payload;
    ``header`` must follow in the next cycle. A TL flit is taken only with ``admit``.

    A flit's CRC is inverted if ``damage`` is high with its seal, if ``running`` fell while it was
    packed, or if it took a poisoned TL flit. After the last of these, ``halted`` is high and no
    flit starts until ``running`` has fallen. ``between`` says that no flit is being packed.

    Latency: 7 cycles from ``i`` to ``o``. A stall of ``o`` stops the whole pipeline a cycle later:
    it moves only with ``advance``.
    """

    i: Stream
    words: Stream
    o: Stream
    running: Signal
    admit: Signal
    damage: Signal
    plan: Any
    header: Any
    advance: Signal
    seal: Signal
    filled: Signal
    between: Signal
    halted: Signal
    events: Any

    def __init__(self, replay_flits: int) -> None:
        self.replay_flits = replay_flits
        super().__init__(
            {
                "i": In(stream.Signature(OFFERED_TL_FLIT)),
                "words": In(stream.Signature(SECTOR_BITS)),
                "o": Out(stream.Signature(phy_beat(BEAT_BITS))),
                **dict.fromkeys(("running", "admit", "damage"), In(1)),
                "plan": In(PLAN),
                "header": In(HEADER),
                **dict.fromkeys(("advance", "seal", "filled", "between", "halted"), Out(1)),
                "events": events("tx_tl_flits"),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.packer = packer = Packer()
        beat = self._count_beats(m)
        self._feed(m, packer, beat.index)

        packed = beat
        for _ in range(Packer.LATENCY):
            earlier, packed = packed, view(_BEAT, name="packed")
            with m.If(self.advance):
                m.d.sync += packed.eq(earlier)
        fresh = self._lay_out(m, packer, packed.index)
        stored = self._store(m, beat, packed, fresh)
        self._send(m, packed, Mux(packed.replay, stored, fresh), self._spoil(m))
        return m

    def _count_beats(self, m: Module) -> Any:
        """The beat that is being packed. A flit that has begun is always finished."""
        beat = view(_BEAT)
        index = Signal(range(BEATS))
        last = Signal()
        m.d.comb += [
            self.between.eq(index == 0),
            self.seal.eq(self.advance & last),
            beat.valid.eq(~self.between | self.running & ~self.halted),
            beat.index.eq(index),
            beat.open.eq(self.plan.open),
            beat.replay.eq(self.plan.replay),
            beat.keep.eq(last & self.filled),
        ]
        with m.If(self.advance & beat.valid):
            m.d.sync += [index.eq(Mux(last, 0, index + 1)), last.eq(index == LAST_BEAT - 1)]
        return beat

    def _feed(self, m: Module, packer: Packer, index: Value) -> None:
        admit = self.admit & self.running & ~self.halted
        used = Signal()
        forward(m, self.words, packer.words)
        m.d.comb += [
            packer.i.valid.eq(self.i.valid & admit),
            packer.i.p.data.eq(self.i.p.data),
            packer.i.p.tuser.eq(self.i.p.tuser),
            self.i.ready.eq(packer.i.ready & admit),
            packer.advance.eq(self.advance),
            packer.beat.eq(index),
            packer.open.eq(self.plan.open),
            packer.clear.eq(~self.running),
            self.filled.eq(used | packer.used),
            self.events.tx_tl_flits.eq(fire(self.i)),
        ]
        with m.If(self.seal | ~self.running):
            m.d.sync += used.eq(0)
        with m.Elif(self.advance):
            m.d.sync += used.eq(self.filled)

    def _spoil(self, m: Module) -> Signal:
        """Whether to invert the CRC of the flit that was sealed last."""
        poisoned = fire(self.i) & self.i.p.poison
        spoilt = Signal()
        invert = Signal()
        spoilt_now = spoilt | poisoned | ~self.running & ~self.between
        m.d.sync += [self.halted.eq(self.running & (self.halted | poisoned)), spoilt.eq(spoilt_now)]
        with m.If(self.seal):
            m.d.sync += [invert.eq(spoilt_now | self.damage), spoilt.eq(0)]
        return invert

    def _lay_out(self, m: Module, packer: Packer, index: Value) -> Signal:
        """A new beat as the wire has it, but for the flit header and the CRC."""
        previous = Signal(SECTOR_BITS, reset_less=True)  # only lane 0 slips into the next beat
        with m.If(self.advance):
            m.d.sync += previous.eq(packer.half)
        wire = half_to_wire(m, index, packer.half, previous)
        with m.If(index[0]):
            m.d.comb += wire[SEGMENT_HEADER].eq(packer.segment)
        return wire

    def _store(self, m: Module, beat: Any, packed: Any, fresh: Value) -> Value:
        """Keeps new payload flits. Returns a replayed beat, in step with ``packed``."""
        assert ReplayStore.READ_LATENCY == Packer.LATENCY
        store = ReplayStore(BEAT_BITS, BEATS * self.replay_flits, self.replay_flits)
        m.submodules.store = store
        m.d.comb += store.en.eq(self.advance)
        m.d.comb += [
            store.write.en.eq(packed.open),
            store.write.first.eq(packed.index == 0),
            store.write.commit.eq(packed.keep),
            store.write.number.eq(self.plan.number),
            store.write.data.eq(fresh),
            store.read.first.eq(beat.index == 0),
            store.read.number.eq(self.plan.number),
        ]
        return store.read.data

    def _send(self, m: Module, packed: Any, body: Value, invert: Value) -> None:
        crc = Crc(CRC, BEAT_BITS, latency=_CRC_LATENCY, unwind=False, carry=BEAT_BITS + 1)
        m.submodules.crc = EnableInserter(self.advance)(crc)
        m.submodules.skid = skid = SkidBuffer(phy_beat(BEAT_BITS))
        forward(m, skid.o, self.o)

        last, header = packed.index == LAST_BEAT, encode_header(m, self.header)
        covered = Signal(BEAT_BITS)
        m.d.comb += covered.eq(body)
        with m.If(last):
            m.d.comb += [covered[FLIT_HEADER].eq(header), covered[CRC_FIELD].eq(0)]
        m.d.comb += [
            self.advance.eq(skid.i.ready),
            crc.i.valid.eq(packed.valid),
            crc.i.p.data.eq(covered),
            crc.i.p.keep.eq(-1),
            crc.i.p.last.eq(last),
            crc.i.p.carry.eq(Cat(covered, invert)),
            crc.o.ready.eq(1),
            skid.i.valid.eq(crc.o.valid),
            skid.i.p.data.eq(crc.o.p.carry),
            skid.i.p.last.eq(crc.o.p.last),
        ]
        with m.If(crc.o.p.last):
            inversion = crc.o.p.carry[-1].replicate(CRC.crc_width)
            m.d.comb += skid.i.p.data[CRC_FIELD].eq(crc.o.p.crc ^ inversion)
