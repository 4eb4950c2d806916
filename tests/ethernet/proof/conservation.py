"""One channel of credits, whose wire may delay or lose frames and updates."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In

from podlink.lib.credits import CreditCounter, CreditReturner
from podlink.lib.stream import fire, register

LIMIT, BITS = 3, {"consumed_bits": 3, "freed_bits": 3}
SETTLE_CYCLES = 6

CHOICES = ("send", "update", "carry", "lose", "drain", "report", "carry_report", "lose_report")


class Conservation(wiring.Component):
    """Promises that no credit is made, and that none stays lost.

    The wire is what retry leaves of one: frames and CC_Updates keep their order and come at most
    once, and a flush may lose any. With ``in_order`` off, an update may pass a frame, as one that
    was not replayed with the frames would.
    """

    def __init__(self, *, in_order=True):
        self.in_order = in_order
        super().__init__(dict.fromkeys(CHOICES, In(1)))

    def elaborate(self, platform):
        m = Module()
        m.submodules.counter = counter = CreditCounter(LIMIT, [1], **BITS)
        m.submodules.returner = returner = CreditReturner(LIMIT, **BITS)

        item = data.StructLayout({"is_update": 1, "total": BITS["consumed_bits"]})
        sent = stream.Signature(item).create()
        wire = register(m, register(m, sent))
        arrives = fire(wire) & ~self.lose
        m.d.comb += [
            sent.valid.eq(self.update | self.send & counter.enough[0]),
            sent.p.is_update.eq(self.update),
            sent.p.total.eq(Mux(self.update, counter.consumed, 0)),
            counter.spend.eq(fire(sent) & ~self.update),
            wire.ready.eq(self.carry),
            returner.arrived.eq(arrives & ~wire.p.is_update),
            returner.resync.eq(arrives & wire.p.is_update),
            returner.total.eq(wire.p.total if self.in_order else counter.consumed),
        ]
        held, flying = Signal(range(LIMIT + 2)), Signal(2)
        m.d.comb += returner.held.eq(held)
        m.d.sync += [
            held.eq(held + returner.arrived - (self.drain & held.any())),
            flying.eq(flying + counter.spend - (fire(wire) & ~wire.p.is_update)),
        ]

        reported = stream.Signature(BITS["freed_bits"]).create()
        report = register(m, reported)
        heard = fire(report) & ~self.lose_report
        m.d.comb += [
            reported.valid.eq(self.report),
            reported.payload.eq(returner.freed),
            report.ready.eq(self.carry_report),
        ]
        with m.If(heard):
            m.d.sync += counter.freed.eq(report.payload)

        # At rest: an update has followed the last loss, all has drained, and reports get through.
        missing, rested = Signal(), Signal(range(SETTLE_CYCLES + 1))
        with m.If(fire(wire) & self.lose & ~wire.p.is_update):
            m.d.sync += missing.eq(1)
        with m.If(returner.resync):
            m.d.sync += missing.eq(0)
        calm = ~missing & (flying == 0) & (held == 0) & ~counter.spend & self.report & heard
        m.d.sync += rested.eq(Mux(calm, rested + (rested != SETTLE_CYCLES), 0))
        at_rest = rested == SETTLE_CYCLES

        in_use = (counter.consumed - counter.freed)[: BITS["freed_bits"]]
        recovered = Signal()
        m.d.sync += recovered.eq(recovered | returner.recovered)
        self.promises = {
            "the sender keeps to its limit": in_use <= LIMIT,
            "a credit covers all that is in or near the buffer": held + flying <= in_use,
            "loss explains every total": ~returner.mismatch,
            "at rest every credit is home": ~at_rest | (in_use == 0),
        }
        self.goals = {"rest after a recovery": at_rest & recovered}
        return m
