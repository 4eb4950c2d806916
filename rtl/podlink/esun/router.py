"""The part of a switch port that sends each frame its way."""

from typing import Any

from amaranth.hdl import Cat, Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.classes import CLASS_MAP
from podlink.lib.bits import index_bits
from podlink.lib.counters import count_first, counter_layout
from podlink.lib.fifo import Fifo
from podlink.lib.stream import SkidBuffer, Stream, fire, forward, packets

from .config import SwitchConfig
from .encapsulations import ESUN
from .lookup import Lookup, drops_of
from .routes import update_layout
from .wire import HeaderTap, header_beats, parse_header


class Router(wiring.Component):
    """Passes each frame on unchanged, with its output port and class beside it, or drops it.

    A frame's beats wait in a short FIFO while its header is looked up.

    Latency: ``config.lookup_latency`` cycles from the beat in which the header ends.
    Throughput: 1 beat per cycle. While ``o`` is ready so is ``i``, and no gap is added to a frame.
    Reset: the frames inside are lost. Drops: see ``COUNTERS``.
    """

    COUNTERS = drops_of(ESUN)

    i: Stream
    o: Stream
    update: Any
    class_map: Any
    counters: Any

    def __init__(self, config: SwitchConfig) -> None:
        self.config = config
        self.COUNTERS = drops_of(config.network)
        super().__init__(
            {
                "i": In(packets(config.width)),
                "o": Out(config.frames(dest=index_bits(config.ports))),
                "update": In(update_layout(config)),
                "class_map": In(CLASS_MAP),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    @staticmethod
    def beats_inside(config: SwitchConfig) -> int:
        """The most beats that the router holds while ``o`` is ready."""
        return max(header_beats(config.network, config.width)) + config.lookup_latency

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.lookup = lookup = Lookup(self.config)
        m.d.comb += [lookup.update.eq(self.update), lookup.class_map.eq(self.class_map)]
        self._ask(m, lookup.i)
        causes = dict(zip(self.COUNTERS, lookup.o.p.drops, strict=True))
        count_first(m, self.counters, lookup.o.valid, causes)

        # Every frame with a verdict, but for a lone one, has a beat waiting too. So the verdicts,
        # which cannot be stalled, never run out of room before the beats do.
        depth = self.beats_inside(self.config) + 1
        m.submodules.beats = beats = Fifo(self.i.payload.shape(), depth)
        m.submodules.verdicts = verdicts = Fifo(self._verdict(), depth, registered=True)
        forward(m, self.i, beats.i)
        m.d.comb += [
            verdicts.i.valid.eq(lookup.o.valid),
            verdicts.i.p.dest.eq(lookup.o.p.dest),
            verdicts.i.p.cls.eq(lookup.o.p.cls),
            verdicts.i.p.drop.eq(lookup.o.p.drops.any()),
        ]

        routed = self.o
        if self.config.lookup_latency >= 6:
            m.submodules.buffer = buffer = SkidBuffer(self.o.payload.shape())
            forward(m, buffer.o, self.o)
            routed = buffer.i
        verdict = verdicts.o.p
        m.d.comb += [
            routed.valid.eq(beats.o.valid & verdicts.o.valid & ~verdict.drop),
            routed.payload.eq(Cat(beats.o.payload, verdict.dest, verdict.cls)),
            beats.o.ready.eq(verdicts.o.valid & (verdict.drop | routed.ready)),
            verdicts.o.ready.eq(fire(beats.o) & beats.o.p.last),
        ]
        return m

    def _verdict(self) -> data.StructLayout:
        ports, classes = self.config.ports, self.config.classes
        return data.StructLayout({"dest": index_bits(ports), "cls": index_bits(classes), "drop": 1})

    def _ask(self, m: Module, query: Stream) -> None:
        """Makes one query for each frame, once its header is complete or the frame has ended."""
        network = self.config.network
        tap = HeaderTap(m, network, self.i)
        header, ethertype = parse_header(m, network, tap.header)
        m.d.comb += [
            query.valid.eq(fire(self.i) & tap.complete),
            query.p.header.eq(header),
            query.p.ethertype.eq(ethertype),
            query.p.runt.eq(~tap.reaches(network.header_bytes(True) - 1)),
        ]
