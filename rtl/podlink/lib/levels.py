"""Counts that move by one at a time, and thresholds on them that cost no logic delay."""

from amaranth.hdl import Module, Mux, Signal, Value


def step(m: Module, level: Signal, *, up: Value, down: Value) -> None:
    """Counts ``level`` up and down. ``up`` may settle late: it does not pass through the adder."""
    with m.If(up != down):
        m.d.sync += level.eq(level + Mux(down, -1, 1))


def at_least(m: Module, level: Value, least: int, *, up: Value, down: Value) -> Signal:
    """A register that equals ``level >= least`` in every cycle, for a ``least`` of 1 or more.

    ``level`` starts at 0, and moves as :func:`step` would move it.
    """
    reached = Signal(name=f"at_least_{least}")
    rises = up & ~down & (level == least - 1)
    falls = down & ~up & (level == least)
    m.d.sync += reached.eq(rises | reached & ~falls)
    return reached
