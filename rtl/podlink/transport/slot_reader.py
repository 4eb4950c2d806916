"""The packer's data buffers."""

from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import index_bits, view
from ..lib.ram import Ram
from ..lib.stream import Stream, stalled
from .commands import PackerConfig


class SlotReader(wiring.Component):
    """Holds each class's slots, and turns a command on ``i`` into its beats on ``o``.

    ``next_peer`` is the peer that ``o`` will show in the next cycle.

    Latency: 1 cycle. Throughput: 1 beat per cycle. A command is taken with its first beat, so the
    next can be found while the others leave. ``o.ready`` reaches ``i.ready``.
    """

    store: Any
    i: Stream
    o: Stream
    next_peer: Signal

    def __init__(self, config: PackerConfig) -> None:
        self.config = config
        super().__init__(
            {
                "store": In(config.store).array(config.classes),
                "i": In(stream.Signature(config.job)),
                "o": Out(stream.Signature(config.beat)),
                "next_peer": Out(index_bits(config.peers)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes, lane_bits = self.config.lanes, exact_log2(self.config.lanes)
        beat = view(self.config.beat, reset_less=True)
        advance = ~stalled(self.o)
        midway = self.o.valid & ~beat.tail
        m.d.comb += self.i.ready.eq(advance & ~midway)

        # What is left of the command that is under way, or else all of the next.
        job = self.i.payload
        row = Signal(range(self.config.slot_beats))
        left = Signal.like(job.command.size)
        place = view(self.config.placement)
        m.d.comb += place.eq(Mux(midway, beat.place, job.place))
        now_row = Mux(midway, row, job.command.start[lane_bits:])
        now_left = Mux(midway, left, job.command.size)
        lane = Mux(midway, 0, job.command.start[:lane_bits])
        room = (lanes - lane).as_unsigned()[: lane_bits + 1]
        fits = now_left <= room

        with m.If(advance):
            m.d.sync += [
                self.o.valid.eq(midway | self.i.valid),
                beat.place.eq(place),
                beat.head.eq(~midway),
                beat.tail.eq(fits),
                beat.lane.eq(lane),
                beat.count.eq(Mux(fits, now_left, room)),
                row.eq(now_row + 1),
                left.eq(now_left - room),
            ]
            with m.If(~midway):
                m.d.sync += [beat.control.eq(job.command.control), beat.size.eq(job.command.size)]

        rams = []
        for cls, (store, slots) in enumerate(zip(self.store, self.config.slots, strict=True)):
            m.submodules[f"slots{cls}"] = ram = Ram(self.config.width, slots << len(row))
            m.d.comb += [
                ram.write.en.eq(store.en),
                ram.write.addr.eq(Cat(store.beat, store.slot)),
                ram.write.data.eq(store.data),
                ram.read[0].en.eq(advance),
                ram.read[0].addr.eq(Cat(now_row, place.slot)),
            ]
            rams.append(ram)
        m.d.comb += [
            self.o.payload.eq(beat),
            self.o.p.data.eq(Array(ram.read[0].data for ram in rams)[beat.place.cls]),
            self.next_peer.eq(Mux(advance, place.peer, beat.place.peer)),
        ]
        return m
