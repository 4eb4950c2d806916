"""The read half of the subordinate: AR becomes requests, and their responses become R."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import less, mask_bytes, named, view
from ...lib.fifo import Fifo
from ...lib.ram import Ram
from ...lib.relay import relay
from ...lib.stream import SkidBuffer, Stream, channel, fire, forward, stalled
from ...memory.port import Op, request_layout, response_layout
from ...memory.tickets import TICKET_BITS, Tickets
from .config import BLOCK_BITS, AxiBridgeConfig
from .decoder import DESTINATION, burst_layout, path_layout
from .signals import PAGE_BITS, Resp, axi4, resp_of
from .walker import after, walk


def claim_signature(config: AxiBridgeConfig) -> wiring.Signature:
    """How a fetching atomic takes a place among the reads, from the writer's side."""
    return wiring.Signature(
        {
            "valid": Out(1),
            "ready": In(1),
            "id": Out(config.id_bits),
            "path": Out(path_layout(config)),
            "refusal": Out(2),
            "partner": Out(TICKET_BITS),  # its ticket among the writes
            "ticket": In(TICKET_BITS),
        }
    )


class Reader(wiring.Component):
    """Cuts bursts into pieces, and sends each once it has a slot of 256 bytes for the data.

    So ``rsp_i`` is always taken, whatever the manager does on R.
    """

    bursts: Stream
    r: Stream
    req_o: Stream
    rsp_i: Stream
    claim: Any

    def __init__(self, config: AxiBridgeConfig) -> None:
        self.config = config
        self.tickets = Tickets(config.slot_count)
        axi = axi4(config.width, config.address_bits, config.id_bits, atomics=False).members
        super().__init__(
            {
                "bursts": In(stream.Signature(burst_layout(config))),
                "r": axi["r"].flip(),
                "req_o": Out(stream.Signature(request_layout(config.width))),
                "rsp_i": In(stream.Signature(response_layout(config.width), always_ready=True)),
                "claim": In(claim_signature(config)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        owed = data.StructLayout({"id": config.id_bits, "path": path_layout(config), "refusal": 2})
        m.submodules.order = order = Fifo(owed, config.slot_count, latency=2)
        m.submodules.store = store = Ram(config.width, config.slot_count * config.block_beats)
        m.submodules.tickets = self.tickets
        self._split(m, order.i)
        self._answer(m, walk(m, config, order.o), store, self._receive(m, store))
        return m

    def _split(self, m: Module, order: Stream) -> None:
        """Books each burst, and sends its pieces. A claim goes between two bursts."""
        bursts, claim, take = self.bursts, self.claim, self.tickets.take
        layout = {"to": DESTINATION, "offset": PAGE_BITS, "top": BLOCK_BITS}
        pieces = channel(data.StructLayout(layout), "pieces")
        sending = relay(m, pieces)

        # A claim that waits stops new bursts, until the tickets of the old ones have been taken.
        claimed = Signal()
        m.d.sync += claimed.eq(claim.valid & ~claim.ready)
        m.d.comb += [
            bursts.ready.eq(order.ready & ~pieces.valid & ~claimed),
            claim.ready.eq(claimed & order.ready & ~pieces.valid & ~sending.valid & take.valid),
            claim.ticket.eq(take.p),
            order.valid.eq(fire(bursts) | fire(claim)),
        ]
        for field in ("id", "path", "refusal"):
            m.d.comb += order.p[field].eq(Mux(claimed, getattr(claim, field), bursts.p[field]))

        burst = view(burst_layout(self.config), reset_less=True)
        path, final = burst.path, burst.final
        within = named(m, path.piece | path.unit, "within")
        reaches_final = (path.offset[BLOCK_BITS:] == final[BLOCK_BITS:]) & ~less(
            final[:BLOCK_BITS], path.offset[:BLOCK_BITS]
        )
        last = named(m, Mux(path.piece[0], reaches_final, path.length == 0), "last")
        m.d.comb += [
            pieces.p.to.eq(burst.to),
            pieces.p.offset.eq(path.offset),
            pieces.p.top.eq(Mux(last, final, path.offset | within)),
        ]
        with m.If(~pieces.valid):
            m.d.sync += [
                burst.eq(bursts.p),
                pieces.valid.eq(fire(bursts) & (bursts.p.refusal == Resp.OKAY)),
            ]
        with m.Elif(pieces.ready):
            m.d.sync += [
                path.offset.eq(after(path.offset, within, path.wrap)),
                path.length.eq(path.length - 1),
                pieces.valid.eq(~last),
            ]

        piece, out = sending.p, self.req_o
        in_turn = take.valid & (self.tickets.idle | ~piece.to.ordered)
        m.d.comb += [
            out.valid.eq(sending.valid & in_turn),
            sending.ready.eq(out.ready & in_turn),
            take.ready.eq(fire(out) | fire(claim) & (claim.refusal == Resp.OKAY)),
            out.p.last.eq(1),
            out.p.op.eq(Op.READ),
            out.p.peer.eq(piece.to.peer),
            out.p.tag.eq(take.p),
            out.p.address.eq(Cat(piece.offset, piece.to.page)),
            out.p.size.eq(piece.top - piece.offset[:BLOCK_BITS] + 1),
        ]

    def _receive(self, m: Module, store: Ram) -> Any:
        """Stores a response in its slot, which counts as finished from its first word.

        Returns the address that the next word will fill, under a bit that says if one is due.
        """
        response, finish = self.rsp_i, self.tickets.finish
        word, slot = Signal(range(self.config.block_beats)), Signal(range(self.config.slot_count))
        filling = Signal()
        m.d.comb += [
            store.write.en.eq(response.valid),
            store.write.addr.eq(Cat(word, response.p.tag[: len(slot)])),
            store.write.data.eq(response.p.data),
            finish.valid.eq(response.valid & ~filling),
            finish.p.ticket.eq(response.p.tag),
            finish.p.resp.eq(resp_of(response.p.status)),
        ]
        with m.If(response.valid):
            m.d.sync += [
                word.eq(Mux(response.p.last, 0, word + 1)),
                slot.eq(response.p.tag),
                filling.eq(~response.p.last),
            ]
        return Cat(word, slot, filling)

    def _answer(self, m: Module, beats: Stream, store: Ram, due: Any) -> None:
        """Plays bursts out in order. A beat that failed has zeros."""
        m.submodules.out = out = SkidBuffer(self.r.p.shape())
        forward(m, out.o, self.r)
        oldest, beat, burst = self.tickets.oldest, beats.p, beats.p.burst
        word = Signal(range(self.config.block_beats))
        sent, room = burst.refusal == Resp.OKAY, ~stalled(out.i)
        arrived = oldest.valid & (Cat(word, oldest.p.slot, 1) != due)
        m.d.comb += [
            beats.ready.eq(room & (arrived | ~sent)),
            oldest.ready.eq(fire(beats) & sent & beat.ends_piece),
            store.read[0].addr.eq(Cat(word, oldest.p.slot)),
            store.read[0].en.eq(room),
        ]
        with m.If(fire(beats)):
            m.d.sync += word.eq(Mux(beat.ends_piece, 0, word + beat.ends_word))

        # These stand beside the RAM's output.
        shown, lanes = view(self.r.p.shape(), reset_less=True), Signal.like(beat.lanes)
        resp = Mux(sent, oldest.p.resp, burst.refusal)
        with m.If(room):
            m.d.sync += [
                out.i.valid.eq(fire(beats)),
                shown.eq(0),
                shown.id.eq(burst.id),
                shown.resp.eq(resp),
                shown.last.eq(beat.last),
                lanes.eq(Mux(resp[1], 0, beat.lanes)),
            ]
        m.d.comb += [out.i.p.eq(shown), out.i.p.data.eq(mask_bytes(store.read[0].data, lanes))]
