"""The signals through which the models of primitives reach a bench."""

from typing import Any

from amaranth.hdl import Module, Signal, Value
from amaranth.lib.wiring import In, Out

from ..pll import PllOutput


def pin_name(port: Any) -> str:
    """Amaranth's ``uart_0__rx__io`` is ``uart_rx``, and its ``led_0__io`` is ``led_0``."""
    name = port.name.removesuffix("__io")
    if "led_" not in name:
        name = name.replace("_0__", "_")
    return name.replace("__", "_")


class Pads:
    """Collects a simulated board's ports as the models ask for them."""

    def __init__(self, oscillator_mhz: float) -> None:
        self.oscillator_mhz = oscillator_mhz
        self.clocks: dict[str, PllOutput] = {}
        self._inputs: dict[str, Signal] = {}
        self._outputs: dict[str, Signal] = {}

    def input(self, name: str, width: int) -> Signal:
        return self._inputs.setdefault(name, Signal(width, name=name))

    def read(self, pin: Any, suffix: str = "") -> Value:
        """The level that the bench puts on ``pin``, which is one bit of an ``IOPort``."""
        return self.input(pin_name(pin.value) + suffix, len(pin.value))[pin.start]

    def drive(self, pin: Any, suffix: str = "") -> Value:
        """Where a model puts the level of ``pin``."""
        name = pin_name(pin.value) + suffix
        return self._outputs.setdefault(name, Signal(len(pin.value), name=name))[pin.start]

    def clock(self, output: Signal, clock: PllOutput) -> Signal:
        """The input that stands for a PLL's ``output``."""
        name = "pll_" + output.name.partition("_clock")[0]
        self.clocks[name] = clock
        return self.input(name, 1)

    def members(self) -> dict[str, Any]:
        inputs = {name: In(len(signal)) for name, signal in self._inputs.items()}
        return inputs | {name: Out(len(signal)) for name, signal in self._outputs.items()}

    def join(self, m: Module, component: Any) -> None:
        """Wires the pads to the ports that :meth:`members` gave ``component``."""
        m.d.comb += [pad.eq(getattr(component, name)) for name, pad in self._inputs.items()]
        m.d.comb += [getattr(component, name).eq(pad) for name, pad in self._outputs.items()]
