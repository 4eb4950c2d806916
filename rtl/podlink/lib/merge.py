"""Joins streams of messages, a whole message at a time."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream

from .arbiter import first_after
from .bits import encode_one_hot, named
from .stream import Stream, fire


def one_of(chosen: Value, values: Sequence[Value]) -> Value:
    """The one of ``values`` whose bit is set in ``chosen``, or zero if none is."""
    return reduce(or_, (Mux(chosen[n], Value.cast(value), 0) for n, value in enumerate(values)))


def merge(m: Module, sources: Sequence[Stream]) -> Stream:
    """The messages of ``sources``, which take turns. A message ends with ``last``.

    The turn is a register, and rests with the last source that spoke. So one busy source is passed
    with no delay and no gap, and one that wakes up waits a cycle for its turn.
    """
    merged: Stream = stream.Signature(sources[0].payload.shape()).create(path=("merged",))
    turn, within = Signal(len(sources), init=1), Signal()
    offers = named(m, Cat(source.valid for source in sources), "offers")
    m.d.comb += [
        merged.valid.eq((offers & turn).any()),
        merged.payload.eq(one_of(turn, [source.payload for source in sources])),
    ]
    m.d.comb += [source.ready.eq(merged.ready & turn[n]) for n, source in enumerate(sources)]

    with m.If(fire(merged)):
        m.d.sync += within.eq(~merged.p.last)
    between = Mux(merged.valid, merged.ready & merged.p.last, ~within)
    with m.If(between & (offers & ~turn).any()):
        m.d.sync += turn.eq(first_after(offers & ~turn, encode_one_hot(turn)))
    return merged
