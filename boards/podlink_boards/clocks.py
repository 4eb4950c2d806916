"""The clock domains of a top, and their resets."""

import math
from collections.abc import Mapping
from typing import Any

from amaranth.hdl import ClockDomain, Module, Signal, Value, signed
from amaranth.lib import io
from amaranth.lib.cdc import ResetSynchronizer  # pyright: ignore[reportMissingImports]

from podlink_flow.errors import InputError

from .families import family_of
from .pll import PLL_PADS, PllOutput, add_pll, has_pll


class Clocks:
    """Makes domains in the top ``m``, first those of the PLL's ``outputs``.

    All are in reset while the PLL is out of lock, until the device is awake, and while the board's
    reset button is held. A reset begins at once, whether or not its clock runs, and ends in step
    with that clock.
    """

    def __init__(self, m: Module, platform: Any, outputs: Mapping[str, PllOutput]) -> None:
        self._m, self._platform = m, platform
        self._reset = Signal(name="board_reset")
        input_mhz = platform.default_clk_frequency / 1e6
        family = family_of(platform)
        if family is None or not has_pll(platform):
            # Amaranth itself makes `sync` of the oscillator.
            if dict(outputs) != {"sync": PllOutput(round(input_mhz))}:
                raise InputError(
                    f"podlink knows no PLL for {type(platform).__name__}, so a design can have "
                    f"only the board's clock: clock_mhz={round(input_mhz)}"
                )
            return
        source = self._oscillator(platform.request(platform.default_clk, dir="-"))
        clocks, locked = add_pll(m, family.name, source, input_mhz, outputs)
        if family.wake_us:
            cycles = math.ceil(family.wake_us * outputs["sync"].mhz)
            locked = self._delayed(locked, clocks["sync"], cycles)
        button = 0
        if platform.default_rst:
            button = self._input("reset_button", platform.request(platform.default_rst, dir="-"))
        m.d.comb += self._reset.eq(~locked | button)
        for name, clock in clocks.items():
            self._add_domain(name, clock, self._reset)

    def from_pin(self, name: str, port: Any, mhz: float) -> None:
        """Makes the domain ``name``, which the requested ``port`` clocks at ``mhz``."""
        self._platform.add_clock_constraint(port.io, mhz * 1e6)
        clock = Signal(name=f"{name}_clock")  # as the PLL's are named, for the timing report
        self._m.d.comb += clock.eq(self._input(f"{name}_clock_pin", port))
        self._add_domain(name, clock, self._reset)

    def _delayed(self, locked: Value, clock: Value, cycles: int) -> Value:
        """Rises ``cycles`` after ``locked``, and falls with it."""
        self._add_domain("waking", clock, ~locked)
        left = Signal(signed(cycles.bit_length() + 1), init=cycles)
        awake: Any = left[-1]
        with self._m.If(~awake):
            self._m.d.waking += left.eq(left - 1)
        return locked & awake

    def _oscillator(self, port: Any) -> Any:
        if isinstance(port, io.SingleEndedPort):
            pad: Any = port.io
            if (self._platform.device, self._platform.package, pad.metadata[0].name) in PLL_PADS:
                return pad
        return self._input("oscillator", port)

    def _input(self, name: str, port: Any) -> Value:
        self._m.submodules[name] = buffer = io.Buffer(io.Direction.Input, port)
        return buffer.i

    def _add_domain(self, name: str, clock: Value, reset: Value) -> None:
        domain: Any = ClockDomain(name, local=True)
        self._m.domains += domain
        self._m.d.comb += domain.clk.eq(clock)
        self._m.submodules[f"{name}_reset"] = ResetSynchronizer(reset, domain=name, stages=3)
