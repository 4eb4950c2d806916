"""Seeded pseudo-random bits, at one LUT each."""

import random
from typing import Any

from amaranth.hdl import Cat, Module, Signal

# x^degree + x^tap + 1 is primitive, and 2^degree - 1 is prime, so any stride has the full period.
_TAPS = {31: 3, 521: 32}


def prbs(m: Module, bits: int, seed: int, advance: Any = 1) -> Any:
    """``bits`` bits, up to 521, that are all new after each cycle in which ``advance`` is high."""
    degree = min(degree for degree in _TAPS if degree >= bits)
    tap = _TAPS[degree]
    state = Signal(degree, init=random.Random(seed).randrange(1, 1 << degree), name="prbs")
    early = state[:-tap] ^ state[tap:]
    with m.If(advance):
        m.d.sync += state.eq(Cat(early, state[-tap:] ^ early[:tap]))
    return state[:bits]
