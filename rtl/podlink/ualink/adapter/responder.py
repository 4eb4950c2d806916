"""The half of one port that serves other XPUs' requests."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.ram import Ram
from ...lib.slot_pool import SlotPool
from ...lib.stream import Stream, fire, first_beat, forward
from ...memory.port import Status, request_layout, response_layout
from ..tl.ports import REQUEST_BEAT, RESPONSE_BEAT
from ..upli.queue import BurstQueue
from ..upli.signals import ID_BITS, MAX_BEATS, OKAY, TAG_BITS, TARGET_ABORT
from .codes import TO_UPLI_STATUS, look_up
from .config import WIDTH, UpliAdapterConfig
from .dispatcher import Dispatcher

NOTE = data.StructLayout({"tag": TAG_BITS, "vc": 2})
"""What a response must repeat, and the memory does not carry."""


class Responder(wiring.Component):
    """Presents the requests of ``req_i`` on ``req_o``, and sends ``rsp_i``'s answers on ``rsp_o``.

    The memory sees a slot's number as the tag. A response leaves once it is whole; if it failed,
    its data is all ones. ``events`` pulses for each of ``EVENTS``.

    Latency: 1 cycle to ``req_o``, and 3 from a response's last beat to ``rsp_o``.
    Throughput: 1 beat per cycle each way.
    """

    EVENTS: ClassVar = {
        "requests_unserved": "requests that were for another XPU, or that the port cannot express"
    }

    req_i: Stream
    corrupt: Signal
    req_o: Stream
    rsp_i: Stream
    rsp_o: Stream
    xpu: Signal
    events: Any

    def __init__(self, config: UpliAdapterConfig) -> None:
        self.config = config
        super().__init__(
            {
                "req_i": In(stream.Signature(REQUEST_BEAT)),
                "corrupt": In(1),
                "req_o": Out(stream.Signature(request_layout(WIDTH))),
                "rsp_i": In(stream.Signature(response_layout(WIDTH))),
                "rsp_o": Out(stream.Signature(RESPONSE_BEAT)),
                "xpu": In(ID_BITS),
                "events": Out(data.StructLayout(dict.fromkeys(self.EVENTS, 1))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.slots = slots = SlotPool(self.config.response_slots)
        m.submodules.notes = notes = Ram(NOTE, self.config.response_slots)
        m.submodules.dispatcher = dispatcher = Dispatcher(self.config)
        m.submodules.queue = queue = BurstQueue(RESPONSE_BEAT, self.config.buffer_beats)
        forward(m, self.req_i, dispatcher.i)
        forward(m, slots.take, dispatcher.slot)
        forward(m, dispatcher.o, self.req_o)
        forward(m, queue.o, self.rsp_o)
        refused = dispatcher.refused
        m.d.sync += self.events.requests_unserved.eq(
            fire(refused) & (refused.p.status != Status.OK)
        )

        answers = self._merge(m, refused, queue.room)
        answer = view(response_layout(WIDTH), reset_less=True)
        taken = Signal()
        m.d.sync += [taken.eq(fire(answers)), answer.eq(answers.payload)]
        with m.If(answers.p.status != Status.OK):
            m.d.sync += answer.data.eq(-1)

        # The count stops at a full block, whatever the memory sends.
        stored = Signal(range(MAX_BEATS + 1))
        stores = answer.has_data & (stored != MAX_BEATS)
        with m.If(taken):
            m.d.sync += stored.eq(Mux(answer.last, 0, stored + stores))

        header = queue.beat.header
        is_read = answer.has_data | (stored != 0)
        poisoned = is_read & (answer.status == Status.POISONED)
        status = look_up(m, answer.status, TO_UPLI_STATUS, TARGET_ABORT, 4)
        m.d.comb += [
            dispatcher.xpu.eq(self.xpu),
            dispatcher.corrupt.eq(self.corrupt),
            notes.write.en.eq(fire(slots.take)),
            notes.write.addr.eq(slots.take.payload),
            notes.write.data.tag.eq(self.req_i.p.header.tag),
            notes.write.data.vc.eq(self.req_i.p.header.vc),
            notes.read[0].addr.eq(answers.p.tag),
            slots.give.valid.eq(taken & answer.last),
            slots.give.payload.eq(answer.tag),
            queue.push_body.eq(taken & stores),
            queue.push_header.eq(taken & answer.last),
            queue.beat.data.eq(answer.data),
            queue.beat.poison.eq(poisoned),
            header.read.eq(is_read),
            header.final.eq(is_read),
            header.num_beats.eq(Mux(is_read, stored + stores - 1, 0)),
            header.status.eq(Mux(poisoned, OKAY, status)),
            header.tag.eq(notes.read[0].data.tag),
            header.vc.eq(notes.read[0].data.vc),
            header.src.eq(self.xpu),
            header.dst.eq(answer.peer),
        ]
        return m

    def _merge(self, m: Module, refused: Stream, room: Signal) -> Stream:
        """The memory's responses, with the dispatcher's own between them."""
        answers: Stream = stream.Signature(response_layout(WIDTH)).create(path=("answers",))
        first = first_beat(m, answers)
        index = Signal(range(MAX_BEATS))
        is_own = refused.valid & first | (index != 0)
        m.d.comb += [
            answers.ready.eq(~first | room),
            answers.valid.eq(is_own | self.rsp_i.valid),
            answers.payload.eq(self.rsp_i.payload),
            self.rsp_i.ready.eq(answers.ready & ~is_own),
        ]
        with m.If(is_own):
            ticket = refused.p.ticket
            last = index == ticket.span
            m.d.comb += [
                *(answers.p[name].eq(ticket[name]) for name in ("peer", "tag", "has_data")),
                answers.p.status.eq(refused.p.status),
                answers.p.last.eq(last),
                refused.ready.eq(answers.ready & last),
            ]
            with m.If(answers.ready):
                m.d.sync += index.eq(Mux(last, 0, index + 1))
        return answers
