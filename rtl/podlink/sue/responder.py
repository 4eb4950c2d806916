"""Presents other XPUs' commands to the memory, and sends its answers back."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, named, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.lanes import lanes_between
from ..lib.slot_pool import SlotPool
from ..lib.stream import SkidBuffer, Stream, fire, first_beat, forward, register
from ..lib.table import Table
from ..memory.port import (
    PEER_BITS,
    Op,
    Status,
    has_two_operands,
    is_invalid,
    request_layout,
    response_layout,
)
from .commands import commands
from .tagged import (
    CONTROL_BYTES,
    ENABLE_BYTES,
    LONG_REQUEST_WORDS,
    REQUEST_WORDS,
    RESPONSE_WORDS,
    RequestControl,
    ResponseControl,
    last_row,
)


class _Entry(data.Struct):
    is_open: unsigned(1)
    peer: unsigned(PEER_BITS)
    echo: ResponseControl
    size: unsigned(9)  # of the data that a good answer has


class Responder(wiring.Component):
    """From ``i`` to ``req_o``, and from ``rsp_i`` to ``o``. The memory's tags are slots here.

    Answers leave in the memory's order, and never wait for a request. One that has the wrong
    number of beats goes back as a protocol error. A malformed command gets no answer.

    Latency: 1 cycle each way. Throughput: 1 beat per cycle each way. ``o.ready`` reaches
    ``rsp_i.ready``. Reset: nothing is awaited, once ``ready`` rises after ``slots`` cycles.
    """

    COUNTERS: ClassVar = {
        "drop_invalid_requests": "Commands that are no valid request of the transaction port",
        "stray_responses": "Answers from the memory whose tag was not awaited",
        "misshapen_responses": "Answers from the memory with too few or too many beats of data",
    }

    i: Stream
    req_o: Stream
    rsp_i: Stream
    o: Stream
    ready: Signal
    counters: Any

    def __init__(self, width: int, slots: int) -> None:
        self.width, self.lanes, self.slots = width, width // 8, slots
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "i": In(commands(width, CONTROL_BYTES)),
                "req_o": Out(stream.Signature(request_layout(width))),
                "rsp_i": In(stream.Signature(response_layout(width))),
                "o": Out(commands(width, CONTROL_BYTES)),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        m.submodules.entries = entries = Table(_Entry, self.slots)
        m.submodules.pool = pool = SlotPool(self.slots)
        m.d.comb += self.ready.eq(entries.ready)
        self._present(m, pool.take, entries.load)
        self._answer(m, entries)
        m.d.sync += [pool.give.valid.eq(entries.write.en), pool.give.payload.eq(entries.write.addr)]
        return m

    def _present(self, m: Module, slot: Stream, load: Stream) -> None:
        m.submodules.out = out = SkidBuffer(self.req_o.payload.shape())
        forward(m, out.o, self.req_o)
        command, request, control = self.i.payload, out.i.payload, view(RequestControl)
        is_read, is_write = control.op == Op.READ, control.op == Op.WRITE
        is_atomic, is_long = ~is_read & ~is_write, command.control_words == LONG_REQUEST_WORDS
        first, kept_slot = first_beat(m, out.i), Signal.like(slot.payload, reset_less=True)
        is_compare = named(m, first & is_atomic & is_long)
        m.d.comb += [
            control.eq(command.control),
            *(request[name].eq(control[name]) for name in ("address", "op", "signed", "poison")),
            request.data.eq(
                Mux(is_compare, control.extra.replicate(self.lanes // 8), command.data)
            ),
            request.last.eq(command.last & ~is_compare),
            request.peer.eq(command.peer),
            request.tag.eq(Mux(first, slot.payload, kept_slot)),
            request.size.eq(Mux(is_read, control.detail + 1, command.size)),
            request.atomic.eq(Mux(is_atomic, control.detail, 0)),
        ]
        with m.If(is_write):
            m.d.comb += request.strobe.eq(self._strobe(m, out.i, first, control.extra, is_long))

        is_malformed = named(
            m,
            is_invalid(request)
            | ~is_long & (command.control_words != REQUEST_WORDS)
            | is_read & (is_long | (command.size != 0))
            | is_atomic
            & (control.detail[5:].any() | (is_long != has_two_operands(request.atomic))),
        )
        may_pass = ~first | slot.valid & load.ready
        entry = load.p.data
        m.d.comb += [
            out.i.valid.eq(self.i.valid & ~is_malformed & may_pass),
            self.i.ready.eq(is_malformed | out.i.ready & may_pass & ~is_compare),
            self._events.drop_invalid_requests.eq(self.i.valid & command.last & is_malformed),
            slot.ready.eq(fire(out.i) & first),
            load.valid.eq(slot.ready),
            load.p.addr.eq(slot.payload),
            entry.is_open.eq(1),
            entry.peer.eq(command.peer),
            *(entry.echo[name].eq(control[name]) for name in ("address", "tag", "more")),
            entry.echo.piece.eq(Mux(is_write, control.detail, 0)),
            entry.size.eq(Mux(is_read | (control.op == Op.FETCH), request.size, 0)),
        ]
        with m.If(first):
            m.d.sync += kept_slot.eq(slot.payload)

    def _strobe(self, m: Module, out: Stream, first: Value, enables: Value, is_long: Any) -> Value:
        request, lanes, lane_bits = out.payload, self.lanes, exact_log2(self.lanes)
        next_row = Signal(8 - lane_bits, reset_less=True)
        row = named(m, Mux(first, request.address[lane_bits:8], next_row))
        with m.If(fire(out)):
            m.d.sync += next_row.eq(row + 1)
        final = named(m, (request.address[:8] + request.size - 1)[:8])
        start = Mux(first, request.address[:lane_bits], 0)
        live = lanes_between(start, Mux(request.last, final[:lane_bits] + 1, lanes), lanes)
        part_bits = exact_log2(ENABLE_BYTES // lanes)
        applies = is_long & (row[part_bits:] == final[exact_log2(ENABLE_BYTES) :])
        return live & Mux(applies, enables.word_select(Cat(row[:part_bits]), lanes), -1)

    def _answer(self, m: Module, entries: Table) -> None:
        given = register(m, self.rsp_i)
        answer, entry, first = given.payload, entries.read[0].data, first_beat(m, given)
        m.d.comb += entries.read[0].addr.eq(Mux(self.rsp_i.ready, self.rsp_i.p.tag, answer.tag))
        is_awaited = entries.ready & entry.is_open & (entry.peer == answer.peer)
        is_awaited &= at_most(answer.tag, self.slots - 1)
        is_over = Signal()  # the answer has been sent or refused, and its other beats mean nothing
        sends = named(m, ~is_over & (is_awaited | ~first))

        # An answer that ends early is filled up with its last beat.
        has_data = named(m, (entry.size != 0) & (answer.status == Status.OK))
        row = Signal(8 - exact_log2(self.lanes))
        is_final = ~has_data | (row == last_row(self.width, entry.echo.address, entry.size))
        was_short = Signal()
        is_misshapen = named(m, has_data & (was_short | ~answer.last | ~answer.has_data))
        with m.If(fire(self.o)):
            m.d.sync += [
                row.eq(Mux(self.o.p.last, 0, row + 1)),
                was_short.eq(answer.last & ~self.o.p.last),
            ]
        with m.If(fire(given)):
            m.d.sync += is_over.eq((~sends | self.o.p.last) & ~answer.last)

        control = view(ResponseControl)
        m.d.comb += [
            control.eq(entry.echo),
            control.status.eq(Mux(is_misshapen, Status.PROTOCOL_ERROR, answer.status)),
            self.o.valid.eq(given.valid & sends),
            given.ready.eq(~sends | self.o.ready & (self.o.p.last | ~answer.last)),
            self.o.p.data.eq(answer.data),
            self.o.p.last.eq(is_final),
            self.o.p.peer.eq(entry.peer),
            self.o.p.control.eq(control),
            self.o.p.control_words.eq(RESPONSE_WORDS),
            self.o.p.size.eq(Mux(has_data, entry.size, 0)),
            entries.write.en.eq(fire(self.o) & self.o.p.last),
            entries.write.addr.eq(answer.tag),
            self._events.stray_responses.eq(given.valid & first & ~is_awaited),
            self._events.misshapen_responses.eq(entries.write.en & is_misshapen),
        ]
