"""Lets the like parts of an assembly share one Verilog module.

Amaranth writes a module for each instance, so the time and size of a switch's export would grow
with its ports. A part's class and configuration determine it, so one copy serves for all.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from copy import copy
from typing import Any

from amaranth.hdl import ClockSignal, Fragment, Instance, Module, ResetSignal
from amaranth.lib import wiring

from podlink.lib.assembly import Assembly

from .ports import flat_ports


def share_parts(component: Any, top: str) -> tuple[Any, dict[str, Any]]:
    """``component`` with instances in place of its repeated parts, and the parts by module name."""
    if isinstance(getattr(component, "body", None), wiring.Component):  # registers round a core
        outer = copy(component)
        outer.body, shared = share_parts(component.body, top)
        component._MustUse__used = True
        return outer, shared
    uses = Counter(_kind(part) for part in _leaves(component))
    names: dict[Hashable, str] = {}
    modules: dict[str, Any] = {}

    def rebuild(part: Any) -> Any:
        if _is_assembly(part):
            m = Module()
            for name, inner in part.parts.items():
                m.submodules[name] = rebuild(inner)
            m.d.comb += [sink.eq(source) for sink, source in part.wires]
            part._MustUse__used = True
            return m
        if uses[kind := _kind(part)] == 1:
            return part
        if kind in names:
            Fragment.get(part, None)  # or Amaranth warns that it and its insides were never used
        else:
            names[kind] = f"{top}__{type(part).__name__}_{len(names)}"
            modules[names[kind]] = part
        return _instance(names[kind], part)

    return rebuild(component), modules


def _is_assembly(component: Any) -> bool:
    return type(component).elaborate is Assembly.elaborate


def _leaves(component: Any) -> Iterator[Any]:
    if _is_assembly(component):
        for part in component.parts.values():
            yield from _leaves(part)
    else:
        yield component


def _kind(part: Any) -> Hashable:
    config = getattr(part, "config", None)
    return id(part) if config is None else (type(part), repr(config))


def _instance(module: str, part: Any) -> Instance:
    pins: list[Any] = [("i", "clk", ClockSignal()), ("i", "rst", ResetSignal())]
    pins += [("i" if port.is_input else "o", port.name, port.value) for port in flat_ports(part)]
    return Instance(module, *pins)
