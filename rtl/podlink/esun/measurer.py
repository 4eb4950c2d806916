"""Finds a packet's length before it leaves, for a header that states it."""

from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from podlink.ethernet import STOP_SLACK
from podlink.lib.arbiter import RoundRobin
from podlink.lib.bits import at_most, count_low_ones, encode_one_hot, index_bits, low_ones, named
from podlink.lib.fifo import Fifo
from podlink.lib.stream import Stream, fire, packets

_SLACK = STOP_SLACK + 8
"""Beats, or packets, that may come after a queue has passed its mark, before the last packet."""

_CROWD = 16
"""Packets of one class that are enough to keep the output busy."""


class Measurer(wiring.Component):
    """Holds each packet until it is whole, and then gives it with its ``length`` in bytes.

    Towards its link it obeys ``stop``, and towards its source it is like a link: no packet of a
    class may start while that class is ``full``. Each class has a queue, so one that is stopped
    delays no other. The classes that are not stopped together hold little more than one largest
    packet, so their shares of the output are those that the source gives them.

    ``sideband`` and ``cls`` must hold for all beats of a packet, and ``bad`` is not carried.

    Latency: 2 cycles from a packet's last beat to its first. Throughput: 1 beat per cycle.
    Reset: empty. ``i.ready`` depends on registers only.
    """

    i: Stream
    full: Signal
    o: Stream
    stop: Signal

    def __init__(self, width: int, sideband: Any, *, classes: int, max_bytes: int) -> None:
        self.lanes, self.classes = width // 8, classes
        self.max_beats = -(-max_bytes // self.lanes)
        given = {"sideband": sideband, "cls": index_bits(classes)}
        self._note = data.StructLayout({"sideband": sideband, "length": range(max_bytes + 1)})
        super().__init__(
            {
                "i": In(packets(width, **given)),
                "full": Out(classes),
                "o": Out(packets(width, **given, length=range(max_bytes + 1))),
                "stop": In(classes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = data.StructLayout({"data": 8 * self.lanes, "last": 1})
        depth = 2 * (self.max_beats + _SLACK)
        beats = [Fifo(beat, depth, latency=2) for _ in range(self.classes)]
        notes = [Fifo(self._note, 2 * _SLACK, latency=2) for _ in range(self.classes)]
        for cls in range(self.classes):
            m.submodules[f"beats{cls}"], m.submodules[f"notes{cls}"] = beats[cls], notes[cls]
        stopped = Signal(self.classes)
        m.d.sync += stopped.eq(self.stop)
        self._store(m, beats, notes)
        self._limit(m, beats, notes, stopped)
        self._release(m, beats, notes, stopped)
        return m

    def _store(self, m: Module, beats: list[Fifo], notes: list[Fifo]) -> None:
        beat = self.i.p
        earlier = Signal(range(self.max_beats))
        with m.If(fire(self.i)):
            m.d.sync += earlier.eq(Mux(beat.last, 0, earlier + 1))
        length = named(m, earlier.shift_left(exact_log2(self.lanes)) + count_low_ones(beat.keep))
        for cls, (queue, note) in enumerate(zip(beats, notes, strict=True)):
            m.d.comb += [
                queue.i.valid.eq(fire(self.i) & (beat.cls == cls)),
                queue.i.p.data.eq(beat.data),
                queue.i.p.last.eq(beat.last),
                note.i.valid.eq(queue.i.valid & beat.last),
                note.i.p.sideband.eq(beat.sideband),
                note.i.p.length.eq(length),
            ]

    def _limit(self, m: Module, beats: list[Fifo], notes: list[Fifo], stopped: Value) -> None:
        """The source waits only for packets that are whole and free to leave, so not for ever."""
        movable = sum(Mux(stopped[n], 0, queue.level) for n, queue in enumerate(beats))
        many = Cat(~at_most(note.level, _CROWD - 1) for note in notes)
        roomy = Signal()
        m.d.sync += [
            roomy.eq(at_most(named(m, movable), self.max_beats + 4) & ~(many & ~stopped).any()),
            self.full.eq(
                Cat(
                    ~at_most(queue.level, queue.depth - self.max_beats - _SLACK)
                    | ~at_most(note.level, note.depth - _SLACK - 1)
                    for queue, note in zip(beats, notes, strict=True)
                )
            ),
        ]
        # A source that ignores `full` is stalled, and loses nothing.
        m.d.comb += self.i.ready.eq(roomy & Cat(each.i.ready for each in beats + notes).all())

    def _release(self, m: Module, beats: list[Fifo], notes: list[Fifo], stopped: Value) -> None:
        m.submodules.arbiter = arbiter = RoundRobin(self.classes)
        sending = Signal(self.classes)  # one-hot once a packet is on offer, until its end
        chosen = named(m, Mux(sending.any(), sending, arbiter.grant))
        cls = named(m, encode_one_hot(chosen))
        beat = Array(queue.o.payload for queue in beats)[cls]
        note = Array(queue.o.payload for queue in notes)[cls]
        ends = fire(self.o) & self.o.p.last
        m.d.sync += sending.eq(Mux(ends, 0, chosen))
        tail = self.o.p.length[: exact_log2(self.lanes)]
        m.d.comb += [
            arbiter.requests.eq(Cat(each.o.valid for each in notes) & ~stopped),
            arbiter.advance.eq(~sending.any()),
            self.o.valid.eq(chosen.any()),
            self.o.p.data.eq(beat.data),
            self.o.p.keep.eq(Mux(beat.last & tail.any(), low_ones(tail, self.lanes), -1)),
            self.o.p.last.eq(beat.last),
            self.o.p.sideband.eq(note.sideband),
            self.o.p.cls.eq(cls),
            self.o.p.length.eq(note.length),
            *(queue.o.ready.eq(chosen[n] & self.o.ready) for n, queue in enumerate(beats)),
            *(queue.o.ready.eq(chosen[n] & ends) for n, queue in enumerate(notes)),
        ]
