"""Round-robin arbitration."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .bits import encode_one_hot, index_bits


def first_after(requests: Value, previous: Value) -> Value:
    """The first of ``requests`` after number ``previous``, counting round; one-hot or zero.

    Who beats whom is worked out apart from ``requests``, which may therefore settle late.
    """
    width, beaten = len(requests), []
    preferred = (Const(-2, signed(width + 1)) << previous)[:width]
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
