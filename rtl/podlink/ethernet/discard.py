"""Drops whole frames from a stream."""

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import stream

from ..lib.counters import count
from ..lib.stream import Stream, fire, first_beat


def discard(m: Module, source: Stream, when: Value, counter: Value) -> Stream:
    """``source``, without the frames that begin ``when`` it is high, which ``counter`` counts.

    There is no register in the way. A first beat that the result offers in vain may be withdrawn.
    """
    kept: Stream = stream.Signature(source.payload.shape()).create(path=("kept",))
    first = first_beat(m, source)
    dropping, was_dropping, dropped = Signal(), Signal(), Signal()
    m.d.comb += [
        dropping.eq(Mux(first, when, was_dropping)),
        kept.valid.eq(source.valid & ~dropping),
        kept.payload.eq(source.payload),
        source.ready.eq(kept.ready | dropping),
    ]
    m.d.sync += [was_dropping.eq(dropping), dropped.eq(fire(source) & first & dropping)]
    count(m, counter, dropped)
    return kept
