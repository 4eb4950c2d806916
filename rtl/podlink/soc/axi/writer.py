"""The write half of the subordinate: W becomes requests, and their responses become B."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import mask_bytes, named, view
from ...lib.fifo import Fifo
from ...lib.stream import Stream, fire, forward
from ...memory.port import AtomicOp, Op, request_layout
from ...memory.tickets import Tickets
from .atop import other_half
from .config import BLOCK_BITS, AxiBridgeConfig
from .decoder import ATOMIC, DESTINATION, burst_layout
from .reader import claim_signature
from .signals import PAGE_BITS, Resp, axi4, post
from .walker import walk


class Writer(wiring.Component):
    """Cuts bursts into pieces, and sends each once all its data is here.

    So a manager that pauses on W never holds up the link, nor the reads that share ``req_o``.
    """

    bursts: Stream
    w: Stream
    b: Stream
    req_o: Stream
    finish: Stream
    claim: Any
    bad_last: Signal

    def __init__(self, config: AxiBridgeConfig) -> None:
        self.config = config
        self.tickets = Tickets(config.slot_count)
        axi = axi4(config.width, config.address_bits, config.id_bits, atomics=False).members
        super().__init__(
            {
                "bursts": In(stream.Signature(burst_layout(config))),
                "w": axi["w"].flip(),
                "b": axi["b"].flip(),
                "req_o": Out(stream.Signature(request_layout(config.width))),
                "finish": self.tickets.signature.members["finish"],
                "claim": Out(claim_signature(config)),
                "bad_last": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        word = data.StructLayout({"data": config.width, "strobe": config.lanes, "last": 1})
        owed = data.StructLayout({"id": config.id_bits, "last": 1, "sent": 1, "resp": 2})
        piece = {"owed": owed, "to": DESTINATION, "atomic": ATOMIC}
        piece |= {"offset": PAGE_BITS, "top": BLOCK_BITS, "unit": config.lane_bits}
        m.submodules.words = words = Fifo(word, 2 * config.block_beats, registered=True, lut=True)
        m.submodules.pieces = pieces = Fifo(data.StructLayout(piece), 2, registered=True, lut=True)
        m.submodules.order = order = Fifo(owed, config.slot_count, registered=True, lut=True)
        m.submodules.tickets = self.tickets
        forward(m, self.finish, self.tickets.finish)
        self._gather(m, words.i, pieces.i)
        self._send(m, words.o, pieces.o, order.i)
        self._answer(m, order.o)
        return m

    def _gather(self, m: Module, words: Stream, pieces: Stream) -> None:
        """Packs narrow beats into words. A refused burst leaves no words, and one piece."""
        beats, w = walk(m, self.config, self.bursts), self.w
        beat, burst = beats.p, beats.p.burst
        room = words.ready & pieces.ready
        m.d.comb += [w.ready.eq(beats.valid & room), beats.ready.eq(w.valid & room)]

        sent, atomic = burst.refusal == Resp.OKAY, burst.atomic.op != Op.READ
        keep = named(m, w.p.strb & Mux(atomic, -1, beat.lanes), "keep")
        gathered, strobe = Signal(self.config.width), Signal(self.config.lanes)
        first, start, miscounted = Signal(init=1), Signal(PAGE_BITS, reset_less=True), Signal()
        ends_piece = Mux(sent & ~atomic, beat.ends_piece, beat.last)
        wrong = miscounted | (w.p.last != beat.last)
        m.d.comb += [
            words.valid.eq(fire(w) & beat.ends_word & sent),
            words.p.data.eq(gathered | mask_bytes(w.p.data, keep)),
            words.p.strobe.eq(strobe | keep),
            words.p.last.eq(ends_piece),
            pieces.valid.eq(fire(w) & ends_piece),
            pieces.p.owed.id.eq(burst.id),
            pieces.p.owed.last.eq(beat.last),
            pieces.p.owed.sent.eq(sent),
            pieces.p.owed.resp.eq(burst.refusal | Mux(wrong, Resp.SLVERR, 0)),
            pieces.p.to.eq(burst.to),
            pieces.p.atomic.eq(burst.atomic),
            pieces.p.offset.eq(Mux(first, beat.offset, start)),
            pieces.p.top.eq(beat.top),
            pieces.p.unit.eq(burst.path.unit),
        ]
        m.d.sync += self.bad_last.eq(fire(w) & beat.last & wrong)
        with m.If(fire(w)):
            m.d.sync += [
                gathered.eq(Mux(beat.ends_word, 0, words.p.data)),
                strobe.eq(Mux(beat.ends_word, 0, words.p.strobe)),
                first.eq(ends_piece),
                start.eq(pieces.p.offset),
                miscounted.eq(wrong & ~beat.last),
            ]

    def _send(self, m: Module, words: Stream, pieces: Stream, order: Stream) -> None:
        """Books each piece, which takes its place among the responses, and then sends it."""
        piece, take, claim, out = pieces.p, self.tickets.take, self.claim, self.req_o
        fetches, sent = piece.atomic.op == Op.FETCH, piece.owed.sent
        free = ~out.valid | out.ready & out.p.last
        in_turn = take.valid & (self.tickets.idle | ~piece.to.ordered)
        bookable = pieces.valid & order.ready & in_turn
        m.d.comb += [
            pieces.ready.eq(bookable & Mux(fetches, claim.ready & ~out.valid, free)),
            order.valid.eq(pieces.ready),
            order.p.eq(piece.owed),
            take.ready.eq(pieces.ready & sent),
            claim.valid.eq(bookable & fetches & ~out.valid),
            claim.id.eq(piece.owed.id),
            claim.path.offset.eq(piece.offset),
            claim.path.unit.eq(piece.unit),
            claim.path.length.eq(piece.atomic.answer_length),
            claim.refusal.eq(Mux(sent, Resp.OKAY, piece.owed.resp)),
            claim.partner.eq(take.p),
        ]

        head = view(request_layout(self.config.width), reset_less=True)
        paired, second = Signal(reset_less=True), Signal()
        element = Signal(3, reset_less=True)
        op = Mux(piece.atomic.op == Op.READ, Op.WRITE, piece.atomic.op)
        with m.If(free):
            m.d.sync += [
                out.valid.eq(take.ready),
                head.eq(0),
                head.op.eq(op),
                head.peer.eq(piece.to.peer),
                head.tag.eq(Cat(Mux(fetches, claim.ticket, take.p), op)),
                head.address.eq(Cat(piece.offset, piece.to.page)),
                head.size.eq(piece.top - piece.offset[:BLOCK_BITS] + 1),
                head.atomic.eq(piece.atomic.code),
                head.signed.eq(piece.atomic.signed),
                paired.eq(piece.atomic.paired),
                element.eq(piece.unit),
            ]

        # A compare whose operands share a beat sends that beat twice.
        again, operand = paired & ~second, words.p.data
        if self.config.atomics:
            with m.If(fire(out)):
                m.d.sync += second.eq(again)
            operand = Mux(second, other_half(operand, element), operand)
            operand ^= Mux(head.atomic == AtomicOp.AND, -1, 0)
        m.d.comb += [
            out.p.eq(head),
            out.p.poison.eq(0),
            out.p.data.eq(operand),
            out.p.strobe.eq(words.p.strobe),
            out.p.last.eq(words.p.last & ~again),
            words.ready.eq(fire(out) & ~again),
        ]

    def _answer(self, m: Module, order: Stream) -> None:
        """Gives a burst one response, which is the worst of its pieces'."""
        oldest, owed, so_far = self.tickets.oldest, order.p, Signal(2)
        retires = order.valid & ~self.b.valid & (oldest.valid | ~owed.sent)
        response = post(m, self.b, retires & owed.last)
        m.d.comb += [
            order.ready.eq(retires),
            oldest.ready.eq(retires & owed.sent),
            response.id.eq(owed.id),
            response.resp.eq(so_far | owed.resp | Mux(owed.sent, oldest.p.resp, 0)),
        ]
        with m.If(retires):
            m.d.sync += so_far.eq(Mux(owed.last, 0, response.resp))
