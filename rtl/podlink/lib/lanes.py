"""Moves the bytes of a beat to other lanes."""

from collections.abc import Callable

from amaranth.hdl import Cat, Const, Module, Signal, Value
from amaranth.utils import exact_log2

from .bits import low_ones, named


def lanes_between(start: Value, end: Value, lanes: int) -> Value:
    """A mask of the lanes from ``start`` up to but without ``end``."""
    return low_ones(end, lanes) & ~low_ones(start, lanes)


def mirror(log_element: Value) -> Value:
    """What to XOR a lane's number with, to reverse the bytes of its aligned element."""
    return low_ones(log_element, 3)


def steering(lanes: int, source_of: Callable[[int], Value]) -> Value:
    """The ``lanes - 1`` bits that make :func:`permute` fill each lane from ``source_of(lane)``.

    ``source_of`` may only add and XOR, which covers a rotation and the reversal of elements.
    """
    levels = range(exact_log2(lanes))
    return Cat(source_of(lane)[level] for level in levels for lane in range(1 << level))


def permute(m: Module, beat: Value, switches: Value) -> Value:
    """A butterfly network: level n lets the lanes that differ in bit n change places."""
    width, switches = len(beat), named(m, switches, "switches")
    for level in range(exact_log2(width // 8)):
        span, bits = 1 << level, 8 << level
        lower = Const(sum(((1 << bits) - 1) << n for n in range(0, width, 2 * bits)), width)
        pattern = Signal(bits, name=f"crossed{level}")
        moved = Signal(width, name=f"moved{level}")
        crossed, swapped = (
            pattern.replicate(width // bits),
            (beat & lower) << bits | beat >> bits & lower,
        )
        m.d.comb += [
            pattern.eq(Cat(switches[span - 1 + lane].replicate(8) for lane in range(span))),
            moved.eq(swapped & crossed | beat & ~crossed),
        ]
        beat = moved
    return beat
