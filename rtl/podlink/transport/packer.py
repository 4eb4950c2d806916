"""Queues opaque commands by peer and class, and packs each packet from one queue."""

from typing import Any, ClassVar

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits, view
from ..lib.counters import count, counter_layout
from ..lib.linked_queues import LinkedQueues
from ..lib.stream import Stream, fire, forward
from .commands import Framing, PackerConfig
from .scheduler import SCHEDULERS, STAMP_BITS, Scheduler
from .slot_reader import SlotReader


class Packer(wiring.Component):
    """A producer writes a slot through ``store`` and queues it on ``push``; ``o`` sends it.

    Each class has slots of its own, shared by all its peers. The producer owns them, and may use
    one again once its ``tail`` beat has left. A packet takes what its queue holds, up to
    ``max_commands``, and never waits for more. No packet of a class starts while its ``stop`` bit
    is set. A command on ``urgent`` goes ahead of the scheduler's pick, every other packet at most.
    ``next_peer`` is the peer that ``o`` will show in the next cycle, for lookups in RAM.

    Latency: 5 cycles from ``push``, 1 from ``urgent``.
    Throughput: 1 beat per cycle. Finding the next packet takes 3 cycles, which a last command of
    4 beats hides.
    Reset: all queues are empty once ``ready`` rises.
    """

    COUNTERS: ClassVar = {"empty_picks": "Picks of a queue that held nothing, which no sound policy makes"}

    store: Any
    push: Any
    urgent: Stream
    stop: Signal
    o: Stream
    next_peer: Signal
    ready: Signal
    counters: Any

    def __init__(self, config: PackerConfig) -> None:
        self.config = config
        super().__init__(
            {
                "store": In(config.store).array(config.classes),
                "push": In(config.push).array(config.classes),
                "urgent": In(config.urgent),
                "stop": In(config.classes),
                "o": Out(stream.Signature(config.beat)),
                "next_peer": Out(index_bits(config.peers)),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        scheduler: Any = SCHEDULERS[self.config.scheduler](self.config)
        m.submodules.scheduler = scheduler
        m.submodules.reader = reader = SlotReader(self.config)
        for outer, inner in zip(self.store, reader.store, strict=True):
            wiring.connect(m, wiring.flipped(outer), inner)
        forward(m, reader.o, self.o)
        queues = self._queues(m, scheduler)
        m.d.comb += [
            scheduler.stop.eq(self.stop),
            self.next_peer.eq(reader.next_peer),
            self.ready.eq(queues[0].ready),
        ]
        self._pack(m, scheduler, queues, reader.i)
        return m

    def _queues(self, m: Module, scheduler: Scheduler) -> list[LinkedQueues]:
        """Stamps and queues each push, and offers the queues that wake to the scheduler."""
        stamp = Signal(STAMP_BITS)
        with m.If(Cat(push.valid for push in self.push).any()):
            m.d.sync += stamp.eq(stamp + 1)

        entry = data.StructLayout({"command": self.config.command, "stamp": STAMP_BITS})
        every = []
        for cls, slots in enumerate(self.config.slots):
            queues = LinkedQueues(entry, queues=self.config.peers, slots=slots)
            m.submodules[f"queues{cls}"] = queues
            push, offer = self.push[cls], scheduler.offer[cls]
            m.d.comb += [
                queues.push.valid.eq(push.valid),
                queues.push.p.queue.eq(push.p.peer),
                queues.push.p.slot.eq(push.p.slot),
                queues.push.p.entry.command.eq(push.p.command),
                queues.push.p.entry.stamp.eq(stamp),
                offer.valid.eq(queues.woke.valid),
                offer.p.peer.eq(queues.woke.p.queue),
                offer.p.stamp.eq(queues.woke.p.entry.stamp),
                offer.p.backlog.eq(1),
            ]
            every.append(queues)
        return every

    def _pack(
        self, m: Module, scheduler: Scheduler, queues: list[LinkedQueues], job: Stream
    ) -> None:
        pick, urgent, limit = scheduler.pick, self.urgent, self.config.max_commands
        chosen = view(pick.payload.shape())
        packed = Signal(range(limit + 1))  # saturates, since joined commands may pass the limit
        was_urgent = Signal()

        def of_chosen(value: Any) -> Any:
            return Array(value(each) for each in queues)[chosen.cls]

        command, length = view(self.config.command), Signal(range(max(self.config.slots) + 1))
        m.d.comb += [
            command.eq(of_chosen(lambda each: each.front.p.entry.command.as_value())),
            length.eq(of_chosen(lambda each: each.length)),
            *(each.open.payload.eq(pick.p.peer) for each in queues),
        ]

        with m.FSM():
            with m.State("PICK"):
                can_pick = pick.valid & ~self.stop.bit_select(pick.p.cls, 1)
                can_hurry = urgent.valid & ~self.stop.bit_select(urgent.p.cls, 1)
                with m.If(can_hurry & ~(was_urgent & can_pick)):
                    m.d.comb += [
                        job.valid.eq(1),
                        urgent.ready.eq(job.ready),
                        job.p.place.peer.eq(urgent.p.peer),
                        job.p.place.cls.eq(urgent.p.cls),
                        job.p.place.first.eq(1),
                        job.p.place.last.eq(1),
                        job.p.command.control.eq(urgent.p.control),
                    ]
                    m.d.sync += was_urgent.eq(job.ready)
                with m.Elif(can_pick & self.ready):
                    m.d.comb += pick.ready.eq(1)
                    m.d.comb += [q.open.valid.eq(pick.p.cls == c) for c, q in enumerate(queues)]
                    m.d.sync += [chosen.eq(pick.payload), packed.eq(0), was_urgent.eq(0)]
                    m.next = "PACK"

            with m.State("PACK"):
                # A joined command stays until its successor is queued, so the queue never wakes
                # in the middle of a packet.
                waits = (command.framing == Framing.JOINED) & (length == 1)
                full_or_dry = (packed >= limit - 1) | (length == 1)
                last = Mux(
                    command.framing == Framing.FREE, full_or_dry, command.framing == Framing.ENDS
                )
                m.d.comb += [
                    job.valid.eq(of_chosen(lambda each: each.front.valid) & ~waits),
                    job.p.command.eq(command),
                    job.p.place.peer.eq(chosen.peer),
                    job.p.place.cls.eq(chosen.cls),
                    job.p.place.slot.eq(of_chosen(lambda each: each.front.p.slot)),
                    job.p.place.has_slot.eq(1),
                    job.p.place.first.eq(packed == 0),
                    job.p.place.last.eq(last),
                    job.p.place.drains.eq(length <= limit),
                ]
                for cls, each in enumerate(queues):
                    m.d.comb += each.front.ready.eq(job.ready & ~waits & (chosen.cls == cls))
                with m.If(length == 0):
                    count(m, self.counters.empty_picks)
                    m.next = "PICK"
                with m.Elif(fire(job)):
                    m.d.sync += packed.eq(packed + (packed != limit))
                    with m.If(last & (length == 1)):
                        m.next = "PICK"
                    with m.Elif(last):
                        m.next = "OFFER_AGAIN"

            # What the packet left behind rejoins the scheduler, in a cycle in which no queue wakes.
            with m.State("OFFER_AGAIN"):
                for cls, (each, offer) in enumerate(zip(queues, scheduler.offer, strict=True)):
                    with m.If((chosen.cls == cls) & ~each.woke.valid):
                        m.d.comb += [
                            offer.valid.eq(1),
                            offer.p.peer.eq(chosen.peer),
                            offer.p.stamp.eq(each.front.p.entry.stamp),
                            offer.p.backlog.eq(each.length),
                        ]
                        m.next = "PICK"
