"""Small pieces of logic that the crossbar's parts share."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value


def union(vectors: Iterable[Any]) -> Value:
    """The bitwise OR of ``vectors``."""
    return reduce(operator.or_, vectors)


def select(one_hot: Value, choices: Sequence[Any]) -> Value:
    """The choice whose bit is set, or 0."""
    return union(Mux(one_hot[n], choice, 0) for n, choice in enumerate(choices))


def blend(mask: Value, where_set: Value, elsewhere: Value) -> Value:
    """A multiplexer with a select bit for each data bit."""
    return mask & where_set | ~mask & elsewhere


def by_class(flows: Value, ports: int) -> list[Value]:
    """Splits a vector of flows into one vector of ports for each class."""
    return [flows[start : start + ports] for start in range(0, len(flows), ports)]


def delayed(m: Module, value: Value, cycles: int, name: str) -> Value:
    """``value`` as it was ``cycles`` ago; zero after reset."""
    for stage in range(cycles):
        register = Signal(len(value), name=f"{name}{stage + 1}")
        m.d.sync += register.eq(value)
        value = register
    return value
