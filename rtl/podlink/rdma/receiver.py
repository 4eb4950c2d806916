"""Decides what becomes of each write: whether it is new, is allowed, and fills a gap."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, from_lowest_one, named, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.merge import one_of
from ..lib.stream import Stream, fire
from ..lib.table import Table
from ..memory.port import BLOCK_BYTES
from .config import RdmaEngineConfig
from .connections import load_marks
from .records import Arrival, Kind, Mark, Outcome, Placement, Region
from .wire import MAP_BITS, PSN_BITS, Reason, Syndrome


class Receiver(wiring.Component):
    """Gives each arrival a placement, and says on ``outcomes`` what may be told after it.

    A packet counts as seen from here on, before it is written. That is safe because the outcomes
    stay in order, and each waits for the writes before it. A SACK follows a packet that asks for
    one, is marked as congested or is not written, and any that comes while a gap is open.

    Throughput: 1 packet in 3 cycles, and 1 cycle more for each that its arrival puts in order.
    Reset: PSN 0 is expected of every peer.
    """

    COUNTERS: ClassVar = {
        "writes_placed": "Packets that were written to memory",
        "out_of_order": "Those of them that came ahead of an earlier one",
        "duplicates": "Packets that had come before, and were not written again",
        "drop_denied": "Packets that no region allows, answered with a NAK",
        "drop_outside_window": "Packets beyond the window, answered with a NACK",
        "drop_immediate": "Early packets whose immediate found no room, answered with a NACK",
    }

    i: Stream
    placements: Stream
    outcomes: Stream
    regions: Any
    restart: Stream
    counters: Any

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "i": In(stream.Signature(Arrival)),
                "placements": Out(stream.Signature(Placement)),
                "outcomes": Out(stream.Signature(Outcome)),
                "regions": In(data.ArrayLayout(Region, config.regions)),
                "restart": In(stream.Signature(Mark)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, outcomes, reply = self.config, self.outcomes, self.outcomes.p.reply
        count_events(m, self.counters, self._events)
        # Bit n of `seen` stands for the packet `expected` + n.
        layout = data.StructLayout({"expected": PSN_BITS, "seen": config.window})
        m.submodules.table = table = Table(layout, config.peers)
        load_marks(m, self.restart, table, self.restart.p.psn)
        arrival, row = view(Arrival, reset_less=True), table.read[0].data
        waiting = _Immediates(m, config.immediates, arrival, row.expected, self.restart)
        allowed, answers = Signal(reset_less=True), Signal(reset_less=True)
        refusal = view(data.StructLayout({"kind": Kind, "code": 8}), reset_less=True)
        distance = named(m, (arrival.origin.psn - row.expected)[:PSN_BITS], "distance")
        m.d.comb += [
            table.read[0].addr.eq(Mux(self.i.ready, self.i.p.origin.peer, arrival.origin.peer)),
            table.write.addr.eq(arrival.origin.peer),
            table.write.data.expected.eq(row.expected + 1),
            table.write.data.seen.eq(row.seen >> 1),
            reply.kind.eq(Kind.NONE),
            reply.origin.eq(arrival.origin),
        ]

        with m.FSM():
            with m.State("LOOK"):
                m.d.comb += self.i.ready.eq(table.ready)
                m.d.sync += [arrival.eq(self.i.p), allowed.eq(self._allows(m, self.i.p))]
                with m.If(fire(self.i)):
                    m.next = "JUDGE"

            with m.State("JUDGE"), m.If(self.placements.ready & outcomes.ready):
                is_new = self._judge(m, row, distance, allowed, waiting.lacks_room, refusal)
                self._place(m, arrival, is_new, distance == 0, table, waiting)
                asks = arrival.ack_request | arrival.origin.congested
                m.d.sync += answers.eq(asks | ~is_new | row.seen.any() | distance.any())
                m.next = "ADVANCE"

            with m.State("ADVANCE"), m.If(outcomes.ready):  # past all that came early
                with m.If(row.seen[0]):
                    m.d.comb += [
                        table.write.en.eq(1),
                        waiting.release.eq(1),
                        outcomes.valid.eq(waiting.is_due),
                        outcomes.p.has_immediate.eq(1),
                        reply.map.eq(waiting.value),
                    ]
                with m.Else():
                    m.d.comb += outcomes.valid.eq(answers)
                    self._sack(m, reply, row, distance)
                    with m.If(refusal.kind == Kind.NONE):
                        m.next = "LOOK"
                    with m.Else():
                        m.next = "REFUSE"

            with m.State("REFUSE"):  # behind a SACK, so that the packets before it complete
                m.d.comb += [outcomes.valid.eq(1), reply.kind.eq(refusal.kind)]
                m.d.comb += reply.code.eq(refusal.code)
                with m.If(outcomes.ready):
                    m.next = "LOOK"
        return m

    def _allows(self, m: Module, arrival: Any) -> Value:
        """A packet without data touches no memory, so it needs a key and has no bounds."""
        last = named(m, arrival.address + arrival.length - 1, "last")
        is_empty = arrival.length == 0

        def covers(region: Any) -> Value:
            is_for_peer = region.any_peer | (region.peer == arrival.origin.peer)
            inside = (region.first <= arrival.address) & (last <= region.last)
            return region.open & (region.key == arrival.key) & is_for_peer & (inside | is_empty)

        regions = (self.regions[n] for n in range(self.config.regions))
        return Cat(map(covers, regions)).any()

    def _judge(
        self, m: Module, row: Any, distance: Value, allowed: Value, lacks_room: Value, refusal: Any
    ) -> Signal:
        """Sets ``refusal``, and returns whether the packet is to be written."""
        events, is_new = self._events, Signal()
        inside = at_most(distance, self.config.window - 1)

        def refuse(event: Any, kind: Kind, code: int) -> None:
            m.d.comb += event.eq(1)
            m.d.sync += [refusal.kind.eq(kind), refusal.code.eq(code)]

        m.d.sync += refusal.kind.eq(Kind.NONE)
        with m.If(distance[-1] | inside & row.seen.bit_select(distance[:10], 1)):
            m.d.comb += events.duplicates.eq(1)
        with m.Elif(~inside):
            refuse(events.drop_outside_window, Kind.NACK, Reason.OUTSIDE_WINDOW)
        with m.Elif(~allowed):
            refuse(events.drop_denied, Kind.NAK, Syndrome.ACCESS_ERROR)
        with m.Elif(lacks_room & distance.any()):
            refuse(events.drop_immediate, Kind.NACK, Reason.NO_RESOURCE)
        with m.Else():
            m.d.comb += [is_new.eq(1), events.writes_placed.eq(1)]
            m.d.comb += events.out_of_order.eq(distance.any())
        return is_new

    def _place(
        self, m: Module, arrival: Any, is_new: Value, is_next: Value, table: Table, waiting: Any
    ) -> None:
        placement, outcome, row = self.placements.p, self.outcomes.p, table.read[0].data
        blocks = (arrival.address[:8] + arrival.length + (BLOCK_BYTES - 1)) >> 8
        m.d.comb += [
            self.placements.valid.eq(1),
            placement.peer.eq(arrival.origin.peer),
            placement.address.eq(arrival.address),
            placement.length.eq(Mux(is_new, arrival.length, 0)),
            placement.has_immediate.eq(arrival.has_immediate),
            self.outcomes.valid.eq(is_new),
            outcome.writes.eq(Mux(arrival.length == 0, 0, blocks)),
            outcome.has_immediate.eq(arrival.has_immediate & is_next),
            outcome.reply.map.eq(arrival.immediate),
            table.write.en.eq(is_new),
            waiting.hold.eq(is_new & arrival.has_immediate & ~is_next),
        ]
        with m.If(~is_next):
            place = (arrival.origin.psn - row.expected)[: exact_log2(self.config.window)]
            m.d.comb += [table.write.data.eq(row), table.write.data.seen.eq(row.seen | 1 << place)]

    def _sack(self, m: Module, reply: Any, row: Any, distance: Value) -> None:
        """Its map starts at the gap, or else ends at the packet that draws it."""
        window = self.config.window
        is_far = ~at_most(distance, MAP_BITS - 1) & at_most(distance, window - 1)
        skipped = named(
            m, Mux(is_far, distance - (MAP_BITS - 1), 0)[: exact_log2(window)], "skipped"
        )
        m.d.comb += [
            reply.kind.eq(Kind.SACK),
            reply.cack.eq(row.expected - 1),
            reply.base.eq(skipped + 1),
            reply.map.eq(row.seen >> skipped),
        ]


class _Immediates:
    """Those of packets that came early. ``hold`` keeps the arrival's.

    One ``is_due`` if it belongs to the packet that is ``expected``; ``release`` then frees it.
    """

    def __init__(self, m: Module, count: int, arrival: Any, expected: Value, restart: Any) -> None:
        self.hold, self.release = Signal(name="hold"), Signal(name="release")
        used = Signal(count)
        marks = [view(Mark, name=f"mark{n}", reset_less=True) for n in range(count)]
        values = [Signal(32, name=f"immediate{n}", reset_less=True) for n in range(count)]
        peer = arrival.origin.peer
        due = named(m, used & Cat((mark.peer == peer) & (mark.psn == expected) for mark in marks))
        self.is_due, self.value = due.any(), one_of(due, values)
        self.lacks_room = arrival.has_immediate & used.all()

        free = from_lowest_one(m, ~used)
        taken = named(m, Mux(self.hold, free & ~(free << 1), 0)[:count], "taken")
        stale = Mux(fire(restart), Cat(mark.peer == restart.p.peer for mark in marks), 0)
        m.d.sync += used.eq(used & ~Mux(self.release, due, 0) & ~stale | taken)
        for n, (mark, value) in enumerate(zip(marks, values, strict=True)):
            with m.If(taken[n]):
                m.d.sync += [mark.eq(Cat(peer, arrival.origin.psn)), value.eq(arrival.immediate)]
