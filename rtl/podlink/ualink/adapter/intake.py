"""Turns the XPU's requests into UPLI's."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import index_bits, view
from ...lib.stream import Stream, fire, first_beat, forward
from ...lib.table import lookup_signature
from ...memory.port import AtomicOp, Op, Status, has_two_operands, request_layout
from ..commands import ATOMIC_NR, ATOMIC_R, READ, WRITE, WRITE_FULL
from ..tl.ports import REQUEST_BEAT
from ..upli.queue import BurstQueue
from ..upli.signals import ID_BITS
from .codes import ELEMENT_BYTES, SIGNED_ATOMICS, AtomicAttr, lanes_between, look_up
from .config import LANES, WIDTH, UpliAdapterConfig, verdict_layout

HALF = WIDTH // 2


class Shape(data.Struct):
    """What the first stage works out about a request."""

    end: unsigned(10)  # its last byte's offset in the block; past 255 it is invalid
    is_atomic: unsigned(1)
    two_operands: unsigned(1)
    closed: unsigned(1)  # nothing could be sent when it began


class Intake(wiring.Component):
    """Checks each request, gives it a ``slot``, and queues it on ``o`` with that slot's tag.

    Each shows on ``issued`` with its last beat: as OK if it is queued, or else with the reason. A
    request begins only with ``enable``, and with ``room`` in the queue or while ``closed``, which
    refuses it. It then never waits, so the two stages need no ready.

    The tag is the slot and its entry in ``generations``, which shows on ``issued_generation``.

    Latency: 2 cycles from the last beat to ``issued``, and 4 to ``o``.
    Throughput: 1 beat per cycle.
    """

    i: Stream
    o: Stream
    slot: Stream
    issued: Stream
    isolated: Any
    xpu: Signal
    generations: Any
    issued_generation: Signal
    enable: Signal
    closed: Signal
    room: Signal

    def __init__(self, config: UpliAdapterConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(request_layout(WIDTH))),
                "o": Out(stream.Signature(REQUEST_BEAT)),
                "slot": In(stream.Signature(config.slot_bits)),
                "issued": Out(stream.Signature(verdict_layout(config), always_ready=True)),
                "isolated": Out(lookup_signature(1, config.peers)),
                "xpu": In(ID_BITS),
                "generations": Out(lookup_signature(config.generation_bits, config.request_slots)),
                "issued_generation": Out(config.generation_bits),
                "enable": In(1),
                "closed": In(1),
                "room": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = BurstQueue(REQUEST_BEAT, self.config.buffer_beats)
        forward(m, queue.o, self.o)
        i, starts = self.i, first_beat(m, self.i)
        may_start = self.enable & self.slot.valid & (queue.room | self.closed)
        m.d.comb += [
            self.room.eq(queue.room),
            i.ready.eq(~starts | may_start),
            self.slot.ready.eq(i.valid & starts & may_start),
            self.isolated.addr.eq(i.p.peer[: index_bits(self.config.peers)]),
        ]

        # Only the first beat's fields count, so that no later one can set header and data at odds.
        beat, request = (view(request_layout(WIDTH), reset_less=True) for _ in range(2))
        shape = view(Shape, reset_less=True)
        slot = Signal(self.config.slot_bits, reset_less=True)
        valid, first = Signal(), Signal(reset_less=True)
        row = Signal(3, reset_less=True)  # the beat's place in the block; it sticks at 4
        is_atomic = (i.p.op == Op.ATOMIC) | (i.p.op == Op.FETCH)
        m.d.sync += [valid.eq(fire(i)), first.eq(starts), beat.eq(i.payload)]
        with m.If(starts):
            m.d.sync += [
                request.eq(i.payload),
                slot.eq(self.slot.payload),
                row.eq(i.p.address[6:8]),
                shape.end.eq(i.p.address[:8] + i.p.size - 1),
                shape.is_atomic.eq(is_atomic),
                shape.two_operands.eq(is_atomic & has_two_operands(i.p.atomic)),
                shape.closed.eq(self.closed),
            ]
        with m.Elif(i.valid):
            m.d.sync += row.eq(row + ~row[2])

        refusal = self._refusal(m, request, shape, valid & first, beat.last)
        is_write = request.op == Op.WRITE
        inside = row <= shape.end[6:8]
        stores = (refusal == Status.OK) & Mux(is_write, inside, shape.is_atomic & beat.last)
        push_body = Signal()
        m.d.sync += [push_body.eq(valid & stores), self.issued.valid.eq(valid & beat.last)]
        m.d.sync += self.issued_generation.eq(self.generations.data)
        m.d.comb += [
            self.generations.addr.eq(Mux(starts, self.slot.payload, slot)),
            queue.push_body.eq(push_body),
            queue.push_header.eq(self.issued.valid & (self.issued.p.status == Status.OK)),
        ]
        self._fill_body(m, queue.beat, beat, request, shape, valid, first, row)
        self._fill_ticket(m, request, shape, slot, refusal)

        # A write that ends early is sent as the shorter one that it is.
        ends_early = is_write & (row < shape.end[6:8])
        end = Mux(ends_early, Cat(Const(LANES - 1), row[:2]), shape.end[:8])
        full_so_far = Signal(reset_less=True)
        full = full_so_far & (~push_body | queue.beat.strobe.all())
        m.d.sync += full_so_far.eq(first | full)
        self._fill_header(m, queue.beat.header, request, shape, end, full)
        return m

    def _refusal(self, m: Module, request: Any, shape: Any, first: Value, last: Value) -> Any:
        """Why the request in the first stage cannot be sent, or OK."""
        bad_atomic = (
            ~request.size.matches(*ELEMENT_BYTES)
            | (request.address[:3] & (request.size[:4] - 1)[:3]).any()
            | (request.atomic.as_value() > AtomicOp.MASKED_SWAP.value)
            | shape.two_operands & first & last
        )
        invalid = (request.size == 0) | shape.end[8:].any() | shape.is_atomic & bad_atomic
        was_isolated = Signal(reset_less=True)
        isolated = Mux(first, self.isolated.data, was_isolated)
        m.d.sync += was_isolated.eq(isolated)

        refusal = Signal(Status)
        with m.If(invalid):
            m.d.comb += refusal.eq(Status.INVALID)
        with m.Elif(shape.closed | isolated | (request.peer >= self.config.peers)):
            m.d.comb += refusal.eq(Status.UNDELIVERABLE)
        with m.Elif(request.poison):
            m.d.comb += refusal.eq(Status.POISONED)
        return refusal

    def _fill_body(
        self,
        m: Module,
        body: Any,
        beat: Any,
        request: Any,
        shape: Any,
        valid: Value,
        first: Value,
        row: Value,
    ) -> None:
        """Two operands share one beat: ``c`` in the lower half and ``x`` in the upper."""
        two, in_upper_half = shape.two_operands, request.address[5]
        lower, upper = (Signal(HALF, name=name, reset_less=True) for name in ("lower", "upper"))
        with m.If(valid & ~(two & beat.last)):
            m.d.sync += lower.eq(Mux(two & in_upper_half, beat.data[HALF:], beat.data[:HALF]))
        m.d.sync += upper.eq(Mux(two & ~in_upper_half, beat.data[:HALF], beat.data[HALF:]))

        low, high = Signal(6), Signal(6)
        in_range = lanes_between(m, low, high, LANES)
        m.d.comb += [
            low.eq(Mux(first | shape.is_atomic, request.address[:6], 0)),
            high.eq(Mux((row == shape.end[6:8]) | shape.is_atomic, shape.end[:6], LANES - 1)),
        ]
        mirrored = Mux(two, in_range.rotate_left(LANES // 2), 0)
        strobe = Signal(LANES, reset_less=True)
        m.d.sync += strobe.eq(Mux(shape.is_atomic, in_range | mirrored, in_range & beat.strobe))
        m.d.comb += [body.data.eq(Cat(lower, upper)), body.strobe.eq(strobe)]

    def _fill_ticket(self, m: Module, request: Any, shape: Any, slot: Value, refusal: Any) -> None:
        verdict = view(verdict_layout(self.config), reset_less=True)
        returns_data = (request.op == Op.READ) | (request.op == Op.FETCH)
        has_data = returns_data & (refusal != Status.INVALID)
        m.d.sync += [
            verdict.slot.eq(slot),
            verdict.status.eq(refusal),
            verdict.ticket.tag.eq(request.tag),
            verdict.ticket.peer.eq(request.peer),
            verdict.ticket.has_data.eq(has_data),
            verdict.ticket.span.eq(Mux(has_data, shape.end[6:8] - request.address[6:8], 0)),
        ]
        m.d.comb += self.issued.payload.eq(verdict)

    def _fill_header(
        self, m: Module, header: Any, taken: Any, shape: Any, last_byte: Value, full: Value
    ) -> None:
        request = view(request_layout(WIDTH), reset_less=True)
        end, two = Signal(8, reset_less=True), Signal(reset_less=True)
        m.d.sync += [request.eq(taken), end.eq(last_byte), two.eq(shape.two_operands)]
        address = request.address
        m.d.comb += [
            header.src.eq(self.xpu),
            header.dst.eq(request.peer),
            header.tag.eq(Cat(self.issued.p.slot, self.issued_generation)),
            header.address[2:].eq(address[2:]),
            header.length.eq(end[2:] - address[2:8]),
        ]
        with m.If(request.op == Op.READ):
            from_start = (Const(0b1111) << address[:2])[:4]
            up_to_end = Const(0b1111) >> ~end[:2]
            one_word = end[2:] == address[2:8]
            m.d.comb += [
                header.command.eq(READ),
                header.attr.eq(Mux(one_word, from_start & up_to_end, Cat(from_start, up_to_end))),
            ]
        with m.Elif(request.op == Op.WRITE):
            m.d.comb += [
                header.command.eq(Mux(full, WRITE_FULL, WRITE)),
                header.num_beats.eq(end[6:] - address[6:8]),
            ]
        with m.Else():
            m.d.comb += [
                header.command.eq(Mux(request.op == Op.FETCH, ATOMIC_R, ATOMIC_NR)),
                header.attr.eq(self._atomic_attr(m, request)),
            ]
            with m.If(two):
                m.d.comb += [header.address[:5].eq(0), header.length.eq(LANES // 4 - 1)]

    def _atomic_attr(self, m: Module, request: Any) -> Any:
        if_signed = look_up(m, request.atomic, SIGNED_ATOMICS, request.atomic, 5)
        elements = {size: code for code, size in enumerate(ELEMENT_BYTES)}
        attr = view(AtomicAttr)
        m.d.comb += [
            Cat(attr.code_low, attr.code_high).eq(Mux(request.signed, if_signed, request.atomic)),
            attr.element.eq(look_up(m, request.size[:4], elements, 0, 2)),
        ]
        return attr
