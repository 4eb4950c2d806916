"""Turns UPLI's requests into the memory's."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import encode_one_hot, index_bits, view
from ...lib.stream import Stream, fire, first_beat, stalled
from ...memory.port import AtomicOp, Op, Status, has_two_operands, request_layout
from .. import commands
from ..tl.ports import REQUEST_BEAT
from ..upli import signals as upli
from .codes import ELEMENT_BYTES, SIGNED_ATOMICS, AtomicAttr, lanes_between, look_up
from .config import LANES, WIDTH, Ticket, UpliAdapterConfig

HALF = WIDTH // 2
NO_OP, READ_KEY_ROLL = 0x00, 0x02
"""Types of Write Message: the one that is served, and the one that is answered on RdRsp."""


class Refusal(data.Struct):
    """A request that is answered without the memory. The ticket's tag is its slot."""

    status: Status
    ticket: Ticket


class Element(data.Struct):
    """An atomic, as the transaction port has it."""

    served: unsigned(1)  # it has a known code, and its byte enables name exactly one element
    lane: unsigned(6)
    size: unsigned(4)
    atomic: AtomicOp
    signed: unsigned(1)
    two_operands: unsigned(1)


class Dispatcher(wiring.Component):
    """Presents each request of ``i`` on ``o``, with a ``slot`` for its tag.

    ``corrupt`` poisons the whole request. One that is for another XPU, or that the port cannot
    express, goes to ``refused`` instead.

    Latency: 1 cycle. Throughput: 1 beat per cycle; an atomic takes 2 cycles more than its beats.
    ``i.ready`` depends on ``o.ready``.
    """

    i: Stream
    corrupt: Signal
    slot: Stream
    xpu: Signal
    o: Stream
    refused: Stream

    def __init__(self, config: UpliAdapterConfig) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(REQUEST_BEAT)),
                "corrupt": In(1),
                "slot": In(stream.Signature(index_bits(config.response_slots))),
                "xpu": In(upli.ID_BITS),
                "o": Out(stream.Signature(request_layout(WIDTH))),
                "refused": Out(stream.Signature(Refusal)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, header = self.i, self.i.p.header
        first = first_beat(m, i)

        # An atomic waits two cycles for its element to be found, and then gives its operands.
        is_atomic = header.command.matches(commands.ATOMIC_R, commands.ATOMIC_NR)
        element = self._find_element(m)
        waited, gave_c = Signal(2), Signal()
        gives_c = is_atomic & element.two_operands & ~gave_c
        starts = first & ~gave_c
        advance = ~stalled(self.o) & ~self.refused.valid
        moves = advance & (~starts | self.slot.valid) & (~is_atomic | waited[1])
        m.d.comb += [
            i.ready.eq(moves & ~gives_c),
            self.slot.ready.eq(i.valid & moves & starts),
        ]
        m.d.sync += waited.eq(Mux(i.valid & ~i.ready, Cat(1, waited[0]), 0))
        with m.If(i.valid & moves):
            m.d.sync += gave_c.eq(gives_c)

        addressed = self._addressed(m, first)
        is_write = header.command.matches(commands.WRITE, commands.WRITE_FULL)
        ours = header.dst == self.xpu
        served = ours & ((header.command == commands.READ) | is_write | is_atomic & element.served)
        request = view(request_layout(WIDTH), reset_less=True)
        refusal = view(Refusal, reset_less=True)
        with m.If(advance):
            two = is_atomic & element.two_operands
            lower, upper = i.p.data[:HALF], i.p.data[HALF:]
            m.d.sync += [
                self.o.valid.eq(i.valid & moves & served),
                self.refused.valid.eq(fire(i) & i.p.last & ~served),
                request.data[:HALF].eq(Mux(gave_c, upper, lower)),
                request.data[HALF:].eq(Mux(two & ~gave_c, lower, upper)),
                request.strobe.eq(Mux(is_write, i.p.strobe & addressed, 0)),
                request.last.eq(i.p.last & ~gives_c),
            ]
            with m.If(starts):
                self._describe(m, request, is_write, is_atomic, element)
                self._prepare_refusal(m, refusal, ours)
        with m.If(fire(self.refused)):
            m.d.sync += self.refused.valid.eq(0)
        m.d.comb += [
            self.o.payload.eq(request),
            self.refused.payload.eq(refusal),
            self.refused.p.ticket.tag.eq(request.tag),
            self.refused.p.ticket.peer.eq(request.peer),
        ]
        return m

    def _addressed(self, m: Module, first: Value) -> Value:
        """The lanes of this beat that are within the request's address and length."""
        header = self.i.p.header
        low = Mux(first, header.address[2:6], 0)
        high = Mux(self.i.p.last, (header.address[2:6] + header.length[:4])[:4], 15)
        return Cat(word.replicate(4) for word in lanes_between(m, low, high, LANES // 4))

    def _describe(
        self, m: Module, request: Any, is_write: Value, is_atomic: Value, element: Any
    ) -> None:
        header = self.i.p.header
        size = Cat(Const(0, 2), header.length + 1)
        m.d.sync += [
            request.peer.eq(header.src),
            request.tag.eq(self.slot.payload),
            request.poison.eq(self.corrupt),
            request.address.eq(Cat(Const(0, 2), header.address[2:])),
            request.atomic.eq(Mux(is_atomic, element.atomic, 0)),
            request.signed.eq(is_atomic & element.signed),
        ]
        with m.If(is_atomic):
            m.d.sync += [
                request.op.eq(Mux(header.command == commands.ATOMIC_R, Op.FETCH, Op.ATOMIC)),
                request.address[:6].eq(element.lane),
                request.size.eq(element.size),
            ]
        with m.Elif(is_write):
            m.d.sync += [request.op.eq(Op.WRITE), request.size.eq(size)]
        with m.Else():
            # A read runs from its first enabled byte to its last.
            skipped = {"--10": 1, "-100": 2, "1000": 3}
            lead = look_up(m, header.attr[:4], skipped, 0, 2)
            # One adder finds its size: 4 * length + (3 - lead) + (1 - bytes skipped at the end).
            rests = {enables: 1 - trail for enables, trail in skipped.items()}
            rest, last_rest = (
                look_up(m, word[::-1], rests, 1, range(-2, 2))
                for word in (header.attr[:4], header.attr[4:])
            )
            bytes_read = Cat(~lead, header.length) + Mux(header.length == 0, rest, last_rest)
            m.d.sync += [
                request.op.eq(Op.READ),
                request.address[:2].eq(lead),
                request.size.eq(bytes_read),
            ]

    def _prepare_refusal(self, m: Module, refusal: Any, ours: Value) -> None:
        """The answer that the request gets if it is not served."""
        header = self.i.p.header
        is_message = header.command == commands.MESSAGE
        span = (header.address[2:6] + header.length)[4:6]
        status = Mux(is_message & (header.metadata == NO_OP), Status.OK, Status.UNSUPPORTED)
        m.d.sync += [
            refusal.eq(0),
            refusal.status.eq(Mux(ours, status, Status.BAD_ADDRESS)),
            refusal.ticket.span.eq(Mux(header.command == commands.READ, span, 0)),
            refusal.ticket.has_data.eq(
                header.command.matches(commands.READ, commands.ATOMIC_R, commands.VENDOR_READ)
                | is_message & (header.metadata == READ_KEY_ROLL)
            ),
        ]

    def _find_element(self, m: Module) -> Any:
        """The element of the atomic that has been on ``i`` for two cycles."""
        header, strobe = self.i.p.header, self.i.p.strobe
        attr = view(AtomicAttr)
        m.d.comb += attr.eq(header.attr)
        code = Cat(attr.code_low, attr.code_high)
        unsigned_form = {code: atomic for atomic, code in SIGNED_ATOMICS.items()}
        atomic = look_up(m, code, unsigned_form, code, AtomicOp)

        element = view(Element, reset_less=True)
        words, lanes = Signal(8, reset_less=True), Signal(8, reset_less=True)
        halves_alike = Signal(reset_less=True)
        m.d.sync += [
            words.eq(Cat(strobe.word_select(n, 8).any() for n in range(8))),
            lanes.eq(Cat(strobe[n::8].any() for n in range(8))),
            halves_alike.eq(strobe[: LANES // 2] == strobe[LANES // 2 :]),
            element.size.eq(look_up(m, attr.element, dict(enumerate(ELEMENT_BYTES)), 0, 4)),
            element.atomic.eq(atomic),
            element.signed.eq(code > AtomicOp.MASKED_SWAP.value),
            element.two_operands.eq(has_two_operands(atomic)),
        ]

        two = element.two_operands
        natural = Mux(header.address[5], Cat(Const(0, 4), words[:4]), words[:4])
        word, lane = Signal(8), Signal(6)
        m.d.comb += [
            word.eq(Mux(two, natural, words)),
            lane.eq(Cat(encode_one_hot(lanes) & ~(element.size - 1)[:3], encode_one_hot(word))),
        ]
        patterns = [
            (1 << size) - 1 << offset + 2 | size_code
            for size_code, size in enumerate(ELEMENT_BYTES)
            for offset in range(0, 8, size)
        ]
        one_word = word.matches(*(1 << n for n in range(8)))
        one_element = one_word & Cat(attr.element, lanes).matches(*patterns)
        start = header.address[2:6]
        addressed = Mux(
            two,
            halves_alike & (start[:3] == 0) & (header.length == LANES // 4 - 1),
            (lane[2:] >= start) & (lane[2:] + element.size[3] <= start + header.length),
        )
        known = code <= max(SIGNED_ATOMICS.values())
        m.d.sync += [element.lane.eq(lane), element.served.eq(known & one_element & addressed)]
        return element
