"""Gathers what the far ends say of held packets, so that saying it never has to wait."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, index_bits, view
from ..lib.fifo import Fifo
from ..lib.stream import Stream
from ..lib.table import Table, lookup_signature
from .commands import PackerConfig


def order_layout(config: PackerConfig) -> data.StructLayout:
    """A queue is to release its packets before ``upto``, and to resend those from ``start`` on."""
    number = config.number_bits
    return data.StructLayout({"release": 1, "upto": number, "rewind": 1, "start": number})


class Orders(wiring.Component):
    """Merges each peer's ``feedback`` into one order, which waits its turn on ``o``.

    A resend can be held up for as long as its class is stopped. Feedback comes in another class,
    which must drain all the same. Of two releases the further counts, and of two rewinds the later.

    If the class ``is_numbered`` in sequence, ``next_number`` looks up the number that a peer's next
    packet will get. Feedback that is beyond it, or too far behind, is ignored, and ``bad`` pulses.
    ``idle`` is high while no order waits.

    Latency: 5 cycles. Throughput: feedback in 3 cycles, an order in 2; they take turns.
    """

    feedback: Stream
    next_number: Any
    o: Stream
    bad: Signal
    idle: Signal

    def __init__(self, config: PackerConfig, *, is_numbered: bool) -> None:
        self.config, self.is_numbered = config, is_numbered
        order = data.StructLayout({"peer": index_bits(config.peers), "order": order_layout(config)})
        super().__init__(
            {
                "feedback": In(config.feedback),
                "next_number": Out(lookup_signature(config.number_bits, config.peers)),
                "o": Out(stream.Signature(order)),
                "bad": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, numbers = self.config, self.config.numbers
        m.submodules.table = table = Table(order_layout(config), config.peers)
        m.submodules.line = line = Fifo(index_bits(config.peers), config.peers, lut=True)
        old, new = table.read[0].data, table.write.data
        said = view(self.feedback.payload.shape(), reset_less=True)
        is_further, behind = Signal(), Signal.like(said.number, reset_less=True)
        took_feedback = Signal()
        m.d.sync += [
            is_further.eq(~numbers.precedes(said.number, old.upto)),
            behind.eq(numbers.distance(said.number, self.next_number.data)),
        ]
        is_plausible = at_most(behind, max(config.slots)) if self.is_numbered else 1
        m.d.comb += [
            table.read[0].addr.eq(said.peer),
            table.write.addr.eq(said.peer),
            self.next_number.addr.eq(table.read[0].addr),
            line.i.payload.eq(said.peer),
        ]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)

        with m.FSM() as fsm:
            with m.State("CHOOSE"):
                can_give = line.o.valid & ~self.o.valid
                gives = can_give & (took_feedback | ~self.feedback.valid)
                peer = Mux(gives, line.o.payload, self.feedback.p.peer)
                m.d.comb += [
                    table.read[0].addr.eq(peer),
                    self.feedback.ready.eq(table.ready & ~(can_give & took_feedback)),
                ]
                m.d.sync += [said.eq(self.feedback.payload), said.peer.eq(peer)]
                with m.If(gives):
                    m.next = "GIVE"
                with m.Elif(self.feedback.valid & table.ready):
                    m.next = "MEASURE"

            with m.State("GIVE"):
                m.d.comb += [line.o.ready.eq(1), table.write.en.eq(1)]
                m.d.sync += [
                    self.o.valid.eq(1),
                    self.o.p.peer.eq(said.peer),
                    self.o.p.order.eq(old),
                    took_feedback.eq(0),
                ]
                m.next = "CHOOSE"

            with m.State("MEASURE"):
                m.d.sync += took_feedback.eq(1)
                m.next = "MERGE"

            with m.State("MERGE"):
                counts = is_plausible & (said.release | said.rewind)
                moves = said.release & (is_further | ~old.release)
                m.d.comb += [
                    self.bad.eq(is_plausible == 0),
                    table.write.en.eq(counts),
                    line.i.valid.eq(counts & ~old.release & ~old.rewind),
                    new.release.eq(old.release | said.release),
                    new.upto.eq(Mux(moves, said.number, old.upto)),
                    new.rewind.eq(old.rewind | said.rewind),
                    new.start.eq(Mux(said.rewind, said.number, old.start)),
                ]
                m.next = "CHOOSE"
        waits = Cat(self.feedback.valid, line.o.valid, self.o.valid).any()
        m.d.comb += self.idle.eq(fsm.ongoing("CHOOSE") & ~waits)
        return m
