"""Keeps a record of each request that passes, under a tag of its own."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import index_bits, named, view
from ..lib.levels import at_least, step
from ..lib.ram import Ram
from ..lib.slot_pool import SlotPool
from ..lib.stream import Stream, channel, fire, first_beat, register
from ..lib.table import Table
from ..memory.port import BLOCK_BYTES, PEER_BITS, TAG_BITS, Op, Status, transaction_port


class Ledger(wiring.Component):
    """Passes up to ``slots`` requests from ``req_i`` to ``req_o``, and their responses back.

    A request leaves with its slot for a tag. Its response gets the old tag again, and shows on
    ``origin_o`` what ``origin_i`` was. With ``fails``, each request that is open while ``fail`` is
    high is answered ``UNDELIVERABLE``; ``rsp_i`` must then be silent.

    Latency: none for a request, 1 cycle for a response. Throughput: 1 beat per cycle each way; with
    ``fails``, a request does not begin in the cycle in which a response ends.
    Reset: no request is open.
    """

    req_i: Stream
    req_o: Stream
    rsp_i: Stream
    rsp_o: Stream
    origin_i: Signal
    origin_o: Signal
    fail: Signal
    idle: Signal

    def __init__(
        self, width: int, slots: int, *, origin_bits: int = 1, fails: bool = False
    ) -> None:
        self.width, self.slots, self.fails = width, slots, fails
        origins = {"origin_i": In(origin_bits), "origin_o": Out(origin_bits)}
        super().__init__(transaction_port(width) | origins | {"fail": In(1), "idle": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layout = {"tag": TAG_BITS, "origin": len(self.origin_i)}
        if self.fails:
            layout |= {"peer": PEER_BITS, "has_data": 1}
            layout["length"] = index_bits(8 * BLOCK_BYTES // self.width)
        m.submodules.pool = pool = SlotPool(self.slots)
        m.submodules.rows = rows = Ram(data.StructLayout(layout), self.slots)
        request, entry = self.req_i.p, rows.write.data

        first, slot = first_beat(m, self.req_i), Signal.like(pool.take.p, reset_less=True)
        may_open = Signal(init=1)
        may_pass = named(m, ~first | pool.take.valid & may_open, "may_pass")
        with m.If(first):
            m.d.sync += slot.eq(pool.take.p)
        m.d.comb += [
            self.req_o.valid.eq(self.req_i.valid & may_pass),
            self.req_i.ready.eq(self.req_o.ready & may_pass),
            self.req_o.p.eq(request),
            self.req_o.p.tag.eq(Mux(first, pool.take.p, slot)),
            pool.take.ready.eq(fire(self.req_i) & first),
            rows.write.en.eq(pool.take.ready),
            rows.write.addr.eq(pool.take.p),
            entry.tag.eq(request.tag),
            entry.origin.eq(self.origin_i),
        ]

        arriving = channel(self.rsp_i.p.shape(), "arriving")
        held, row = register(m, arriving), rows.read[0].data
        m.d.comb += [
            arriving.valid.eq(self.rsp_i.valid),
            arriving.p.eq(self.rsp_i.p),
            self.rsp_i.ready.eq(arriving.ready),
            rows.read[0].addr.eq(arriving.p.tag),
            rows.read[0].en.eq(arriving.ready),
            self.rsp_o.valid.eq(held.valid),
            held.ready.eq(self.rsp_o.ready),
            self.rsp_o.p.eq(held.p),
            self.rsp_o.p.tag.eq(row.tag),
            self.origin_o.eq(row.origin),
            pool.give.valid.eq(fire(self.rsp_o) & self.rsp_o.p.last),
            pool.give.p.eq(held.p.tag),
        ]
        level, moves = (
            Signal(range(self.slots + 1)),
            {"up": pool.take.ready, "down": pool.give.valid},
        )
        step(m, level, **moves)
        m.d.comb += self.idle.eq(~at_least(m, level, 1, **moves))
        if self.fails:
            self._describe(m, request, entry)
            self._sweep(m, pool, arriving, held, row, may_open, first)
        return m

    def _describe(self, m: Module, request: Any, entry: Any) -> None:
        """Notes the shape of the response."""
        lane_bits = exact_log2(self.width // 8)
        has_data = (request.op == Op.READ) | (request.op == Op.FETCH)
        end = request.address[:lane_bits] + request.size - 1
        m.d.comb += [
            entry.peer.eq(request.peer),
            entry.has_data.eq(has_data),
            entry.length.eq(Mux(has_data, end[lane_bits:], 0)),
        ]

    def _sweep(
        self,
        m: Module,
        pool: SlotPool,
        arriving: Stream,
        held: Stream,
        row: Any,
        may_open: Signal,
        between_requests: Signal,
    ) -> None:
        """Visits each slot in turn, and makes up a response for one that is open."""
        m.submodules.open = is_open = Table(1, self.slots)
        cursor = Signal(range(self.slots))
        m.d.comb += [
            may_open.eq(is_open.load.ready),
            is_open.load.valid.eq(pool.take.ready),
            is_open.load.p.addr.eq(pool.take.p),
            is_open.load.p.data.eq(1),
            is_open.write.en.eq(pool.give.valid),
            is_open.write.addr.eq(pool.give.p),
            is_open.read[0].addr.eq(cursor),
        ]

        looked, made_up, beat = Signal(), Signal(), Signal.like(row.length)
        m.d.sync += looked.eq(~looked & self.fail & is_open.ready & ~held.valid)
        with m.If(looked):
            m.d.sync += cursor.eq(cursor + 1)
        failing = looked & is_open.read[0].data & self.fail & between_requests & ~held.valid
        with m.If(failing):
            blank = view(arriving.p.shape())
            m.d.comb += [blank.tag.eq(cursor), blank.status.eq(Status.UNDELIVERABLE)]
            m.d.comb += [arriving.valid.eq(1), arriving.p.eq(blank)]
        with m.If(arriving.ready):
            m.d.sync += made_up.eq(failing)
        with m.If(made_up):
            last = beat == row.length
            m.d.comb += [
                self.rsp_o.p.peer.eq(row.peer),
                self.rsp_o.p.has_data.eq(row.has_data),
                self.rsp_o.p.last.eq(last),
                held.ready.eq(self.rsp_o.ready & last),
            ]
            with m.If(self.rsp_o.ready):
                m.d.sync += beat.eq(Mux(last, 0, beat + 1))
