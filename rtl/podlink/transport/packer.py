"""Queues opaque commands by peer and class, and packs each packet from one queue."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.relay import relay
from ..lib.stream import Stream, fire, forward, register
from .class_queues import ClassQueues
from .commands import PackerConfig
from .scheduler import SCHEDULERS
from .slot_reader import SlotReader

URGENT_BURST = 31
"""Urgent commands in a row, after which the scheduler's pick gets a turn."""


class Packer(wiring.Component):
    """A producer writes a slot through ``store`` and queues it on ``push``; ``o`` sends it.

    Each class has slots of its own, shared by all its peers. The producer owns them, and may use
    one again once its ``tail`` beat has left. A packet takes what its queue holds, up to
    ``max_commands``, and never waits for more. No packet of a class starts while its ``stop`` bit
    is set. In a class with a window, a packet counts against its queue until ``done`` names the
    peer. Commands on ``urgent`` go ahead of the scheduler's pick. ``data`` belongs to the beat that
    was taken last. ``next_peer`` is the peer that ``o`` will show in the next cycle, for lookups.
    ``idle`` is high while no packet is under way.

    Latency: 7 cycles from ``push``, 1 from ``urgent``.
    Throughput: 1 beat and, unless ``half_rate``, 1 command per cycle. Finding the next packet takes
    3 cycles, which a last command of 4 beats hides.
    Reset: all queues are empty once ``ready`` rises.
    """

    COUNTERS: ClassVar = {
        "empty_picks": "Picks of a queue that held nothing, which no sound policy makes"
    }

    store: Any
    push: Any
    done: Any
    urgent: Stream
    stop: Signal
    o: Stream
    data: Signal
    next_peer: Signal
    idle: Signal
    ready: Signal
    counters: Any

    def __init__(self, config: PackerConfig) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "store": In(config.store).array(config.classes),
                "push": In(config.push).array(config.classes),
                "done": In(stream.Signature(index_bits(config.peers))).array(config.classes),
                "urgent": In(config.urgent),
                "stop": In(config.classes),
                "o": Out(stream.Signature(config.beat)),
                "data": Out(config.width),
                "next_peer": Out(index_bits(config.peers)),
                "idle": Out(1),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        scheduler: Any = SCHEDULERS[self.config.scheduler](self.config)
        m.submodules.scheduler = scheduler
        m.submodules.reader = reader = SlotReader(self.config)
        forward(m, reader.o, self.o)

        # The queues are in RAM, whose output is slow.
        queued: Stream = stream.Signature(self.config.job).create()
        job = (relay if self.config.half_rate else register)(m, queued)
        forward(m, job, reader.i)

        pick, classes = scheduler.pick, []
        for cls in range(self.config.classes):
            m.submodules[f"class{cls}"] = queues = ClassQueues(self.config, cls)
            wiring.connect(m, wiring.flipped(self.store[cls]), reader.store[cls])
            forward(m, self.push[cls], queues.push)
            forward(m, self.done[cls], queues.done)
            forward(m, queues.offer, scheduler.offer[cls])
            m.d.comb += [
                queues.pick.valid.eq(fire(pick) & (pick.p.cls == cls)),
                queues.pick.payload.eq(pick.p.peer),
                queues.o.ready.eq(queued.ready),
            ]
            with m.If(queues.busy | (cls == 0)):
                m.d.comb += [queued.valid.eq(queues.o.valid), queued.payload.eq(queues.o.payload)]
            classes.append(queues)

        m.d.comb += [
            scheduler.stop.eq(self.stop),
            self.data.eq(reader.data),
            self.next_peer.eq(reader.next_peer),
            self.ready.eq(classes[0].ready),
        ]
        m.d.comb += self._events.empty_picks.eq(Cat(each.empty_pick for each in classes).any())
        busy = Cat(each.busy for each in classes).any()
        m.d.comb += self.idle.eq(~busy & ~job.valid & ~self.o.valid)
        with m.If(~job.valid):
            self._offer_urgent(m, reader.i.payload)
            with m.If(self.ready & ~busy):
                self._start_packet(m, pick, reader.i)
        return m

    def _offer_urgent(self, m: Module, job: Any) -> None:
        m.d.comb += [
            job.eq(0),
            job.place.peer.eq(self.urgent.p.peer),
            job.place.cls.eq(self.urgent.p.cls),
            job.place.first.eq(1),
            job.place.last.eq(1),
            job.command.control.eq(self.urgent.p.control),
        ]

    def _start_packet(self, m: Module, pick: Stream, job: Stream) -> None:
        urgent = self.urgent
        hurried = Signal(range(URGENT_BURST + 1))
        can_pick = pick.valid & ~self.stop.bit_select(pick.p.cls, 1)
        can_hurry = urgent.valid & ~self.stop.bit_select(urgent.p.cls, 1)
        had_its_share = hurried == URGENT_BURST
        with m.If(can_hurry & ~(can_pick & had_its_share)):
            m.d.comb += [job.valid.eq(1), urgent.ready.eq(job.ready)]
            with m.If(job.ready & ~had_its_share):
                m.d.sync += hurried.eq(hurried + 1)
        with m.Elif(can_pick):
            m.d.comb += pick.ready.eq(1)
            m.d.sync += hurried.eq(0)
