"""Why the promises hold: where every beat and every cell is, in terms of the registers.

These are proved along with the promises, and make the whole inductive. Nothing is assumed.
"""

from typing import NamedTuple

from amaranth.hdl import Array, Cat, Const, Mux, Signal, Value

from podlink.crossbar.egress import FIFO_BEATS, ROOM_LAG
from podlink.crossbar.queues import STRANDS
from podlink.crossbar.vectors import select
from podlink.lib.bits import encode_one_hot, low_ones
from podlink.lib.stream import beat_layout

from .promises import implies


class Slot(NamedTuple):
    """A place that may hold a beat."""

    used: Value
    beat: Value
    source: Value


def at_most_one(bits):
    return sum(bits) <= 1


class Invariants:
    """Collects ``claims`` about a crossbar of one class, each with a name."""

    def __init__(self, m, crossbar):
        self.m, self.crossbar, self.config = m, crossbar, crossbar.part.config
        self.ports = range(self.config.ports)
        self.last_bit = beat_layout(self.config.width)["last"].offset
        self.claims = []
        self.routed = [self._output(n, crossbar[f"egress{n}"]) for n in self.ports]
        self.queued = [self._input(n, crossbar[f"ingress{n}"]) for n in self.ports]
        self._matcher(crossbar.matcher)

    def claim(self, name, *conditions):
        self.claims += [(name, condition) for condition in conditions]

    def order(self, source, dest, monitor):
        """The monitor's count is the beats in all the flow's slots, and its beat is among them."""
        ahead = Const(0, len(monitor.inside))
        for slot in self.routed[dest] + self.queued[source][dest]:
            used = slot.used & (slot.source == source)
            followed = used & monitor.following & (monitor.ahead == ahead)
            self.claim("the followed beat is intact", implies(followed, slot.beat == monitor.beat))
            ahead = self._wire((ahead + used)[: len(ahead)])
        self.claim("no beat is lost", monitor.inside == ahead)
        self.claim("the followed beat is inside", implies(monitor.following, monitor.ahead < ahead))

    def entering(self, n, framing):
        """The input files a packet's later beats where its first went."""
        ingress = self.crossbar[f"ingress{n}"]
        same = (ingress.kept == (1 << framing.kept)[: self.config.ports]) & (
            ingress.kept_index == framing.kept
        )
        self.claim("dest is kept", ingress.first != framing.inside, implies(framing.inside, same))

    def leaving(self, n, framing):
        """The beats bound for an output continue its packet, and the matcher continues them."""
        matcher, inside, source = self.crossbar.matcher, framing.inside, framing.kept
        served = [self.queued[i][n][0]._replace(used=matcher.part.serve[i][n]) for i in self.ports]
        for slot in self.routed[n] + served:
            self.claim(
                "routed beats are in packets", implies(slot.used & inside, slot.source == source)
            )
            inside = self._wire(Mux(slot.used, ~slot.beat[self.last_bit], inside))
            source = self._wire(Mux(slot.used, slot.source, source))
        for i in self.ports:
            self.claim("open packets are known", matcher[f"open{i}"][n] == inside & (source == i))
        self.claim("open packets are known", implies(inside, source < self.config.ports))

    def _wire(self, value):
        signal = Signal(len(value))
        self.m.d.comb += signal.eq(value)
        return signal

    def _fifo(self, fifo):
        """Whether each place of a FIFO is used, and its entry; oldest first."""
        level, depth = fifo.part.level, fifo.part.depth
        words = fifo.ram.array.words
        tail = fifo.ram.part.write.addr
        entries = [self._wire(words[(tail - level + k)[: len(tail)]]) for k in range(depth)]
        shown = Value.cast(fifo.part.o.payload) == entries[0]
        self.claim("a FIFO shows its oldest entry", level <= depth, implies(level, shown))
        self.claim(
            "a FIFO's counts agree",
            fifo.head == (tail - level)[: len(tail)],
            fifo.part.o.valid == (level != 0),
            fifo.part.i.ready == (level != depth),
        )
        return [(level > k, entry) for k, entry in enumerate(entries)]

    def _input(self, n, ingress):
        """Returns the slots of each of an input's queues."""
        pool, cells, slots = ingress.pool, self.config.cells, []
        places = [(ingress.has_cell, ingress.cell), (pool.part.give.valid, pool.part.give.payload)]
        places += self._fifo(pool.returned)
        places += [(pool.dealt <= cell, Const(cell)) for cell in range(cells)]
        for dest in self.ports:
            slots.append([])
            for used, entry in self._queue(ingress.queues, dest):
                beat = self._wire(ingress.beats.array.words[entry[:-1]])
                self.claim(
                    "an entry knows a last beat", implies(used, entry[-1] == beat[self.last_bit])
                )
                places.append((used, entry[:-1]))
                slots[-1].append(Slot(used, beat, Const(n)))
        self.claim("cells exist", pool.dealt <= cells, *(implies(u, c < cells) for u, c in places))
        for cell in range(cells):
            found = Cat(used & (number == cell) for used, number in places)
            self.claim("each cell is in one place", found.any(), (found & (found - 1)) == 0)
        return slots

    def _queue(self, queues, dest):
        """Walks a queue's strands. Returns whether each place is used, and its entry."""
        queue = queues[f"queue{dest}"]
        length, first = queue.length, encode_one_hot(queue.strand)
        links, tails = queues.links, queues.tails
        self.claim(
            "a queue's counts agree",
            length <= self.config.cells,
            sum(queue.strand) == 1,
            queue.longer_than == low_ones(length, STRANDS + 1),
            queue.part.tail_strand == (first + length)[:2],
        )
        write = tails.part.write
        was_pushed = write.en & (write.addr[2:] == dest)
        self.claim(
            "a strand rests after a push",
            implies(was_pushed, write.addr[:2] == (queue.part.tail_strand - 1)[:2]),
        )

        entries, size = [], len(queue.heads) // STRANDS
        heads = [queue.heads.word_select(n, size) for n in range(STRANDS)]
        for k in range(self.config.cells):
            strand = queue.strand.rotate_left(k)
            if k < STRANDS:
                fetching, refill = (strand & queue.fetching).any(), (strand & queue.refill).any()
                entry = Mux(refill, queues.successor, select(strand, heads))
                entry = Mux(fetching, links.part.read[0].data, entry)
                self.claim(
                    "a head is back before it is needed",
                    implies(fetching, (length > k) & ~refill & (k >= 3)),
                    implies(refill, (length > k) & (k >= 2)),
                )
            else:
                entry = self._word(links, entries[k - STRANDS][:-1])
            entries.append(self._wire(entry))
            tail = self._word(tails, Cat((first + k)[:2], Const(dest)))
            is_tail = (length > k) & (length <= k + STRANDS)
            self.claim("a tail ends its strand", implies(is_tail, tail == entries[k][:-1]))
        return [(length > k, entry) for k, entry in enumerate(entries)]

    def _word(self, ram, address):
        """A word of a RAM, as it is once the write of this cycle is done."""
        write = ram.part.write
        return Mux(write.en & (write.addr == address), write.data, ram.array.words[address])

    def _output(self, n, egress):
        """Returns the slots from the inputs' RAMs to an output, oldest first."""
        size, inputs = (
            beat_layout(self.config.width).size,
            [self.crossbar[f"ingress{i}"] for i in self.ports],
        )
        on_bus = Array(ingress.beat for ingress in inputs)
        in_ram = Array(Value.cast(ingress.beats.part.read[0].data) for ingress in inputs)
        slots = [Slot(used, word[:size], word[size:]) for used, word in self._fifo(egress.fifo)]
        slots.append(Slot(egress.routed2, on_bus[egress.source2], egress.source2))
        slots.append(Slot(egress.routed1, in_ram[egress.source1], egress.source1))
        part = egress.part
        self.claim("sources exist", *(implies(s.used, s.source < self.config.ports) for s in slots))
        self.claim(
            "an output has room for what it was promised",
            egress.promised == egress.fifo.part.level + egress.routed1 + egress.routed2,
            egress.promised + part.route.any() <= FIFO_BEATS,
            implies(part.room, egress.promised <= FIFO_BEATS - ROOM_LAG + 1),
            implies(part.admit, part.room),
        )
        return slots

    def _matcher(self, matcher):
        part = matcher.part
        for n in self.ports:
            column = Cat(serve[n] for serve in part.serve)
            self.claim("a match is one to one", at_most_one(part.serve[n]), at_most_one(column))
            self.claim("both ends know a match", part.route[n] == column)
            self.claim("both ends know a match", matcher[f"resting{n}"] == ~part.serve[n])
            self.claim(
                "only queued beats are served", (part.serve[n] & ~part.outlook[n].first) == 0
            )
