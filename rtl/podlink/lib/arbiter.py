"""Round-robin arbitration."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from operator import or_
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .bits import encode_one_hot, index_bits, named

MOST_PAIRWISE = 8
"""A flip-flop for each pair of requests is fastest. Past this many requests it costs too much."""

MOST_SIDE_BY_SIDE = 16
"""Up to so many requests, each is compared with all its rivals at once. That grows as a square."""


def first_after(requests: Value, previous: Value) -> Value:
    """The first of ``requests`` after number ``previous``, counting round; one-hot or zero.

    Who beats whom is worked out apart from ``requests``, which may therefore settle late.
    """
    width, beaten = len(requests), []
    preferred = (Const(-2, signed(width + 1)) << previous)[:width]
    if width > MOST_SIDE_BY_SIDE:
        ahead = requests & preferred
        running = Mux(ahead.any(), ahead, requests)
        return running & (-running)[:width]
    for n in range(width):
        lower = Const((1 << n) - 1, width)
        rivals = Mux(preferred[n], preferred & lower, preferred | lower)
        beaten.append((requests & rivals).any())
    return requests & ~Cat(beaten)


class RoundRobin(wiring.Component):
    """Sets the bit of ``grant`` for the first of ``requests`` after the previous winner.

    A grant makes its holder the previous winner only if ``advance`` is high in the same cycle.

    Latency: none; ``grant`` is combinational in ``requests``. Reset: request 0 comes first.
    """

    requests: Signal
    grant: Signal
    advance: Signal

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__({"requests": In(count), "grant": Out(count), "advance": In(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        previous = Signal(index_bits(self.count), init=self.count - 1)
        m.d.comb += self.grant.eq(first_after(self.requests, previous))
        with m.If(self.advance & self.requests.any()):
            m.d.sync += previous.eq(encode_one_hot(self.grant))
        return m


class LateRoundRobin(wiring.Component):
    """A round robin whose grants may be refused, by logic that has no time left to say so.

    It learns of a winner in the next cycle, from ``served``, which is one-hot or zero.

    Latency: none; ``grant`` is combinational in both inputs. Reset: request 0 comes first.
    """

    requests: Signal
    served: Signal
    grant: Signal

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__({"requests": In(count), "served": In(count), "grant": Out(count)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        choose = self._by_pairs if 1 < self.count <= MOST_PAIRWISE else self._by_number
        m.d.comb += self.grant.eq(choose(m))
        return m

    def _by_number(self, m: Module) -> Value:
        kept = Signal(index_bits(self.count), init=self.count - 1)
        previous = Signal(len(kept))
        m.d.comb += previous.eq(Mux(self.served.any(), encode_one_hot(self.served), kept))
        m.d.sync += kept.eq(previous)
        return first_after(self.requests, previous)

    def _by_pairs(self, m: Module) -> Value:
        pairs = list(combinations(range(self.count), 2))
        kept = Signal(len(pairs))
        higher_wins = Signal(len(pairs))
        served_between = Cat(self.served[low:high].any() for low, high in pairs)
        m.d.comb += higher_wins.eq(served_between | Mux(self.served.any(), 0, kept))
        m.d.sync += kept.eq(higher_wins)

        rivals: list[list[Value]] = [[] for _ in range(self.count)]
        for pair, (low, high) in enumerate(pairs):
            rivals[low].append(self.requests[high] & higher_wins[pair])
            rivals[high].append(self.requests[low] & ~higher_wins[pair])
        return Cat(self.requests[n] & ~Cat(rivals[n]).any() for n in range(self.count))


def late_round_robins(m: Module, requests: Sequence[Value], served: Sequence[Value]) -> list[Value]:
    """Many of :class:`LateRoundRobin`: bit k of each vector, and of each grant, is the k-th's."""
    any_served = reduce(or_, served)
    beaten: list[Any] = [0] * len(requests)
    for low, high in combinations(range(len(requests)), 2):
        kept = Signal(len(any_served))
        higher_wins = named(m, reduce(or_, served[low:high]) | ~any_served & kept, "higher_wins")
        m.d.sync += kept.eq(higher_wins)
        beaten[low] |= requests[high] & higher_wins
        beaten[high] |= requests[low] & ~higher_wins
    return [own & ~rivals for own, rivals in zip(requests, beaten, strict=True)]
