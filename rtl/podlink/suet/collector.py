"""Puts the memory's answers back in the order of their commands."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits
from ..lib.counters import count, counter_layout
from ..lib.fifo import Fifo
from ..lib.ram import Ram
from ..lib.stream import Stream, fire, forward, register
from ..memory.port import response_layout
from .config import SuetEndpointConfig
from .records import packer_config, reply_layout
from .wire import MAX_COMMANDS, Code, code_of


class Collector(wiring.Component):
    """SUE-T's responses have no tags, so they must leave in the order that ``expected`` gives.

    The memory answers on ``i`` in any order, and never waits: the data goes straight to the slot
    that the tag names. ``issued`` says that a slot awaits an answer. Replies leave on ``o`` in
    order, with their codes. After a packet's last, ``outcome`` says whether any of them has data
    or an error to report.

    Latency: 3 cycles from an answer's last beat. Throughput: 1 beat in and 1 reply out per cycle.
    """

    COUNTERS: ClassVar = {
        "stray_responses": "Answers from the memory whose tag was not awaited",
        "misshapen_responses": "Answers from the memory with too few or too many beats of data",
    }

    issued: Stream
    expected: Stream
    i: Stream
    store: Any
    o: Stream
    outcome: Stream
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        replies = stream.Signature(reply_layout(config))
        super().__init__(
            {
                "issued": In(
                    stream.Signature(index_bits(config.response_slots), always_ready=True)
                ),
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
        slots, layout = self.config.response_slots, reply_layout(self.config)
        m.submodules.order = order = Fifo(layout, slots)
        m.submodules.codes = codes = Ram(self._answer_layout(), slots)
        m.submodules.replies = replies = Fifo(layout, 2 * MAX_COMMANDS)
        m.submodules.outcomes = outcomes = Fifo(1, 4)
        forward(m, self.expected, order.i)
        forward(m, replies.o, self.o)
        forward(m, outcomes.o, self.outcome)
        awaited = self._take_answers(m, codes)

        answered: Stream = stream.Signature(layout).create()
        is_answered = ~awaited.bit_select(order.o.p.slot, 1)
        oldest = register(m, answered)
        code = self._code(m, oldest, codes.read[0].data)
        m.d.comb += [
            answered.valid.eq(order.o.valid & is_answered),
            answered.payload.eq(order.o.payload),
            order.o.ready.eq(answered.ready & is_answered),
            codes.read[0].addr.eq(order.o.p.slot),
            codes.read[0].en.eq(answered.ready),
            oldest.ready.eq(replies.i.ready & outcomes.i.ready),
            replies.i.valid.eq(fire(oldest)),
            replies.i.payload.eq(oldest.payload),
            replies.i.p.code.eq(code),
            replies.i.p.size.eq(Mux(code == Code.OK, oldest.p.size, 0)),
        ]

        has_news = Signal()
        m.d.comb += [
            outcomes.i.valid.eq(fire(oldest) & oldest.p.ends_packet),
            outcomes.i.payload.eq(has_news | (code != Code.OK) | (oldest.p.size != 0)),
        ]
        with m.If(fire(oldest)):
            m.d.sync += has_news.eq(outcomes.i.payload & ~oldest.p.ends_packet)
        return m

    def _answer_layout(self) -> data.StructLayout:
        return data.StructLayout({"code": 6, "beats": len(self.store.beat) + 2})

    def _code(self, m: Module, reply: Stream, answer: Any) -> Signal:
        """A reply's final code. Data that is short must fail, or the slot's old bytes would go."""
        beats = (reply.p.start + reply.p.size + self.config.lanes - 1) >> self.config.lane_bits
        code = Signal(6)
        with m.If(reply.p.code != 0):
            m.d.comb += code.eq(reply.p.code)
        with m.Elif((answer.code == Code.OK) & (reply.p.size != 0) & (answer.beats != beats)):
            m.d.comb += code.eq(Code.VENDOR)
            count(m, self.counters.misshapen_responses, fire(reply))
        with m.Else():
            m.d.comb += code.eq(answer.code)
        return code

    def _take_answers(self, m: Module, codes: Ram) -> Signal:
        """Stores each answer's data and code. Returns a bit for each slot that still awaits one."""
        answer, slot_bits = self.i.payload, len(self.issued.payload)
        awaited = Signal(self.config.response_slots)
        beat = Signal(len(self.store.beat) + 1)  # its top bit stays set past a slot's end
        slot = answer.tag[:slot_bits]
        wanted = (answer.tag[slot_bits:] == 0) & awaited.bit_select(slot, 1)
        m.d.comb += [
            self.i.ready.eq(1),
            self.store.en.eq(self.i.valid & wanted),
            self.store.slot.eq(slot),
            self.store.beat.eq(beat),
            self.store.data.eq(answer.data),
            codes.write.en.eq(self.store.en & answer.last),
            codes.write.addr.eq(slot),
            codes.write.data.code.eq(code_of(m, answer.status)),
            codes.write.data.beats.eq(Mux(answer.has_data, beat + 1, 0)),
        ]
        with m.If(self.i.valid):
            m.d.sync += beat.eq(Mux(answer.last, 0, beat + ~beat[-1]))
            count(m, self.counters.stray_responses, answer.last & ~wanted)
        m.d.sync += awaited.eq(
            awaited & ~(codes.write.en << slot) | self.issued.valid << self.issued.payload
        )
        return awaited
