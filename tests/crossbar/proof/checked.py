"""A crossbar whose inputs, reset and first state are all free, with three things to check."""

from amaranth.asserts import Initial
from amaranth.hdl import Assert, Assume, Cat, Module, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from podlink.crossbar import Crossbar
from podlink.crossbar.egress import FIFO_BEATS
from podlink.lib.stream import fire, forward

from .invariants import Invariants
from .probe import add_probed
from .promises import Framing, Order


class Checked(wiring.Component):
    """Asserts the promises in every cycle after a reset."""

    def __init__(self, config):
        self.config = config
        streams = In(config.packets("dest")).array(config.ports)
        super().__init__({"i": streams, "ready": In(config.ports), "pick": In(1)})

    def elaborate(self, platform):
        m = Module()
        crossbar = Crossbar(self.config)
        self.probe = add_probed(m, "crossbar", crossbar)
        for n in range(self.config.ports):
            forward(m, self.i[n], crossbar.i[n])
            m.d.comb += crossbar.o[n].ready.eq(self.ready[n])

        self.entering = [Framing(m, port, port.p.dest) for port in crossbar.i]
        self.leaving = [Framing(m, port, port.p.source) for port in crossbar.o]
        self.orders, capacity = {}, self.config.cells + FIFO_BEATS
        for n, source in enumerate(crossbar.i):
            for dest, sink in enumerate(crossbar.o):
                enters = fire(source) & (self.entering[n].current == dest)
                shown = sink.valid & (sink.p.source == n)
                self.orders[n, dest] = Order(m, source, enters, sink, shown, self.pick, capacity)

        promises = [("packets do not interleave", framing.unmixed) for framing in self.leaving]
        promises += [promise for order in self.orders.values() for promise in order.promises]
        at_first, claims = self.task(m, promises)
        with m.If(Initial()):
            m.d.comb += Assume(at_first)
        with m.Else():
            m.d.comb += [Assert(holds, name) for name, holds in claims]
        return m

    def task(self, m, promises):
        """What is assumed in the first cycle, and what is asserted in the others."""
        return ResetSignal(), promises


class Induction(Checked):
    """After a reset, or a cycle in which all claims hold, they all hold. So they hold for ever."""

    def task(self, m, promises):
        invariants = Invariants(m, self.probe)
        for n, (entering, leaving) in enumerate(zip(self.entering, self.leaving, strict=True)):
            invariants.entering(n, entering)
            invariants.leaving(n, leaving)
        for (source, dest), order in self.orders.items():
            invariants.order(source, dest, order)
        claims = invariants.claims + promises
        return ResetSignal() | Cat(holds for _, holds in claims).all(), claims


class Covers(Checked):
    """Asserts that no run visits all the hard states. The counterexample is the run that does."""

    def task(self, m, promises):
        matcher, ingress, egress = self.probe.matcher, self.probe.ingress0, self.probe.egress0
        states = {
            "a followed beat leaves": self.orders[0, 0].due,
            "both outputs move at once": Cat(route.any() for route in matcher.part.route).all(),
            "an input has two packets open": matcher.open0.all(),
            "a link is followed": ingress.queues.queue0.refill.any(),
            "a buffer is full": ingress.part.held[0] == self.config.cells,
            "an output's FIFO is full": egress.fifo.part.level == FIFO_BEATS,
        }
        visited = Signal(len(states))
        m.d.sync += visited.eq(visited | Cat(states.values()))
        return ResetSignal(), [("some state is out of reach", ~visited.all())]
