"""One direction of link-level retry, whose wires, timers and client may do anything."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from podlink.ethernet.retry.messenger import Messenger
from podlink.ethernet.retry.receiver import RetryReceiver
from podlink.ethernet.retry.sender import RetrySender
from podlink.lib.bits import named
from podlink.lib.stream import fire, first_beat, forward, register

from ..insides import Insides

EARLIER, CHOSEN, LATER = range(3)

CHOICES = (
    *("offer", "short", "choose"),  # the client begins a frame; of one beat; the one to watch
    *("overdue", "hopeless", "dead", "congested"),  # the timers, and the client at the far end
    *("carry", "lose", "damage"),  # the wire moves a beat; what becomes of its frame
    *("carry_forth", "lose_forth", "carry_back", "lose_back"),  # the same for ordered sets
)


class Delivery(wiring.Component):
    """Promises that any one frame arrives once, whole and in its place, or is lost to a flush.

    The link never looks at data, so it is enough to paint the frames in three colours: one chosen
    freely, those before it and those after. A frame's *age* is how many have been numbered from it
    on: 0 for the one on offer, and 1 for the newest in the store.
    """

    def __init__(self, config):
        super().__init__(dict.fromkeys(CHOICES, In(1)))
        self.config, self.insides = config, Insides()
        self.sender, self.receiver = RetrySender(config), RetryReceiver(config)
        self.near, self.far = Messenger(config), Messenger(config)
        # The chosen frame's age plus 1, until that is beyond any number's. 0 before the choice.
        self.since = Signal(config.sequence_bits + 1)
        self.chosen_short = Signal()
        self.arrived, self.passed = Signal(), Signal()  # the chosen one; it or a later one
        self.excused = Signal()  # the link has been down since the chosen one was numbered
        self.began = Signal(2)  # the colour of the beat that was delivered last

    def colour(self, age):
        is_earlier = (self.since == 0) | (age >= self.since)
        return Mux(is_earlier, EARLIER, Mux(age + 1 == self.since, CHOSEN, LATER))

    def elaborate(self, platform):
        m = Module()
        for name in "sender", "receiver", "near", "far":
            m.submodules[name] = self.insides.elaborate(getattr(self, name))
        m.d.comb += [
            self.sender.overdue.eq(self.overdue),
            self.sender.hopeless.eq(self.hopeless),
            self.sender.dead.eq(self.dead),
            self.receiver.congested.eq(self.congested),
        ]
        self._offer(m)
        self._carry_frames(m)
        self._carry_sets(m)
        self._watch(m)
        return m

    def _offer(self, m):
        """Frames of one or two beats. If a dead link discards the chosen one, another is chosen."""
        sink, since = self.sender.i, self.since
        ends = named(m, fire(sink) & sink.p.last)
        with m.If(ends & self.insides[self.sender].dropping):
            m.d.sync += since.eq(Mux(since == 1, 0, since))
        with m.Elif(ends & since.any() & ~since.all()):
            m.d.sync += since.eq(since + 1)

        last = Signal()
        with m.If(~sink.valid | ends):
            m.d.sync += [sink.valid.eq(self.offer), last.eq(self.short)]
            with m.If(self.offer & self.choose & (since == 0)):
                m.d.sync += [since.eq(1), self.chosen_short.eq(self.short)]
        with m.Elif(sink.ready):
            m.d.sync += last.eq(1)
        m.d.comb += [sink.p.data.eq(self.colour(0)), sink.p.last.eq(last)]

    def _carry_frames(self, m):
        """A beat waits on the wire for any time, so ordered sets may pass it."""
        receiver = self.receiver
        self.wire = wire = register(m, self.sender.o)
        self.sent_first, self.wire_first = first_beat(m, self.sender.o), first_beat(m, wire)
        self.was_lost = Signal()
        lost = Mux(self.wire_first, self.lose, self.was_lost)
        with m.If(fire(wire)):
            m.d.sync += self.was_lost.eq(lost)
        m.d.comb += [
            wire.ready.eq(self.carry),
            receiver.i.valid.eq(fire(wire) & ~lost),
            receiver.i.payload.eq(wire.payload),
            receiver.i.p.bad.eq(self.damage),
            receiver.damaged.eq(self.damage),
        ]

    def _carry_sets(self, m):
        sender, receiver, near, far = self.sender, self.receiver, self.near, self.far
        forward(m, near.heard, sender.heard)
        forward(m, far.heard, receiver.heard)
        for source, sink, names in (
            (sender, near, "asking number"),
            (near, sender, "init_queued"),
            (receiver, far, "numbered expected accepted acking nack"),
            (far, receiver, "nack_taken"),
        ):
            m.d.comb += [getattr(sink, name).eq(getattr(source, name)) for name in names.split()]
        for source, sink, carry, lose in (
            (near, far, self.carry_forth, self.lose_forth),
            (far, near, self.carry_back, self.lose_back),
        ):
            m.d.comb += [
                source.tick.eq(1),
                source.o.ready.eq(carry),
                sink.i.valid.eq(fire(source.o) & ~lose),
                sink.i.payload.eq(source.o.payload),
            ]
        m.d.comb += near.numbered.eq(1)

    def _watch(self, m):
        """Makes ``promises``, which always hold, and ``goals``, which must be within reach."""
        sender, out = self.sender, self.receiver.o
        self.delivered_first = first = first_beat(m, out)
        colour = out.p.data[:2]
        good = named(m, out.valid & out.p.last & ~out.p.bad)
        with m.If(out.valid):
            m.d.sync += self.began.eq(colour)
        with m.If(good):
            m.d.sync += self.arrived.eq(self.arrived | (colour == CHOSEN))
            m.d.sync += self.passed.eq(colour != EARLIER)
        with m.If(~sender.up & (self.since > 1)):
            m.d.sync += self.excused.eq(1)
        must_be_up, spoiled = Signal(), Signal()
        m.d.sync += [
            must_be_up.eq(sender.up & ~self.hopeless),
            spoiled.eq(spoiled | out.valid & out.p.last & out.p.bad & (colour == CHOSEN)),
        ]

        is_chosen, is_later = good & (colour == CHOSEN), good & (colour == LATER)
        self.settled = settled = self.arrived | self.excused
        self.promises = {
            "not spliced": ~good | first | (self.began == colour),
            "whole": ~is_chosen | (first == self.chosen_short),
            "at most once, and in order": ~(good & self.passed) | is_later,
            "none skipped": ~is_later | settled,
            "none freed early": (self.since < 2) | sender.waiting | settled,
            "only a timer takes the link down": ~must_be_up | sender.up,
        }
        self.goals = {
            "a replay mends a frame": is_chosen & spoiled & ~first,
            "delivery after a flush": is_later & ~self.arrived,
        }
