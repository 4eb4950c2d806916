"""A search from reset, between two real ends, for a run that reaches a goal."""

from amaranth.hdl import Assert, Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from podlink.ualink.dl.format import Op
from podlink.ualink.dl.rules import NUMBERS
from podlink.ualink.dl.sender import Sender

REPLAY_LIMIT = 50  # the standard's default


def _replay_delivered(link):
    return link.delivered & (link.receiver.arrival.header.op == Op.REPLAYED)


GOALS = {
    "replay": _replay_delivered,
    "full buffer": lambda link: link.sender.events.tx_buffer_full,
    "wrap in a replay": lambda link: (
        link.delivered & (link.receiver.last == NUMBERS.highest) & (link.age != 0)
    ),
    "duplicate": lambda link: ~link.prefix & link.delivered & (link.age >= link.under_way),
}


class Scenario(wiring.Component):
    """Asserts that ``goal`` is never reached, so that a counter-example is a way there.

    Flits flow at full rate, one in each cycle, and the far end's answers take ``delay`` cycles. The
    checker chooses which flits to damage, among those of the ``noisy`` cycles; with a free hand it
    would not get this deep.
    """

    def __init__(self, link, goal, *, noisy, delay):
        self.link, self.goal, self.noisy, self.delay = link, goal, noisy, delay
        super().__init__({"damage": In(1)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.link = link = self.link
        m.submodules.far_sender = far = Sender(1)
        cycle = Signal(10)
        m.d.sync += cycle.eq(cycle + 1)
        always = (link.seal, link.offer, link.up, link.new_group, far.seal, far.new_group)
        m.d.comb += [
            Cat(always).eq(-1),
            link.received.eq(NUMBERS.highest),
            link.limit.eq(REPLAY_LIMIT),
            link.damage.eq(self.damage & cycle.matches(*self.noisy)),
            far.received.eq(link.receiver.last),
            far.ask.eq(link.receiver.ask),
        ]

        answer = Cat(link.on_wire, 0, far.header)
        for _ in range(self.delay):
            earlier, answer = answer, Signal(len(answer))
            m.d.sync += answer.eq(earlier)
        m.d.comb += [link.answer.eq(answer), Assert(~GOALS[self.goal](link), self.goal)]
        return m
