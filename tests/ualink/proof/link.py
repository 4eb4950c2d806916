"""One direction of a link as the model checker sees it, and what must hold of it."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.ualink.dl.receiver import Receiver
from podlink.ualink.dl.rules import ARRIVAL, HEADER, LIMIT_BITS, NUMBER_BITS, NUMBERS
from podlink.ualink.dl.sender import Sender

CHOICES = {
    "seal": In(1),  # the PHY takes a flit
    "offer": In(1),  # the TL has something for it
    "up": In(1),
    "new_group": In(1),
    "ask": In(1),  # the near end's own receiver misses a flit
    "received": In(NUMBER_BITS),
    "limit": In(LIMIT_BITS),
    "damage": In(1),  # the wire hits the flit that is on it
    "noise": In(HEADER),  # what that flit's header then reads as
    "answer": In(ARRIVAL),  # what comes back from the far end
}


class Link(wiring.Component):
    """The core's own ``Sender`` and ``Receiver``, joined by a wire that may damage any flit.

    A flit lasts one cycle or more. It has no data: it is known by its ``age``, the number of
    payload flits first sent after it. ``under_way`` counts those sent and not yet delivered, so the
    one to deliver next has the age ``under_way - 1``. ``prefix`` says that no other is delivered,
    and that no flit is replayed whose place in the store has been written over.
    """

    def __init__(self, flits, receiver=Receiver):
        self.flits = flits
        self.sender, self.receiver = Sender(flits), receiver()
        super().__init__(
            {
                **CHOICES,
                "on_wire": Out(1),
                "age": Out(NUMBER_BITS),  # of the flit that was sealed last; 0 for a NOP
                "under_way": Out(NUMBER_BITS + 1),
                "stored": Out(NUMBER_BITS),  # how many of the newest flits the store still has
                "delivered": Out(1),
                "prefix": Out(1),
            }
        )

    def age_of(self, number):
        return NUMBERS.distance(number, self.sender.window.newest)

    def elaborate(self, platform):
        m = Module()
        m.submodules.sender = sender = self.sender
        m.submodules.receiver = receiver = self.receiver
        plan, arrival = sender.plan, receiver.arrival
        passed_on = ("seal", "up", "new_group", "ask", "received")
        m.d.comb += [
            *(getattr(sender, name).eq(getattr(self, name)) for name in passed_on),
            sender.filled.eq(plan.open & self.offer),
            sender.arrival.eq(self.answer),
            receiver.limit.eq(self.limit),
            arrival.valid.eq(self.on_wire),
            arrival.bad.eq(self.damage),
            arrival.header.eq(Mux(self.damage, self.noise, sender.header)),
            self.delivered.eq(receiver.accept & arrival.header.payload),
        ]

        # An open flit is written over the oldest entry, even if it then turns out a NOP.
        sent, kept = self.seal & sender.filled, Signal.like(self.stored)
        m.d.comb += self.stored.eq(kept - (plan.open & (kept == self.flits)))
        m.d.sync += [
            kept.eq(self.stored + sent),
            self.on_wire.eq(self.seal),
            self.under_way.eq(self.under_way + sent - self.delivered),
        ]
        with m.If(self.seal):
            m.d.sync += self.age.eq(Mux(plan.replay, self.age_of(plan.number), 0))

        in_order = ~self.delivered | (self.under_way == self.age + 1)
        intact = ~plan.replay | (self.age_of(plan.number) < self.stored)
        m.d.comb += self.prefix.eq(in_order & intact)
        return m
