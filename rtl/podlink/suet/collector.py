"""Puts the memory's answers back in the order of their commands."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import less, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.fifo import Fifo
from ..lib.ram import Ram
from ..lib.relay import relay
from ..lib.stream import Stream, fire, forward, register, stalled
from ..memory.port import response_layout
from .config import SuetEndpointConfig
from .records import packer_config, reply_layout
from .wire import MAX_COMMANDS, Code, code_of


class Collector(wiring.Component):
    """SUE-T's responses have no tags, so they must leave in the order that ``expected`` gives.

    The memory answers on ``i`` in any order, and never waits: the data goes straight to the slot
    that the tag names. An expected reply without a code awaits one. Replies leave on ``o`` in
    order, with their codes. After a packet's last, ``outcome`` says whether any of them has data
    or an error to report. After reset, the slots must first be used in order.

    Latency: 5 cycles from an answer's last beat.
    Throughput: 1 beat in per cycle, and 1 reply out in 2 cycles.
    """

    COUNTERS: ClassVar = {
        "stray_responses": "Answers from the memory whose tag was not awaited",
        "misshapen_responses": "Answers from the memory with too few or too many beats of data",
    }

    expected: Stream
    i: Stream
    store: Any
    o: Stream
    outcome: Stream
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        replies = stream.Signature(reply_layout(config))
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "expected": In(replies),
                "i": In(stream.Signature(response_layout(config.width))),
                "store": Out(packer_config(config).store),
                "o": Out(replies),
                "outcome": Out(stream.Signature(1)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        slots, layout = self.config.response_slots, reply_layout(self.config)
        m.submodules.order = order = Fifo(layout, slots, latency=2)
        m.submodules.answers = answers = Ram(self._answer_layout(), slots)
        m.submodules.replies = replies = Fifo(layout, 2 * MAX_COMMANDS, lut=True)
        m.submodules.outcomes = outcomes = Fifo(1, 4, lut=True)
        forward(m, replies.o, self.o)
        forward(m, outcomes.o, self.outcome)
        # A bit for each slot, which is set while it awaits an answer.
        m.submodules.awaited = awaited = Ram(1, slots, readers=2, transparent=True)
        used = self._expect(m, order.i, awaited)
        self._take_answers(m, answers, awaited, used)

        waiting = register(m, order.o)
        both = {
            "reply": layout,
            "answer": self._answer_layout(),
            "last_beat": len(self.store.beat) + 1,
        }
        answered: Stream = stream.Signature(data.StructLayout(both)).create()
        looked_up = Signal()
        collides = answers.write.en & (answers.write.addr == waiting.p.slot)
        m.d.sync += looked_up.eq(stalled(waiting) & ~collides)
        m.d.comb += [
            waiting.ready.eq(fire(answered)),
            answers.read[0].addr.eq(waiting.p.slot),
            awaited.read[1].addr.eq(waiting.p.slot),
            answered.valid.eq(looked_up & ~awaited.read[1].data),
            answered.p.reply.eq(waiting.payload),
            answered.p.answer.eq(answers.read[0].data),
            answered.p.last_beat.eq(waiting.p.start + waiting.p.size - 1 >> self.config.lane_bits),
        ]

        oldest = relay(m, answered)
        reply = oldest.p.reply
        code = self._code(m, oldest)
        m.d.comb += [
            oldest.ready.eq(replies.i.ready & outcomes.i.ready),
            replies.i.valid.eq(fire(oldest)),
            replies.i.payload.eq(reply),
            replies.i.p.code.eq(code),
            replies.i.p.size.eq(Mux(code == Code.OK, reply.size, 0)),
        ]

        # A reply of the wrong shape has a size, so that need not be known here.
        has_news = Signal()
        given = Mux(reply.code == 0, oldest.p.answer.code, reply.code)
        m.d.comb += [
            outcomes.i.valid.eq(fire(oldest) & reply.ends_packet),
            outcomes.i.payload.eq(has_news | (given != Code.OK) | (reply.size != 0)),
        ]
        with m.If(fire(oldest)):
            m.d.sync += has_news.eq(outcomes.i.payload & ~reply.ends_packet)
        return m

    def _answer_layout(self) -> data.StructLayout:
        last_beat = len(self.store.beat) + 1
        return data.StructLayout({"code": 6, "has_data": 1, "last_beat": last_beat})

    def _code(self, m: Module, oldest: Stream) -> Signal:
        """A reply's final code. Data that is short must fail, or the slot's old bytes would go."""
        reply, answer = oldest.p.reply, oldest.p.answer
        fits = (reply.size == 0) | answer.has_data & (answer.last_beat == oldest.p.last_beat)
        code = Signal(6)
        with m.If(reply.code != 0):
            m.d.comb += code.eq(reply.code)
        with m.Elif((answer.code == Code.OK) & ~fits):
            m.d.comb += code.eq(Code.VENDOR)
            m.d.comb += self._events.misshapen_responses.eq(fire(oldest))
        with m.Else():
            m.d.comb += code.eq(answer.code)
        return code

    def _expect(self, m: Module, order: Stream, awaited: Ram) -> Signal:
        """Notes each reply to come. Returns how many slots have been used since reset."""
        is_free = ~(self.i.valid & self.i.p.last)  # `awaited` can be written in the next cycle
        reply = view(self.expected.payload.shape(), reset_less=True)
        has_come = Signal()
        used = Signal(range(self.config.response_slots + 1))
        m.d.sync += [has_come.eq(order.valid), reply.eq(self.expected.payload)]
        m.d.comb += [
            self.expected.ready.eq(order.ready & is_free),
            order.valid.eq(fire(self.expected)),
            order.payload.eq(self.expected.payload),
        ]
        with m.If(has_come):
            m.d.sync += used.eq(used + ~used[-1])
            m.d.comb += [
                awaited.write.en.eq(1),
                awaited.write.addr.eq(reply.slot),
                awaited.write.data.eq(reply.code == 0),
            ]
        return used

    def _take_answers(self, m: Module, answers: Ram, awaited: Ram, used: Signal) -> None:
        """Stores each answer's data and code."""
        answer = view(self.i.payload.shape(), reset_less=True)
        has_come, is_used = Signal(), Signal()
        beat = Signal(len(self.store.beat) + 1)  # its top bit stays set past a slot's end
        word = Signal.like(self.store.data, reset_less=True)
        wanted = has_come & is_used & awaited.read[0].data
        m.d.sync += [
            answer.eq(self.i.payload),
            has_come.eq(self.i.valid),
            is_used.eq(less(self.i.p.tag, used)),
            self.store.en.eq(wanted),
            self.store.slot.eq(answer.tag),
            self.store.beat.eq(beat),
            word.eq(answer.data),
        ]
        m.d.comb += [
            self.i.ready.eq(1),
            self.store.data.eq(word),
            awaited.read[0].addr.eq(self.i.p.tag),
            answers.write.en.eq(wanted & answer.last),
            answers.write.addr.eq(answer.tag),
            answers.write.data.code.eq(code_of(m, answer.status)),
            answers.write.data.has_data.eq(answer.has_data),
            answers.write.data.last_beat.eq(beat),
        ]
        with m.If(has_come):
            m.d.sync += beat.eq(Mux(answer.last, 0, beat + ~beat[-1]))
        with m.If(has_come & answer.last):
            m.d.comb += [
                awaited.write.en.eq(wanted),
                awaited.write.addr.eq(answer.tag),
                self._events.stray_responses.eq(~wanted),
            ]
