"""Event counters.

A core lists its counters in ``COUNTERS``, from name to description, and has an output ``counters``
with one field for each. They are 32 bits wide, wrap, and are cleared by reset. A further
set, such as ``dl_counters``, is listed in the same way, under its own name in capitals.

A name starts with ``drop_`` if the core discards the packet, so that the sum of those over a
fabric counts each lost packet once. A damaged packet that is marked and passed on is ``bad_``.
"""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data

COUNTER_BITS = 32


def counter_layout(descriptions: Mapping[str, str]) -> data.StructLayout:
    """The shape of a ``counters`` port."""
    return data.StructLayout(dict.fromkeys(descriptions, COUNTER_BITS))


def count(m: Module, counter: Any, event: Any = 1) -> None:
    """Adds one to ``counter`` in each cycle in which ``event`` is high."""
    with m.If(event):
        m.d.sync += counter.eq(counter + 1)


def event_flags(descriptions: Mapping[str, str]) -> Any:
    """A signal with a bit for each counter, for :func:`count_events`."""
    return Signal(data.StructLayout(dict.fromkeys(descriptions, 1)), name="events")


def count_events(m: Module, counters: Any, events: Any) -> None:
    """Counts each bit of ``events`` a cycle after it is high, so it may settle late."""
    happened: Any = Signal(events.shape())
    m.d.sync += happened.eq(events)
    for name, _ in events.shape():
        count(m, counters[name], happened[name])


def count_first(m: Module, counters: Any, event: Any, causes: Mapping[str, Any]) -> None:
    """Counts each ``event`` under the first of ``causes`` that is high, if any, a cycle later."""
    found = Signal(len(causes))
    m.d.sync += found.eq(Mux(event, Cat(causes.values()), 0))
    for index, name in enumerate(causes):
        count(m, counters[name], found[: index + 1] == 1 << index)


def gather(m: Module, counters: Any, *parts: Any) -> None:
    """Shows the counters of ``parts`` in the fields of the same names in ``counters``."""
    for part in parts:
        m.d.comb += [counters[name].eq(part.counters[name]) for name in part.COUNTERS]
