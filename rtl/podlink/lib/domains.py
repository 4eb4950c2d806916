"""A second clock that comes in on ordinary ports."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, Signal, Value
from amaranth.lib.cdc import FFSynchronizer


def domain_from_pins(m: Module, name: str, clock: Value, reset: Value) -> None:
    """Adds the domain ``name`` to ``m`` and its submodules. Its reset is synchronous."""
    domain: Any = ClockDomain(name, local=True)
    m.domains += domain
    m.d.comb += [domain.clk.eq(clock), domain.rst.eq(reset)]


def is_held(m: Module, reset: Value) -> Signal:
    """Another domain's ``reset`` as ``sync`` sees it, even if that domain's clock has stopped.

    It lasts some cycles longer, by when a crossing has seen that reset for itself.
    """
    seen, recent, held = Signal(), Signal(6), Signal()
    m.submodules += FFSynchronizer(reset, seen)
    m.d.sync += [recent.eq(Cat(seen, recent)), held.eq(recent.any())]
    return held
