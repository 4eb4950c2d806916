"""One class's queues, and their dealings with the scheduler."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, index_bits, less, named, view
from ..lib.linked_queues import LinkedQueues
from ..lib.stream import Stream, fire, forward
from .commands import SLOT_BYTES, Framing, PackerConfig
from .scheduler import STAMP_BITS
from .window import Window


class ClassQueues(wiring.Component):
    """Queues commands by peer, offers each queue that can send, and forms a packet when picked.

    ``pick`` starts a packet, whose commands leave on ``o``; ``busy`` is high until the next pick
    may come. If the class has a window and it is full, the pick forms nothing, and the queue is
    offered again after a ``done``. ``empty_pick`` pulses if the queue held nothing.
    ``command_limit`` lowers ``max_commands``, unless it is 0.

    Latency: 2 cycles from ``push`` to ``offer``, 2 from ``pick`` to ``o``.
    Throughput: 1 command per cycle.
    """

    push: Stream
    offer: Stream
    pick: Stream
    busy: Signal
    o: Stream
    done: Stream
    command_limit: Signal
    empty_pick: Signal
    ready: Signal

    def __init__(self, config: PackerConfig, cls: int) -> None:
        self.config, self.cls = config, cls
        peer = index_bits(config.peers)
        super().__init__(
            {
                "push": In(config.push),
                "offer": Out(stream.Signature(config.offer, always_ready=True)),
                "pick": In(stream.Signature(peer, always_ready=True)),
                "busy": Out(1),
                "o": Out(stream.Signature(config.job)),
                "done": In(stream.Signature(peer)),
                "command_limit": In(config.max_commands.bit_length()),
                "empty_pick": Out(1),
                "ready": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        entry = data.StructLayout({"command": config.command, "stamp": STAMP_BITS})
        m.submodules.queues = queues = LinkedQueues(
            entry, queues=config.peers, slots=config.slots[self.cls]
        )
        stamp = Signal(STAMP_BITS)
        with m.If(self.push.valid):
            m.d.sync += stamp.eq(stamp + 1)

        picked = Signal.like(self.pick.payload, name="picked")
        waiting = view(config.offer)
        m.d.sync += picked.eq(Mux(self.pick.valid, self.pick.payload, picked))
        m.d.comb += [
            self.ready.eq(queues.ready),
            queues.push.valid.eq(self.push.valid),
            queues.push.p.queue.eq(self.push.p.peer),
            queues.push.p.slot.eq(self.push.p.slot),
            queues.push.p.entry.command.eq(self.push.p.command),
            queues.push.p.entry.stamp.eq(stamp),
            waiting.peer.eq(picked),
            waiting.stamp.eq(queues.front.p.entry.stamp),
            waiting.backlog.eq(queues.length),
        ]
        forward(m, self.pick, queues.open)

        # A command that is joined to the one before it is awaited, and wakes nothing.
        was_joined, is_awaited, woke = Signal(), Signal(), Signal()
        woken = view(config.offer, reset_less=True)
        m.d.sync += [
            is_awaited.eq(was_joined),
            woke.eq(queues.woke.valid & ~is_awaited),
            woken.peer.eq(queues.woke.p.queue),
            woken.stamp.eq(queues.woke.p.entry.stamp),
            woken.backlog.eq(1),
        ]
        with m.If(self.push.valid):
            m.d.sync += was_joined.eq(self.push.p.command.framing == Framing.JOINED)

        full = Signal()
        park = Signal()
        again = Signal()
        self._pack(m, queues, picked, full, park, again, woke)

        # A queue is offered when it wakes, when its packet leaves some behind, and when its window
        # opens. Only the first of these cannot wait.
        with m.If(woke):
            m.d.comb += [self.offer.valid.eq(1), self.offer.payload.eq(woken)]
        with m.Elif(again):
            m.d.comb += [self.offer.valid.eq(1), self.offer.payload.eq(waiting)]
        if config.windows[self.cls]:
            m.submodules.window = window = Window(config, config.windows[self.cls])
            forward(m, self.done, window.done)
            m.d.comb += [
                window.offer.eq(waiting),
                window.deciding.eq(queues.front.valid & self.o.p.place.first & self.busy),
                window.sent.eq(fire(self.o) & self.o.p.place.first),
                window.park.eq(park),
                full.eq(window.full),
            ]
            with m.If(~woke & ~again):
                forward(m, window.reopened, self.offer)
        return m

    def _pack(
        self,
        m: Module,
        queues: LinkedQueues,
        picked: Signal,
        full: Any,
        park: Any,
        again: Any,
        woke: Any,
    ) -> None:
        command, place = queues.front.p.entry.command, self.o.p.place
        most, asked = self.config.max_commands, self.command_limit
        limit = Mux((asked != 0) & at_most(asked, most), asked, most)
        room = Signal(range(max(2, most)))  # for commands after this; joined ones may pass it
        first, drains = Signal(), Signal()
        m.d.sync += drains.eq(~less(limit, queues.length))
        is_full = room == 0
        if self.config.max_bytes:
            is_full |= self._fills_packet(m, command.size)
        m.d.comb += [
            self.o.p.command.eq(command),
            place.peer.eq(picked),
            place.cls.eq(self.cls),
            place.slot.eq(queues.front.p.slot),
            place.has_slot.eq(1),
            place.first.eq(first),
            place.last.eq(
                Mux(
                    command.framing == Framing.FREE,
                    is_full | queues.alone,
                    command.framing == Framing.ENDS,
                )
            ),
            place.drains.eq(drains),
            queues.front.ready.eq(fire(self.o)),
        ]

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.sync += [first.eq(1), room.eq(limit - 1)]
                with m.If(self.pick.valid):
                    m.next = "PACK"

            with m.State("PACK"):
                m.d.comb += [
                    self.empty_pick.eq(first & (queues.length == 0)),
                    park.eq(queues.front.valid & first & full),
                    self.o.valid.eq(queues.front.valid & ~park),
                ]
                with m.If(self.empty_pick | park):
                    m.next = "IDLE"
                with m.If(fire(self.o)):
                    m.d.sync += [first.eq(0), room.eq(room - (room != 0))]
                    with m.If(place.last & queues.alone):
                        m.next = "IDLE"
                    with m.Elif(place.last):
                        m.next = "OFFER_AGAIN"

            with m.State("OFFER_AGAIN"):
                m.d.comb += again.eq(1)
                with m.If(~woke):
                    m.next = "IDLE"
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))

    def _fills_packet(self, m: Module, size: Any) -> Any:
        """Whether a command of ``size`` on ``o`` leaves no room for a largest one."""
        overhead = self.config.overhead_bytes
        budget = self.config.max_bytes - SLOT_BYTES - 2 * overhead
        spare = Signal(range(-overhead, budget + 1), init=budget)
        after = named(m, spare - size)
        with m.If(fire(self.o)):
            m.d.sync += spare.eq(Mux(self.o.p.place.last, budget, after - overhead))
        return after[-1]
