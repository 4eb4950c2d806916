"""What the transmitter keeps time for: time-outs, interleave groups, pacing, injected errors."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value, signed

from .config import FULL_RATE


def timeout(m: Module, *, run: Value, tick: Value, limit: Value) -> Signal:
    """Pulses after each ``limit`` ticks for which ``run`` was high without a break.

    Ticks must be at least three cycles apart.
    """
    elapsed = Signal(len(limit))
    expired = Signal()
    m.d.sync += expired.eq(run & ~expired & (elapsed >= limit))
    with m.If(~run | expired):
        m.d.sync += elapsed.eq(0)
    with m.Elif(tick):
        m.d.sync += elapsed.eq(elapsed + 1)
    return expired


def interleave_groups(m: Module, *, seal: Value, size: Value, align: Value) -> Value:
    """High while the next flit to be sealed begins a group, as it does after ``align``."""
    position = Signal(len(size))
    with m.If(seal):
        m.d.sync += position.eq(Mux(position + 1 >= size, 0, position + 1))
    with m.Elif(align):
        m.d.sync += position.eq(0)
    return position == 0


def pace(m: Module, *, slot: Value, taken: Value, rate: Value) -> Value:
    """Allows a flit in ``rate`` of every ``FULL_RATE`` slots, evenly. It saves up one at most."""
    gain = Signal(range(FULL_RATE + 1))
    cost = Signal(signed(16))
    credit = Signal(signed(16))
    m.d.sync += [gain.eq(Mux(rate > FULL_RATE, FULL_RATE, rate)), cost.eq(gain - FULL_RATE)]
    in_debt = credit[-1]
    with m.If(taken | slot & in_debt):
        m.d.sync += credit.eq(credit + Mux(in_debt, gain, cost))
    return ~in_debt


def inject_errors(m: Module, injection: Any, *, seal: Value) -> Value:
    """High while the next flit to be sealed is to be damaged."""
    periodic = timeout(m, run=injection.period != 0, tick=seal, limit=injection.period)
    left = Signal.like(injection.burst)
    with m.If(injection.once | periodic):
        m.d.sync += left.eq(injection.burst | (injection.burst == 0))
    with m.Elif(seal & (left != 0)):
        m.d.sync += left.eq(left - 1)
    return left != 0
