"""Elaborates a top as a build does, and then replaces the vendor's primitives."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from amaranth.hdl import DomainRenamer, Fragment, Instance, Module, Signal
from amaranth.lib import wiring

from podlink_flow.recursion import call_deeply

from ..design import Design
from ..pll import PllOutput
from ..top import Top, request_leds
from .pads import Pads, pin_name
from .primitives import MODELS, Cell

_xfrm: Any = importlib.import_module("amaranth.hdl._xfrm")

Fault = Callable[[Callable[[str], Any]], Any]
"""Given a function that finds a part of the design by its path, returns one assignment."""


@dataclass(frozen=True)
class Pinout:
    """What a bench must know to power a :class:`SimulatedBoard` and to read it."""

    clocks: Mapping[str, PllOutput]  # by port; as the PLL's own parameters give them
    leds: Mapping[str, tuple[str, int]]  # the port of each, and the level that lights it
    reset: tuple[str, int] | None  # the reset button's port, and its level while it is held
    baud: int


class SimulatedBoard(wiring.Component):
    """``design`` as it is built for ``platform``, but for the clock and I/O primitives.

    Each pin in use is a port with the pin's own level: ``uart_rx``, ``led_0``, ``eth_rgmii_mdc``.
    A pin that works both ways is three, ``NAME_i``, ``NAME_o`` and ``NAME_oe``. The PLL's outputs
    are inputs, for the bench to drive: ``pll_locked``, and the clocks of ``pinout``.

    For each of ``faults`` there is an input ``fault_NAME``. While it is high, the fault's
    assignment overrides the design's own, as in
    ``{"stuck": lambda part: part("crossbar.egress0").o.p.data[3].eq(1)}``.
    """

    def __init__(
        self, platform: Any, design: Design, faults: Mapping[str, Fault] | None = None
    ) -> None:
        leds = request_leds(type(platform)())
        self._top: Any = call_deeply(lambda: Fragment.get(Top(design), platform))
        self._pads = pads = Pads(platform.default_clk_frequency / 1e6)
        for fragment in list(_walk(self._top)):
            fragment.subfragments[:] = [
                (_model(inner, pads), *rest) for inner, *rest in fragment.subfragments
            ]
        for name, fault in (faults or {}).items():
            self._force(fault(partial(self._part, "design")), pads.input(f"fault_{name}", 1))

        button = None
        if platform.default_rst:
            (pins,) = platform.lookup(platform.default_rst).ios
            button = (f"{platform.default_rst}_0", int(not pins.invert))
        self.pinout = Pinout(
            clocks=pads.clocks,
            leds={name: (pin_name(led.io), int(not led.invert[0])) for name, led in leds.items()},
            reset=button,
            baud=design.config.baud,
        )
        super().__init__(pads.members())

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The bench round the board has a `sync` of its own.
        m.submodules.top = DomainRenamer("cores")(self._top)
        self._pads.join(m, self)
        return m

    def _part(self, root: str, path: str) -> Any:
        fragment = self._top
        for name in filter(None, [root, *path.split(".")]):
            inside = {key: inner for inner, key, _ in fragment.subfragments}
            if name not in inside:
                raise KeyError(f"{path!r} has no part {name!r}; there are {list(inside)}")
            fragment = inside[name]
        return fragment.origins[0]

    def _force(self, assignment: Any, active: Signal) -> None:
        """The last assignment wins, so this one goes behind those of the signal's driver."""
        m = Module()
        with m.If(active):
            m.d.comb += assignment
        override: Any = Fragment.get(m, None).statements["comb"]
        (signal,) = assignment._lhs_signals()
        wanted = _driven([assignment], signal)
        for fragment in _walk(self._top):
            for domain, statements in fragment.statements.items():
                if _driven(statements, signal) & wanted:
                    fragment.add_statements(domain, override)
                    return
        raise ValueError(f"no statement of the design drives {assignment.lhs!r}")


def _walk(fragment: Any) -> Iterator[Any]:
    yield fragment
    for inner, *_ in fragment.subfragments:
        yield from _walk(inner)


def _driven(statements: Any, signal: Signal) -> int:
    """A mask of the bits of ``signal`` that ``statements`` assign."""
    masks = _xfrm.LHSMaskCollector()
    for statement in statements:
        masks.visit_stmt(statement)
    return masks.lhs.get(signal, 0)


def _model(fragment: Any, pads: Pads) -> Any:
    if not isinstance(fragment, Instance):
        return fragment
    instance: Any = fragment
    if instance.type not in MODELS:
        raise ValueError(f"there is no model of the primitive {instance.type}")
    m = Module()
    ports = {name: value for name, (value, _) in instance.ports.items()}
    MODELS[instance.type](m, Cell(ports, instance.parameters), pads)
    return Fragment.get(m, None)
