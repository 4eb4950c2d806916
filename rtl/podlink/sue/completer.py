"""Gives each of the XPU's transactions exactly one response."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.arbiter import RoundRobin
from ..lib.bits import at_most, named
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.slot_pool import SlotPool
from ..lib.stream import SkidBuffer, Stream, fire, first_beat, forward, register
from ..lib.table import Table
from ..memory.port import PEER_BITS, TAG_BITS, Status, response_layout
from ..transport.rounds import ROUNDS, Rounds
from .commands import commands
from .tagged import CONTROL_BYTES, RESPONSE_WORDS, ResponseControl, Tag, last_row


class Transaction(data.Struct):
    """What the response to a request looks like."""

    peer: unsigned(PEER_BITS)
    tag: unsigned(TAG_BITS)
    start: unsigned(8)  # within its block
    size: unsigned(9)
    has_data: unsigned(1)


class Refusal(data.Struct):
    tag: Tag
    status: Status


class _Entry(data.Struct):
    is_open: unsigned(1)
    epoch: unsigned(14)
    transaction: Transaction
    status: unsigned(4)  # the first error of a write's pieces
    has_final: unsigned(1)  # the last piece has been answered,
    balance: unsigned(5)  # and so have all the others once this is 0 again


class Completer(wiring.Component):
    """Keeps a slot for each transaction, from ``opening`` until its response has left on ``o``.

    The response comes from the answers on ``i``, from ``refused``, or from the timer: whatever is
    still open ``deadline`` cycles after its opening ends as undeliverable. ``round`` pulses as that
    timer ticks, and a ``tag`` holds the count of those, so a late answer finds no transaction.

    Latency: 2 cycles. Throughput: 1 beat per cycle. ``i.ready`` may depend on ``i.valid``.
    Reset: nothing is open, once ``ready`` rises after ``slots`` cycles.
    """

    COUNTERS: ClassVar = {
        "transactions_expired": "Transactions that had no answer by their deadline",
        "drop_stray_answers": "Answers that are malformed, or for no transaction that is open",
        "bad_answers": "Answers whose status or data does not fit their request",
    }

    opening: Stream
    tag: Any
    refused: Stream
    deadline: Signal
    round: Signal
    i: Stream
    o: Stream
    ready: Signal
    counters: Any

    def __init__(self, width: int, slots: int) -> None:
        self.width, self.slots = width, slots
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "opening": In(stream.Signature(Transaction)),
                "tag": Out(Tag),
                "refused": In(stream.Signature(Refusal)),
                "deadline": In(32),
                "round": Out(1),
                "i": In(commands(width, CONTROL_BYTES)),
                "o": Out(stream.Signature(response_layout(width))),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        m.submodules.entries = entries = Table(_Entry, self.slots)
        m.submodules.pool = pool = SlotPool(self.slots)
        m.submodules.rounds = rounds = Rounds(self.slots)
        with m.If(rounds.due):
            m.d.sync += self.tag.epoch.eq(self.tag.epoch + 1)
        m.d.comb += [
            self.ready.eq(entries.ready),
            rounds.timeout.eq(self.deadline),
            self.round.eq(rounds.due),
            self.tag.slot.eq(pool.take.payload),
            self.opening.ready.eq(pool.take.valid & entries.load.ready),
            pool.take.ready.eq(fire(self.opening)),
            entries.load.valid.eq(fire(self.opening)),
            entries.load.p.addr.eq(pool.take.payload),
            entries.load.p.data.is_open.eq(1),
            entries.load.p.data.epoch.eq(self.tag.epoch),
            entries.load.p.data.transaction.eq(self.opening.payload),
        ]

        chosen = self._choose(m, rounds.visit, entries.ready)
        news = register(m, chosen)
        slots = (each.p.control.tag.slot for each in (chosen, news))
        m.d.comb += entries.read[0].addr.eq(Mux(chosen.ready, *slots))
        closes = self._respond(m, news, entries)
        m.d.sync += [pool.give.valid.eq(closes), pool.give.payload.eq(entries.write.addr)]
        return m

    def _choose(self, m: Module, visit: Stream, enable: Value) -> Stream:
        """Answers, refusals and the timer's visits take turns, in one form."""
        news = {"data": self.width, "last": 1, "peer": PEER_BITS, "size": 9}
        news |= {"control": ResponseControl, "is_legible": 1, "is_local": 1, "is_visit": 1}
        chosen: Stream = stream.Signature(data.StructLayout(news)).create(path=("chosen",))
        sources = (self.i, self.refused, visit)
        m.submodules.turns = turns = RoundRobin(len(sources))
        offered, first = Cat(each.valid for each in sources), first_beat(m, chosen)
        m.d.comb += [
            turns.requests.eq(Mux(enable, Mux(first, offered, offered[0]), 0)),
            turns.advance.eq(chosen.ready),
            chosen.valid.eq(turns.requests.any()),
            *(each.ready.eq(chosen.ready & turns.grant[n]) for n, each in enumerate(sources)),
            *(chosen.p[name].eq(self.i.p[name]) for name in ("data", "last", "peer", "size")),
            chosen.p.control.eq(self.i.p.control),
            chosen.p.is_legible.eq(self.i.p.control_words == RESPONSE_WORDS),
        ]
        control = chosen.p.control
        with m.If(~turns.grant[0]):
            m.d.comb += [
                chosen.p.last.eq(1),
                chosen.p.is_local.eq(1),
                control.tag.eq(self.refused.p.tag),
                control.status.eq(self.refused.p.status),
            ]
        with m.If(turns.grant[2]):
            m.d.comb += [
                chosen.p.is_visit.eq(1),
                control.tag.slot.eq(visit.p.peer),
                control.status.eq(Status.UNDELIVERABLE),
            ]
        return chosen

    def _respond(self, m: Module, news: Stream, entries: Table) -> Value:
        """Applies ``news`` to its entry. Returns whether that closes it."""
        m.submodules.out = out = SkidBuffer(self.o.payload.shape())
        forward(m, out.o, self.o)
        said, entry, new = news.p.control, entries.read[0].data, entries.write.data
        asked, is_local = entry.transaction, news.p.is_local
        matches = self._matches(m, news, entry)

        wrong_data = Mux(
            asked.has_data,
            (news.p.size != asked.size) | (said.address != asked.start) | said.more,
            news.p.size != 0,
        )
        is_unknown = (said.status == Status.INVALID.value) | ~at_most(
            said.status, Status.PROTOCOL_ERROR.value
        )
        misfits = named(m, ~is_local & Mux(said.status == 0, wrong_data, is_unknown))
        status = Mux(misfits, Status.PROTOCOL_ERROR.value, said.status)
        is_complete = named(m, is_local | asked.has_data | new.has_final & (new.balance == 0))
        m.d.comb += [
            entries.write.en.eq(fire(news) & news.p.last & matches),
            entries.write.addr.eq(said.tag.slot),
            new.is_open.eq(~is_complete),
            new.epoch.eq(entry.epoch),
            new.transaction.eq(asked),
            new.status.eq(Mux(entry.status == 0, status, entry.status)),
            new.has_final.eq(entry.has_final | ~said.more),
            new.balance.eq(entry.balance + Mux(said.more, 1, -said.piece[:5])),
        ]

        # Good data passes beat by beat. Any other response is made here, once the news is whole.
        passes = named(m, asked.has_data & (new.status == 0))
        final_row = last_row(self.width, asked.start, asked.size)
        row = Signal(8 - exact_log2(self.width // 8))
        with m.If(fire(out.i)):
            m.d.sync += row.eq(Mux(out.i.p.last, 0, row + 1))
        responds = named(m, matches & is_complete & (passes | news.p.last))
        m.d.comb += [
            out.i.valid.eq(news.valid & responds),
            news.ready.eq(~responds | out.i.ready & (passes | out.i.p.last)),
            out.i.p.data.eq(Mux(passes, news.p.data, 0)),
            out.i.p.last.eq(~asked.has_data | (row == final_row)),
            *(out.i.p[name].eq(asked[name]) for name in ("peer", "tag", "has_data")),
            out.i.p.status.eq(new.status),
            self._events.transactions_expired.eq(entries.write.en & news.p.is_visit),
            self._events.drop_stray_answers.eq(fire(news) & news.p.last & ~matches & ~is_local),
            self._events.bad_answers.eq(entries.write.en & misfits),
        ]
        return entries.write.en & is_complete

    def _matches(self, m: Module, news: Stream, entry: Any) -> Value:
        """Whether ``news`` concerns the entry, as it was when the news began."""
        tag = news.p.control.tag
        age = named(m, (self.tag.epoch - entry.epoch)[: len(entry.epoch)])
        is_theirs = news.p.is_legible & (news.p.peer == entry.transaction.peer)
        is_named = (tag.epoch == entry.epoch) & at_most(tag.slot, self.slots - 1)
        now = entry.is_open & Mux(
            news.p.is_visit, ~at_most(age, ROUNDS), is_named & (news.p.is_local | is_theirs)
        )
        matched = Signal(reset_less=True)
        matches = named(m, Mux(first_beat(m, news), now, matched))
        m.d.sync += matched.eq(matches)
        return matches
