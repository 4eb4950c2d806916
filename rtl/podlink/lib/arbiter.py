"""A round-robin arbiter."""

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


def above_lowest(bits: Value) -> Value:
    """A mask of the positions above the lowest set bit. A carry chain would be slower."""
    width, reach = len(bits), 1
    mask = bits.shift_left(1)[:width]
    while reach < width - 1:
        mask |= mask.shift_left(reach)[:width]
        reach *= 2
    return mask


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
        after_winner = Signal(self.count)
        preferred = self.requests & after_winner
        beaten = Mux(preferred.any(), above_lowest(preferred), above_lowest(self.requests))
        m.d.comb += self.grant.eq(Mux(preferred.any(), preferred, self.requests) & ~beaten)
        with m.If(self.advance):
            m.d.sync += after_winner.eq(beaten)
        return m
