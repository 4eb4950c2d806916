"""The proof that ``Link.prefix`` holds for all time, by induction over an invariant."""

from amaranth.hdl import Assert, Cat, Instance, Module, ResetSignal, Signal
from amaranth.lib import wiring

from podlink.ualink.dl.format import Op
from podlink.ualink.dl.rules import NUMBERS, is_command

from .link import CHOICES


def implies(condition, consequence):
    return ~condition | consequence


def invariant(link):
    """What is true in every cycle, by name."""
    sender, window, receiver = link.sender, link.sender.window, link.receiver
    plan, header, age, under_way = sender.plan, sender.header, link.age, link.under_way
    trusting = ~receiver.ambiguous & ~receiver.waiting

    def is_stored(number):
        return (number != 0) & (link.age_of(number) < link.stored)

    def has_age(number, expected):
        return (number != 0) & (link.age_of(number) == expected)

    return {
        "numbers tell the truth": (window.newest != 0)
        & has_age(receiver.last, under_way)
        & (receiver.following == NUMBERS.after(receiver.last)),
        "nothing undelivered is freed, and nothing unfreed is lost": (
            (under_way <= window.outstanding)
            & (window.outstanding <= link.stored)
            & (link.stored + plan.open <= link.flits)
            & (age < link.flits)
        ),
        "an Ack spares what is under way": implies(window.acking, window.newer >= under_way),
        "a request is judged by its age": implies(
            window.requesting & (window.newer < NUMBERS.highest),
            has_age(window.rewind_to, window.newer),
        ),
        "a replay is of stored flits": implies(plan.replay, is_stored(plan.number) & ~plan.open)
        & implies(sender.due, is_stored(sender.restart))
        & implies(sender.first, plan.replay),
        "only the first flit of a replay jumps": implies(~plan.replay, age == 0)
        & implies(plan.replay & ~sender.first, link.age_of(plan.number) + 1 == age),
        "the header is that of its flit": implies(
            link.on_wire,
            implies(~header.payload, age == 0)
            & implies(~is_command(header), has_age(header.number, age)),
        ),
        "a receiver that trusts is in step": implies(trusting & ~link.on_wire, under_way == age)
        & implies(trusting & link.on_wire & is_command(header), under_way == age + header.payload),
    }


class Induction(wiring.Component):
    """Checked for two cycles from any state at all, this is the whole proof.

    It asserts that reset sets up the invariant, that each cycle keeps it, and that it implies
    ``prefix``. Every choice is free in every cycle. The far end may say anything, but an Ack names
    a flit that it has accepted, at most a window ago. A real far end does no more, over wires of
    any delay.
    """

    def __init__(self, link):
        self.link = link
        super().__init__(CHOICES)

    def elaborate(self, platform):
        m = Module()
        m.submodules.link = link = self.link
        m.d.comb += [getattr(link, name).eq(getattr(self, name)) for name in CHOICES]
        said = self.answer.header
        accepted = NUMBERS.distance(said.number, link.receiver.last) <= NUMBERS.max_window
        with m.If((said.number == 0) | (said.op == Op.ACK) & ~accepted):
            m.d.comb += link.answer.bad.eq(1)

        facts = invariant(link)
        holds = Cat(*facts.values()).all()
        must_hold, first_cycle = Signal(reset_less=True), Signal()
        m.submodules.start = Instance("first_cycle", o_Y=first_cycle)
        m.d.sync += must_hold.eq(holds | ResetSignal())
        with m.If(must_hold & ~first_cycle):
            m.d.comb += [Assert(fact, name) for name, fact in facts.items()]
        with m.If(holds):
            m.d.comb += Assert(link.prefix, "prefix")
        return m
