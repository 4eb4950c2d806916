"""Turns the XPU's requests into commands."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, mask_bytes, named, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.lanes import lanes_between
from ..lib.stream import SkidBuffer, Stream, fire, first_beat, stalled
from ..memory.port import Op, Status, has_two_operands, is_invalid, request_layout
from ..transport.rounds import ROUNDS
from .commands import commands
from .completer import Refusal, Transaction
from .tagged import (
    CONTROL_BYTES,
    ENABLE_BYTES,
    LONG_REQUEST_WORDS,
    REQUEST_WORDS,
    RequestControl,
    Tag,
)


class Issuer(wiring.Component):
    """Has each request on ``i`` given a ``tag`` through ``opening``, and sends it on ``o``.

    A write leaves in pieces: each ends with a beat that lacks some byte enable, or with the last.
    A request that cannot be sent is ``refused``, and so is every one while ``o`` has not moved for
    a whole deadline, whose ``round`` pulses come from the completer. Then ``o.valid`` may fall.

    Latency: 1 cycle. Throughput: 1 beat per cycle. ``i.ready`` is a register.
    """

    COUNTERS: ClassVar = {
        "requests_refused": "Requests that were invalid, poisoned or for an unknown peer",
        "requests_abandoned": "Requests that were given up because none could leave",
    }

    i: Stream
    opening: Stream
    tag: Any
    refused: Stream
    round: Signal
    o: Stream
    counters: Any

    def __init__(self, width: int, peers: int) -> None:
        self.width, self.lanes, self.peers = width, width // 8, peers
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "i": In(stream.Signature(request_layout(width))),
                "opening": Out(stream.Signature(Transaction)),
                "tag": In(Tag),
                "refused": Out(stream.Signature(Refusal)),
                "round": In(1),
                "o": Out(commands(width, CONTROL_BYTES)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        checked = self._check(m)
        beat, request = checked.payload, checked.p.request
        is_open = Signal()  # the request has its tag
        is_over = Signal()  # it has been sent or refused, and its other beats mean nothing
        kept_tag = view(Tag, reset_less=True)
        with m.If(fire(self.opening)):
            m.d.sync += [is_open.eq(1), kept_tag.eq(self.tag)]
        returns_data = (request.op == Op.READ) | (request.op == Op.FETCH)
        m.d.comb += [
            self.opening.valid.eq(checked.valid & ~is_open & ~is_over),
            self.opening.p.peer.eq(request.peer),
            self.opening.p.tag.eq(request.tag),
            self.opening.p.start.eq(request.address),
            self.opening.p.size.eq(request.size),
            self.opening.p.has_data.eq(returns_data & (beat.refusal != Status.INVALID)),
            self.refused.p.tag.eq(kept_tag),
            self.refused.p.status.eq(beat.refusal),
        ]

        is_refused, gives_up = beat.refusal != Status.OK, self._time_stall(m)
        with m.If(is_over):
            m.d.comb += checked.ready.eq(1)
        with m.Elif(is_refused | gives_up):
            m.d.comb += [
                self.refused.valid.eq(checked.valid & is_open),
                checked.ready.eq(fire(self.refused)),
                self._events.requests_refused.eq(checked.ready & is_refused),
                self._events.requests_abandoned.eq(checked.ready & ~is_refused),
            ]
            with m.If(~is_refused):
                m.d.comb += self.refused.p.status.eq(Status.UNDELIVERABLE)
        with m.Elif(is_open | self.opening.ready):
            m.d.comb += [
                self.o.valid.eq(checked.valid & ~beat.is_compare),
                checked.ready.eq(self.o.ready | beat.is_compare),
            ]
        ends = named(m, fire(checked) & (is_over | beat.is_final | self.refused.valid))
        with m.If(ends):
            m.d.sync += [is_open.eq(0), is_over.eq(~request.last)]

        control = view(RequestControl)
        m.d.comb += [
            *(control[name].eq(request[name]) for name in ("address", "op", "signed")),
            control.tag.eq(Mux(is_open, kept_tag, self.tag)),
            self.o.p.data.eq(request.data),
            self.o.p.last.eq(1),
            self.o.p.peer.eq(request.peer),
            self.o.p.control.eq(control),
            self.o.p.control_words.eq(REQUEST_WORDS),
        ]
        with m.If(request.op == Op.READ):
            m.d.comb += control.detail.eq(request.size - 1)
        with m.Elif(request.op == Op.WRITE):
            self._write(m, beat, control)
        with m.Else():
            self._atomic(m, checked, control)
        self._count_pieces(m, beat, control, ends)
        return m

    def _check(self, m: Module) -> Stream:
        """Adds to each beat what it is, where its bytes end within the block, and any refusal."""
        request, lanes, lane_bits = self.i.payload, self.lanes, exact_log2(self.lanes)
        added = {"stop": 9, "row": 8 - lane_bits, "refusal": Status}
        added |= dict.fromkeys(("is_final", "is_dense", "is_compare"), 1)
        m.submodules.checked = checked = SkidBuffer(
            data.StructLayout({"request": request.shape(), **added})
        )
        first, beat = first_beat(m, self.i), checked.i.payload
        next_row = Signal.like(beat.row, reset_less=True)
        with m.If(fire(self.i)):
            m.d.sync += next_row.eq(beat.row + 1)
        end = named(m, (request.address[:8] + request.size)[:9])
        reaches_end = named(m, beat.row == (end - 1)[lane_bits:8])
        stop_lane = Mux(reaches_end & end[:lane_bits].any(), end[:lane_bits], lanes)
        live = lanes_between(Mux(first, request.address[:lane_bits], 0), stop_lane, lanes)
        is_atomic = (request.op == Op.ATOMIC) | (request.op == Op.FETCH)
        m.d.comb += [
            checked.i.valid.eq(self.i.valid),
            self.i.ready.eq(checked.i.ready),
            beat.request.eq(request),
            beat.row.eq(Mux(first, request.address[lane_bits:8], next_row)),
            beat.stop.eq(Mux(reaches_end, end, (beat.row + 1).shift_left(lane_bits))),
            beat.is_dense.eq((live & ~request.strobe) == 0),
            beat.is_compare.eq(first & is_atomic & has_two_operands(request.atomic)),
            beat.is_final.eq(
                Mux(request.op == Op.WRITE, reaches_end | request.last, ~beat.is_compare)
            ),
        ]
        with m.If(is_invalid(request) | beat.is_compare & request.last):
            m.d.comb += beat.refusal.eq(Status.INVALID)
        with m.Elif(~at_most(request.peer, self.peers - 1)):
            m.d.comb += beat.refusal.eq(Status.UNDELIVERABLE)
        with m.Elif(request.poison):
            m.d.comb += beat.refusal.eq(Status.POISONED)
        return checked.o

    def _write(self, m: Module, beat: Any, control: Any) -> None:
        parts = ENABLE_BYTES // self.lanes
        part = beat.row[: exact_log2(parts)]
        enables = Cat(Mux(part == n, beat.request.strobe, -1)[: self.lanes] for n in range(parts))
        m.d.comb += [
            control.more.eq(~beat.is_final),
            control.extra.eq(enables),
            self.o.p.last.eq(beat.is_final | ~beat.is_dense),
            self.o.p.size.eq(beat.stop - control.address[:8]),
            self.o.p.control_words.eq(Mux(beat.is_dense, REQUEST_WORDS, LONG_REQUEST_WORDS)),
        ]

    def _count_pieces(self, m: Module, beat: Any, control: Any, ends: Value) -> None:
        """A piece begins where the one before it stopped."""
        piece, start = Signal(5), Signal(8, reset_less=True)
        with m.If(ends):
            m.d.sync += piece.eq(0)
        with m.Elif(fire(self.o) & self.o.p.last):
            m.d.sync += [piece.eq(piece + 1), start.eq(beat.stop)]
        with m.If(piece != 0):
            m.d.comb += [control.detail.eq(piece), control.address[:8].eq(start)]

    def _atomic(self, m: Module, checked: Stream, control: Any) -> None:
        request = checked.p.request
        compare, first = Signal(64, reset_less=True), request.address[:3]
        word = request.data.word_select(Cat(request.address[3 : exact_log2(self.lanes)]), 64)
        with m.If(checked.p.is_compare):
            element = lanes_between(first, first + request.size[:4], 8)
            m.d.sync += compare.eq(mask_bytes(named(m, word), named(m, element)))
        is_long = has_two_operands(request.atomic)
        m.d.comb += [
            control.detail.eq(request.atomic),
            control.extra.eq(compare),
            self.o.p.size.eq(request.size),
            self.o.p.control_words.eq(Mux(is_long, LONG_REQUEST_WORDS, REQUEST_WORDS)),
        ]

    def _time_stall(self, m: Module) -> Signal:
        """High from when ``o`` has stalled for a whole deadline until it is ready again."""
        age, gives_up = Signal(range(ROUNDS + 1)), Signal()
        with m.If(self.o.ready):
            m.d.sync += [age.eq(0), gives_up.eq(0)]
        with m.Elif(self.round & stalled(self.o)):
            m.d.sync += [age.eq(age + 1), gives_up.eq(age == ROUNDS)]
        return gives_up
