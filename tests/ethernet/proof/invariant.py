"""Why :class:`Delivery` keeps its promises: facts about its state that induction can carry."""

from amaranth.hdl import Cat, Const, Mux

from podlink.ethernet.retry.format import Kind, read_preamble
from podlink.lib.bits import named
from podlink.lib.stream import beat_layout

from .delivery import CHOSEN, LATER


def implies(cause, *effects):
    return ~cause | Cat(effects).all()


class Invariant:
    """The facts about an elaborated ``link``. ``m`` takes the logic that they need."""

    def __init__(self, m, link):
        self.m, self.link, self.config = m, link, link.config
        self.sender, self.receiver = link.sender, link.receiver
        self.tx, self.rx = link.insides[link.sender], link.insides[link.receiver]
        self.outstanding = link.sender.window.outstanding
        self.expected = self.age(link.receiver.expected)
        self.storing = ~self.tx.first & ~self.tx.dropping  # half of a new frame is in the store

    def facts(self):
        parts = (self._client, self._sender, self._store, self._wire, self._sets, self._receiver)
        return {f"{part.__name__[1:]}: {name}": fact for part in parts for name, fact in part()}

    def age(self, number):
        return named(self.m, (self.sender.number - number)[: self.config.sequence_bits])

    def state(self, names):
        return Cat(self.tx.fsm.ongoing(name) for name in names.split()).any()

    def belongs(self, beat, first, age):
        """Whether ``beat`` can be the first beat, or else the second, of the frame of that age."""
        colour, short = self.link.colour(age), first & beat.last
        is_right = implies(colour == CHOSEN, short == self.link.chosen_short)
        return (beat.data[:2] == colour) & (first | beat.last) & is_right

    def _client(self):
        tx, i = self.tx, self.sender.i
        yield "a frame has no gap", i.valid | tx.first & (self.link.since != 1)
        yield "and keeps its size", implies(i.valid, self.belongs(i.p, tx.first, 0))
        yield "and goes one way", implies(~tx.first, self.sender._passing | tx.dropping)
        yield "only", ~(self.sender._passing & tx.dropping)

    def _sender(self):
        sender, tx, state, most = self.sender, self.tx, self.state, self.config.store_frames
        running = state("ADVANCE SEEK REPLAY REPLAYED")
        yield "states", running | state("INIT AGREED FLUSH")
        yield "up", sender.up == running & ~tx.failing
        yield "asking", sender.asking == state("INIT")
        yield "passing", implies(sender._passing, state("ADVANCE"), self.outstanding < most)
        yield "resending", sender._resending == state("REPLAY")
        yield "replaying", sender._replaying == state("REPLAY REPLAYED")
        yield "empty", implies(state("INIT AGREED"), self.outstanding == 0)
        yield "window", (self.outstanding <= most) & (self.age(sender.window.newest) == 1)
        yield "oldest", self.age(sender._oldest) == self.outstanding
        counted = (tx.left == self.age(sender._again)) & (tx.left <= most)
        yield "left", implies(sender._replaying, counted, tx.left.any() | state("REPLAYED"))
        yield "between frames", sender._resending | (self.link.sent_first == ~self.storing)

    def _word(self, at):
        """The beat at that place in the ring."""
        words = self.link.insides[self.link.insides[self.tx.store].beats].words
        return beat_layout(self.config.width)(named(self.m, words[at]))

    def _ahead(self, at, beats):
        """That many beats on in the ring, whose size is a power of two."""
        return named(self.m, (at + beats)[: len(at)])

    def _store(self):
        """From the newest frame back: each is intact, and ends where the one after it starts."""
        m, config, sender, tx, insides = (
            self.m,
            self.config,
            self.sender,
            self.tx,
            self.link.insides,
        )
        store = insides[tx.store]
        starts, ends = insides[store.starts].words, insides[tx.ends].words
        slots = len(starts).bit_length() - 1

        def fits(beats):
            return tx.used <= config.store_beats - beats

        begun = self._word(store.base)
        yield "room", fits(0) & implies(sender._passing, fits(1), self.storing | fits(2))
        yield (
            "a new frame",
            implies(
                self.storing,
                self.belongs(begun, 1, 0) & ~begun.last,
                starts[sender.number[:slots]] == store.base,
                store.onward == self._ahead(store.base, 1),
            ),
        )
        following, fill, places = store.base, self.storing, [store.base]
        for age in range(config.store_frames + 1):
            slot = (sender.number - age - 1)[:slots]
            total = (tx.written - fill)[: len(tx.written)]
            freed = Mux(sender.progress, tx.ends.read[0].data, tx.freed)
            yield f"{age} frames", implies(self.outstanding == age, freed == total, tx.used >= fill)
            if age == config.store_frames:
                break
            start = named(m, starts[slot])
            head, tail = self._word(start), self._word(self._ahead(start, 1))
            size = 2 - head.last
            intact = self.belongs(head, 1, age + 1) & (head.last | self.belongs(tail, 0, age + 1))
            kept = (self.outstanding > age) | sender._replaying & (tx.left > age)
            yield f"frame {age + 1}", implies(kept, intact, self._ahead(start, size) == following)
            yield f"end {age + 1}", implies(self.outstanding > age, ends[slot] == total)
            following, fill = start, named(m, fill + size.as_unsigned())
            places.append(start)
        yield from self._replay(places)

    def _replay(self, places):
        """The skid buffer, the RAM's output and its address hold consecutive beats."""
        sender, tx, first = self.sender, self.tx, self.link.sent_first
        store, ahead = self.link.insides[tx.store], self.link.insides[tx.ahead]
        start = named(self.m, Cat(places).word_select(tx.left, len(places[0])))
        at = self._ahead(start, ~first)
        valid, buffered = tx.ahead.o.valid, tx.ahead.o.valid + ahead.spare_used

        def holds(beat, beats):
            word = self._word(self._ahead(at, beats))
            return (beat.data[:2] == word.data[:2]) & (beat.last == word.last)

        yield "half a replay", implies(sender._resending & ~first, ~self._word(start).last)
        yield "filling", implies(sender._replaying & ~tx.primed.all(), buffered == 0, first)
        yield (
            "reading",
            implies(
                sender._replaying & tx.primed.all(),
                ~store.found,
                implies(valid, holds(ahead.front, 0)),
                implies(ahead.spare_used, valid, holds(ahead.spare, 1)),
                holds(tx.store.read.data, buffered),
                store.read_at == self._ahead(at, buffered + 1),
            ),
        )

    def _wire(self):
        link, rx, wire = self.link, self.rx, self.link.wire
        eligible, number = read_preamble(wire.p.preamble)
        age = self.age(number)
        leaving = self.age(read_preamble(self.sender.o.p.preamble)[1])
        yield "position", link.sent_first == Mux(wire.valid, wire.p.last, link.wire_first)
        yield (
            "beat",
            implies(
                wire.valid,
                eligible & self.belongs(wire.p, link.wire_first, age),
                Mux(wire.p.last, age != 0, age == leaving) & (age <= self.config.store_frames),
            ),
        )
        yield "lost", rx.first == link.wire_first | link.was_lost
        yield "numbered", rx.first | ~rx.held["plain"]
        delivering = ~rx.first & rx.flowing
        yield "delivering", link.delivered_first == ~delivering
        current = Mux(wire.valid, age, leaving)
        yield "begun", implies(delivering, link.began == link.colour(current))
        yield "awaited", implies(delivering, rx.renumbered | (current == self.expected))

    def _sets(self):
        """No answer is ahead of the receiver or of a later answer, or behind the window."""
        link, sender, window = self.link, self.sender, self.sender.window
        near, far = link.insides[link.near], link.insides[link.far]
        asks = self.state("INIT AGREED") & (self.age(near.message.sequence) == 0)
        is_init = near.message.kind == Kind.INIT
        yield "an INIT", implies(link.near.o.valid, near.busy, is_init, asks, sender.init_queued)
        yield "one way", ~near.echo_due
        yield "an answer", implies(link.far.o.valid, far.busy, far.message.kind != Kind.INIT)

        def awaited(message):
            return self.age(message.sequence + (message.kind != Kind.INIT_ECHO))

        failed = self.state("INIT FLUSH")
        answers = {
            "judged": (window.acking & ~failed, self.age(window.rewind_to + 1)),
            "taken": (window.ack & ~failed, self.age(window.number + 1)),
            "echoed": (self.tx.echoed & sender.asking, Const(0)),
            "heard": (sender.heard.valid, awaited(sender.heard.p)),
            "sent": (link.far.o.valid, awaited(far.message)),
            "to come": (Const(1), self.expected),
        }
        bound = Mux(failed, self.config.store_frames, self.outstanding)
        for name, (valid, age) in answers.items():
            yield name, implies(valid, age <= bound)
            bound = named(self.m, Mux(valid, age, bound))

    def _receiver(self):
        link, receiver, sender = self.link, self.receiver, self.sender
        silent = ~(receiver.acking | receiver.nack | link.far.o.valid | self.rx.flowing)
        silent &= ~link.insides[link.far].echo_due & link.sent_first & ~link.wire.valid
        yield "before an INIT", implies(~receiver.numbered, silent, sender.asking)
        yield "after", implies(receiver.numbered, self.age(receiver.accepted) == self.expected + 1)
        is_past = link.colour(self.expected) == LATER
        yield "passed", implies(link.passed | link.arrived, is_past)
        yield "skipped", implies(is_past, link.settled)
        yield "freed", implies(link.since > self.outstanding + 1, link.settled)
