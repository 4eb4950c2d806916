"""A second clock that comes in on ordinary ports."""

from typing import Any

from amaranth.hdl import ClockDomain, Module, Value


def domain_from_pins(m: Module, name: str, clock: Value, reset: Value) -> None:
    """Adds the domain ``name`` to ``m`` and its submodules. Its reset is synchronous."""
    domain: Any = ClockDomain(name, local=True)
    m.domains += domain
    m.d.comb += [domain.clk.eq(clock), domain.rst.eq(reset)]
