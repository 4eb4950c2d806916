"""How the transaction port's atomics, statuses and byte ranges appear on UPLI."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value, unsigned
from amaranth.lib import data

from ...lib.bits import low_ones
from ...memory.port import AtomicOp, Status
from ..upli.signals import CMPTO, DECODE_ERROR, OKAY, PROTECTION_VIOLATION, TARGET_ABORT

SIGNED_ATOMICS = {
    AtomicOp.MIN: 0x14,
    AtomicOp.MAX: 0x15,
    AtomicOp.CAS_LE: 0x16,
    AtomicOp.CAS_LT: 0x17,
    AtomicOp.CAS_GE: 0x18,
    AtomicOp.CAS_GT: 0x19,
}
"""UALink leaves the operation codes open. Ours are the port's, and these if it compares signed."""

ELEMENT_BYTES = (4, 8, 2, 1)
"""The size of an atomic's element, by its code."""

TO_UPLI_STATUS = {
    Status.OK: OKAY,
    Status.BAD_ADDRESS: DECODE_ERROR,
    Status.DENIED: PROTECTION_VIOLATION,
}
"""Any other is a target abort, unless it can travel as poisoned data."""

FROM_UPLI_STATUS = {
    **{code: status for status, code in TO_UPLI_STATUS.items()},
    TARGET_ABORT: Status.TARGET_ERROR,
    CMPTO: Status.UNDELIVERABLE,
}
"""Any other is a protocol error."""


class AtomicAttr(data.Struct):
    """``Attr`` of an atomic."""

    code_high: unsigned(1)
    reserved: unsigned(1)
    element: unsigned(2)
    code_low: unsigned(4)


def look_up(m: Module, key: Any, table: Mapping[Any, Any], default: Any, shape: Any) -> Any:
    """``table[key]`` in logic, or ``default`` for a key that it lacks."""
    found = Signal(shape)
    with m.Switch(key):
        for case, value in table.items():
            with m.Case(case):
                m.d.comb += found.eq(value)
        with m.Default():
            m.d.comb += found.eq(default)
    return found


def lanes_between(m: Module, low: Value, high: Value, lanes: int) -> Signal:
    """A mask of ``lanes`` bits, set from bit ``low`` to bit ``high``."""
    mask = Signal(lanes)
    m.d.comb += mask.eq(_lanes_from(m, low, lanes) & _lanes_from(m, ~high, lanes)[::-1])
    return mask


def _lanes_from(m: Module, bound: Value, lanes: int) -> Signal:
    """Decodes each half of ``bound`` by itself, which keeps the logic shallow."""
    half = len(bound) // 2
    side = 1 << half
    from_place, from_group, mask = Signal(side), Signal(side), Signal(lanes)
    past_group = from_group << 1
    m.d.comb += [
        from_place.eq(~low_ones(bound[:half], side)),
        from_group.eq(~low_ones(bound[half:], side)),
    ]
    for n in range(side):
        partly = Mux(from_group[n], from_place, 0)
        m.d.comb += mask.word_select(n, side).eq(Mux(past_group[n], -1, partly))
    return mask
