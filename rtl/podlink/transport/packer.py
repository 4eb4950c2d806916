"""Queues opaque commands by peer and class, and packs each packet from one queue."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.arbiter import RoundRobin
from ..lib.bits import index_bits
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.relay import relay
from ..lib.stream import Stream, fire, forward, register
from .class_queues import ClassQueues
from .commands import MAX_RETRIES, PackerConfig
from .holder import Holder
from .rounds import peer_signature
from .scheduler import SCHEDULERS
from .slot_reader import SlotReader

URGENT_BURST = 31
"""Urgent commands in a row, after which the scheduler's pick gets a turn."""


class Packer(wiring.Component):
    """A producer writes a slot through ``store`` and queues it on ``push``; ``o`` sends it.

    Each class has slots of its own, shared by all its peers. The producer owns them, and may use
    one again once its ``tail`` beat has left. A packet takes what its queue holds, up to
    ``max_commands`` or a lower ``command_limit`` that is not 0, and never waits for more. No packet
    of a class starts while its ``stop`` bit is set. In a class with a window, a packet counts
    against its queue until ``done`` names the peer. Commands on ``urgent`` go ahead of the
    scheduler's pick. ``data`` belongs to the beat that was taken last. ``next_peer`` is the peer
    that ``o`` will show in the next cycle, for lookups. ``idle`` is high while no packet is under
    way.

    A class with one of the ``holds`` gets go-back-N from a :class:`Holder`, and has its
    ``feedback``, ``restart``, ``free`` and ``expired``. Its slots may be used again only after
    ``free``, and its ``done`` is not read. Its bit of ``resending`` is high while a resend is under
    way or waits for ``stop``; its timers stand still for that long. Resends take turns with the
    other classes' packets. A class whose hold ``yields`` is told on ``crowded`` that it has no
    free slot.

    Latency: 7 cycles from ``push``, 1 from ``urgent``.
    Throughput: 1 beat and, unless ``half_rate``, 1 command per cycle. Finding the next packet takes
    3 cycles, which a last command of 4 beats hides.
    Reset: all queues are empty once ``ready`` rises.
    """

    COUNTERS: ClassVar = {
        "empty_picks": "Picks of a queue that held nothing, which no sound policy makes"
    }

    HOLD_COUNTERS: ClassVar = {
        "retransmits": "Numbered packets that were sent again",
        "timeouts": "Time-outs after which held packets were sent again",
        "bad_feedback": "Acknowledgements and resend requests for numbers outside the window",
    }

    store: Any
    push: Any
    done: Any
    urgent: Stream
    stop: Signal
    command_limit: Signal
    o: Stream
    data: Signal
    next_peer: Signal
    idle: Signal
    ready: Signal
    counters: Any
    feedback: Any
    restart: Any
    free: Any
    expired: Any
    timeout: Signal
    retries: Any
    resending: Signal
    crowded: Signal

    @classmethod
    def counters_for(cls, config: PackerConfig) -> dict[str, str]:
        return cls.COUNTERS | (cls.HOLD_COUNTERS if config.held else {})

    def __init__(self, config: PackerConfig) -> None:
        self.config = config
        self.COUNTERS = self.counters_for(config)  # pyright: ignore[reportAttributeAccessIssue]
        self._events = event_flags(self.COUNTERS)
        slots = stream.Signature(config.slot_bits, always_ready=True)
        holding = {
            "feedback": In(config.feedback).array(config.classes),
            "restart": In(config.restart).array(config.classes),
            "free": Out(slots).array(config.classes),
            "expired": Out(peer_signature(config.peers)).array(config.classes),
            "timeout": In(32),
            "retries": In(range(MAX_RETRIES + 1)).array(config.classes),
            "resending": Out(config.classes),
        }
        if any(hold.yields for hold in config.held.values()):
            holding["crowded"] = In(config.classes)
        super().__init__(
            {
                "store": In(config.store).array(config.classes),
                "push": In(config.push).array(config.classes),
                "done": In(stream.Signature(index_bits(config.peers))).array(config.classes),
                "urgent": In(config.urgent),
                "stop": In(config.classes),
                "command_limit": In(config.max_commands.bit_length()),
                "o": Out(stream.Signature(config.beat)),
                "data": Out(config.width),
                "next_peer": Out(index_bits(config.peers)),
                "idle": Out(1),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
                **(holding if config.held else {}),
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

        pick, classes, holders, busy = scheduler.pick, [], {}, Signal(self.config.classes)
        for cls in range(self.config.classes):
            m.submodules[f"class{cls}"] = queues = ClassQueues(self.config, cls)
            wiring.connect(m, wiring.flipped(self.store[cls]), reader.store[cls])
            forward(m, self.push[cls], queues.push)
            forward(m, queues.offer, scheduler.offer[cls])
            m.d.comb += [
                queues.pick.valid.eq(fire(pick) & (pick.p.cls == cls)),
                queues.pick.payload.eq(pick.p.peer),
                queues.command_limit.eq(self.command_limit),
            ]
            if cls in self.config.held:
                holders[cls] = holder = self._hold(m, cls, queues, leaving=(job, reader.o))
                source, is_busy = holder.o, queues.busy | holder.busy
            else:
                forward(m, self.done[cls], queues.done)
                source, is_busy = queues.o, queues.busy
            m.d.comb += [busy[cls].eq(is_busy), source.ready.eq(queued.ready)]
            with m.If(is_busy | (cls == 0)):
                m.d.comb += [queued.valid.eq(source.valid), queued.payload.eq(source.payload)]
            classes.append(queues)

        m.d.comb += [
            scheduler.stop.eq(self.stop | self.resending if holders else self.stop),
            self.data.eq(reader.data),
            self.next_peer.eq(reader.next_peer),
            self.ready.eq(classes[0].ready),
        ]
        m.d.comb += self._events.empty_picks.eq(Cat(each.empty_pick for each in classes).any())
        m.d.comb += self.idle.eq(~busy.any() & ~job.valid & ~self.o.valid)
        resend = self._offer_resend(m, holders) if holders else None
        with m.If(~job.valid):
            self._offer_urgent(m, reader.i.payload)
            with m.If(self.ready & ~busy.any()):
                self._start_packet(m, pick, scheduler.stop, resend, reader.i)
        return m

    def _hold(self, m: Module, cls: int, queues: ClassQueues, leaving: Any) -> Holder:
        m.submodules[f"holder{cls}"] = holder = Holder(self.config, cls)
        forward(m, queues.o, holder.i)
        forward(m, self.feedback[cls], holder.feedback)
        forward(m, self.restart[cls], holder.restart)
        forward(m, holder.free, self.free[cls])
        forward(m, holder.expired, self.expired[cls])
        if self.config.windows[cls]:
            forward(m, holder.done, queues.done)
        else:
            m.d.comb += holder.done.ready.eq(1)
        for stage, port in zip(leaving, holder.leaving, strict=True):
            m.d.comb += [port.valid.eq(stage.valid), port.payload.eq(stage.p.place)]
        m.d.comb += [
            holder.forming.eq(queues.busy),
            holder.timeout.eq(self.timeout),
            holder.retries.eq(self.retries[cls]),
            self.resending[cls].eq(holder.claims),
        ]
        if holder.hold.yields:
            m.d.comb += holder.crowded.eq(self.crowded[cls])
        return holder

    def _offer_resend(self, m: Module, holders: dict[int, Holder]) -> Stream:
        """A stream without payload, each beat of which starts one packet again."""
        resend: Stream = stream.Signature(0).create(path=("resend",))
        m.submodules.resenders = turns = RoundRobin(len(holders))
        m.d.comb += [
            turns.requests.eq(Cat(each.wants & ~self.stop[cls] for cls, each in holders.items())),
            turns.advance.eq(resend.ready),
            resend.valid.eq(turns.requests.any()),
        ]
        for holder, granted in zip(holders.values(), turns.grant, strict=True):
            m.d.comb += holder.grant.eq(resend.ready & granted)

        numbered = [each for each in holders.values() if each.hold.label is None]
        m.d.comb += [
            self._events.retransmits.eq(Cat(each.grant for each in numbered).any()),
            self._events.timeouts.eq(Cat(each.timed_out for each in holders.values()).any()),
            self._events.bad_feedback.eq(Cat(each.bad_feedback for each in numbered).any()),
        ]
        return resend

    def _offer_urgent(self, m: Module, job: Any) -> None:
        m.d.comb += [
            job.eq(0),
            job.place.peer.eq(self.urgent.p.peer),
            job.place.cls.eq(self.urgent.p.cls),
            job.place.first.eq(1),
            job.place.last.eq(1),
            job.command.control.eq(self.urgent.p.control),
        ]

    def _start_packet(
        self, m: Module, pick: Stream, closed: Signal, resend: Stream | None, job: Stream
    ) -> None:
        urgent = self.urgent
        hurried = Signal(range(URGENT_BURST + 1))
        can_pick = pick.valid & ~closed.bit_select(pick.p.cls, 1)
        can_send = can_pick if resend is None else can_pick | resend.valid
        can_hurry = urgent.valid & ~self.stop.bit_select(urgent.p.cls, 1)
        had_its_share = hurried == URGENT_BURST
        with m.If(can_hurry & ~(can_send & had_its_share)):
            m.d.comb += [job.valid.eq(1), urgent.ready.eq(job.ready)]
            with m.If(job.ready & ~had_its_share):
                m.d.sync += hurried.eq(hurried + 1)
        with m.Elif(can_send):
            m.d.sync += hurried.eq(0)
            if resend is None:
                m.d.comb += pick.ready.eq(1)
            else:
                resent = Signal()  # the previous packet
                resends = resend.valid & ~(can_pick & resent)
                m.d.comb += [resend.ready.eq(resends), pick.ready.eq(~resends)]
                m.d.sync += resent.eq(resends)
