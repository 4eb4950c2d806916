"""Puts a design on a board: clocks, resets and I/O buffers."""

from typing import Any

from amaranth.hdl import Elaboratable, Module, Signal
from amaranth.lib import io

from podlink_flow.errors import InputError

from .clocks import Clocks
from .design import Design

LEDS = {"passed": "g", "failed": "r", "link": "b", "alive": "g"}
"""What the board's LEDs show, in order, and in which colour if they have several."""


class Top(Elaboratable):
    """``design`` on the pins of the Amaranth platform that elaborates it."""

    def __init__(self, design: Design) -> None:
        self.design: Any = design

    def elaborate(self, platform: Any) -> Module:
        check_resources(self.design, platform)
        m = Module()
        m.submodules.design = design = self.design
        clocks = Clocks(m, platform, design.pll_outputs())

        uart = platform.request("uart", 0, dir="-")
        m.submodules.uart_rx = rx = io.Buffer(io.Direction.Input, uart.rx)
        m.submodules.uart_tx = tx = io.Buffer(io.Direction.Output, uart.tx)
        m.d.comb += [design.uart_rx.eq(rx.i), tx.o.eq(design.uart_tx)]

        blink = Signal(range(design.config.clock_hz))
        m.d.sync += blink.eq(blink + 1)
        for name, port in request_leds(platform).items():
            m.submodules[f"led_{name}"] = led = io.Buffer(io.Direction.Output, port)
            m.d.comb += led.o.eq(blink[-1] if name == "alive" else design.leds[name])

        _hold_esp32(m, platform)
        design.attach(m, platform, clocks)
        return m


def _hold_esp32(m: Module, platform: Any) -> None:
    """An unused pin is pulled low, and a ULX3S's ESP32 may then load a bitstream of its own."""
    if ("esp32", 0) in platform.resources and "ULX3S" in type(platform).__name__:
        pin = platform.request("esp32", dir="-").gpio0
        m.submodules.esp32_gpio0 = buffer = io.Buffer(io.Direction.Output, pin)
        m.d.comb += buffer.o.eq(1)


def check_resources(design: Design, platform: Any) -> None:
    """Raises ``InputError`` if ``platform`` lacks something that ``design`` needs."""
    board = type(platform).__name__
    if platform.default_clk is None:
        raise InputError(f"{board} has no default clock")
    for name in ("uart", *design.RESOURCES):
        if (name, 0) not in platform.resources:
            raise InputError(f"the design needs a resource {name!r}, and {board} has none")


def request_leds(platform: Any) -> dict[str, Any]:
    """The port of each of ``LEDS``, as far as the board has LEDs."""
    found = [key for kind in ("led", "rgb_led") for key in platform.resources if key[0] == kind]
    ports = {}
    for (name, colour), (kind, number) in zip(LEDS.items(), found, strict=False):
        port = platform.request(kind, number, dir="-")
        ports[name] = port if kind == "led" else getattr(port, colour)
    return ports
