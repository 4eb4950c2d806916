"""The packer's data buffers."""

from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, index_bits, view
from ..lib.ram import Ram
from ..lib.stream import Stream, fire, stalled
from .commands import PackerConfig


class SlotReader(wiring.Component):
    """Holds each class's slots, and turns a command on ``i`` into its beats on ``o``.

    ``data`` belongs to the beat that was taken last. ``next_peer`` is the peer that ``o`` will
    show in the next cycle.

    Latency: 1 cycle. Throughput: 1 beat per cycle. A command is taken with its first beat, so the
    next can be found while the others leave. ``o.ready`` reaches ``i.ready``.
    """

    store: Any
    i: Stream
    o: Stream
    data: Signal
    next_peer: Signal

    def __init__(self, config: PackerConfig) -> None:
        self.config = config
        super().__init__(
            {
                "store": In(config.store).array(config.classes),
                "i": In(stream.Signature(config.job)),
                "o": Out(stream.Signature(config.beat)),
                "data": Out(config.width),
                "next_peer": Out(index_bits(config.peers)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes, lane_bits = self.config.lanes, exact_log2(self.config.lanes)
        place, command = self.i.p.place, self.i.p.command
        beat = view(self.config.beat, reset_less=True)
        row = Signal(range(self.config.slot_beats), reset_less=True)
        end = Signal.like(command.size, reset_less=True)  # of the data, from this row's lane 0
        midway = Signal()
        m.d.comb += [
            self.i.ready.eq(~stalled(self.o) & ~midway),
            self.o.payload.eq(beat),
            self.o.p.tail.eq(~midway),
            self.o.p.count.eq(Mux(midway, lanes, end[: lane_bits + 1]) - beat.lane),
            self.next_peer.eq(Mux(self.i.ready, place.peer, beat.place.peer)),
        ]

        with m.If(self.i.ready):
            first_end = command.start[:lane_bits] + command.size
            m.d.sync += [
                self.o.valid.eq(self.i.valid),
                midway.eq(self.i.valid & ~at_most(first_end, lanes)),
                beat.eq(0),
                beat.place.eq(place),
                beat.control.eq(command.control),
                beat.size.eq(command.size),
                beat.head.eq(1),
                Cat(beat.lane, row).eq(command.start),
                end.eq(first_end),
            ]
        with m.Elif(self.o.ready):
            m.d.sync += [
                midway.eq(~at_most(end, 2 * lanes)),
                beat.head.eq(0),
                beat.lane.eq(0),
                row.eq(row + 1),
                end[lane_bits:].eq(end[lane_bits:] - 1),
            ]
        self._read(m, beat.place, row)
        return m

    def _read(self, m: Module, place: Any, row: Signal) -> None:
        words = []
        for cls, (store, slots) in enumerate(zip(self.store, self.config.slots, strict=True)):
            m.submodules[f"slots{cls}"] = ram = Ram(self.config.width, slots << len(row))
            m.d.comb += [
                ram.write.en.eq(store.en),
                ram.write.addr.eq(Cat(store.beat, store.slot)),
                ram.write.data.eq(store.data),
                ram.read[0].en.eq(fire(self.o)),
                ram.read[0].addr.eq(Cat(row, place.slot)),
            ]
            words.append(ram.read[0].data)
        taken_cls = Signal.like(place.cls, reset_less=True)
        with m.If(fire(self.o)):
            m.d.sync += taken_cls.eq(place.cls)
        m.d.comb += self.data.eq(Array(words)[taken_cls])
