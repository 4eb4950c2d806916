"""Puts responses back in the order of their requests."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.levels import at_least, step
from ..lib.stream import SkidBuffer, Stream, fire, forward
from ..lib.table import Table
from .port import Op

MOST_SLOTS = 256

TICKET_BITS = exact_log2(MOST_SLOTS) + 1
"""A slot's number, and above it a bit that changes each time the slots have been gone through."""

TAG = data.StructLayout({"ticket": TICKET_BITS, "op": Op})


class Tickets(wiring.Component):
    """Hands out ``slots`` tickets in turn, and returns each on ``oldest`` once it has finished.

    Latency: 2 cycles from ``finish`` to ``oldest``. Throughput: 1 per cycle.
    Reset: no ticket is out, and none is given for ``slots`` cycles.
    """

    take: Stream
    finish: Stream
    oldest: Stream
    idle: Signal

    def __init__(self, slots: int, resp: Any = 2) -> None:
        self.slots, self.resp = slots, resp
        finished = data.StructLayout({"ticket": TICKET_BITS, "resp": self.resp})
        self.result = data.StructLayout({"slot": range(slots), "resp": self.resp})
        super().__init__(
            {
                "take": Out(stream.Signature(TICKET_BITS)),
                "finish": In(stream.Signature(finished, always_ready=True)),
                "oldest": Out(stream.Signature(self.result)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        row = data.StructLayout({"lap": 1, "resp": self.resp})
        m.submodules.board = board = Table(row, self.slots)
        m.submodules.out = out = SkidBuffer(self.result)
        forward(m, out.o, self.oldest)
        slot_bits = exact_log2(self.slots)

        # The board starts as zeros, so the first lap is 1. No row is cleared after use.
        newest = Signal(slot_bits + 1, init=self.slots)
        oldest = Signal(slot_bits + 1, init=self.slots)
        level = Signal(range(self.slots + 1))
        moves: dict[str, Any] = {"up": fire(self.take), "down": fire(self.oldest)}
        step(m, level, **moves)
        with m.If(fire(self.take)):
            m.d.sync += newest.eq(newest + 1)
        m.d.comb += [
            self.take.valid.eq(board.ready & ~at_least(m, level, self.slots, **moves)),
            self.take.p.eq(newest),
            self.idle.eq(~at_least(m, level, 1, **moves)),
            board.write.en.eq(self.finish.valid),
            board.write.addr.eq(self.finish.p.ticket),
            board.write.data.eq(Cat(self.finish.p.ticket[slot_bits], self.finish.p.resp)),
        ]

        following = Mux(fire(out.i), oldest + 1, oldest)
        m.d.sync += oldest.eq(following)
        m.d.comb += [
            board.read[0].addr.eq(following),
            out.i.valid.eq(board.ready & (board.read[0].data.lap == oldest[slot_bits])),
            out.i.p.slot.eq(oldest),
            out.i.p.resp.eq(board.read[0].data.resp),
        ]
        return m
