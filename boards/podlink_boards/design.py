"""What a design is: a component that knows no board, with LEDs and a serial port."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import Module, Signal, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.config import check_range

from .clocks import Clocks
from .pll import PllOutput
from .serial import MIN_DIVISOR

_BAUD_TOLERANCE = 0.02


@dataclass(frozen=True, kw_only=True)
class DesignConfig:
    clock_mhz: int = 50  # the cores' clock, which timing must meet; 10 to 400
    baud: int = 115_200  # of the serial port; at most a quarter of the clock

    def __post_init__(self) -> None:
        check_range(self, "clock_mhz", 10, 400)
        check_range(self, "baud", 300, self.clock_hz // MIN_DIVISOR)
        nearest = self.clock_hz / self.divisor
        if abs(nearest / self.baud - 1) > _BAUD_TOLERANCE:
            raise ValueError(
                f"baud must divide the clock to within {_BAUD_TOLERANCE:.0%}, "
                f"as {nearest:.0f} does, not {self.baud}"
            )

    @property
    def clock_hz(self) -> int:
        return self.clock_mhz * 1_000_000

    @property
    def divisor(self) -> int:
        """Cycles in a bit on the serial port."""
        return round(self.clock_hz / self.baud)


class Leds(data.Struct):
    """What a design shows, from the board's first LED on. The fourth blinks with the clock."""

    passed: unsigned(1)
    failed: unsigned(1)
    link: unsigned(1)  # traffic can flow


class Design(wiring.Component):
    """The base of every design. ``members`` are its ports besides the LEDs and the serial port.

    ``uart_rx`` comes straight from its pin; :class:`~podlink_boards.serial.UartReceiver` has the
    synchroniser.
    """

    RESOURCES: ClassVar[tuple[str, ...]] = ()
    """The platform's resources that :meth:`attach` requests. A board without them is refused."""

    CONSTRAINTS: ClassVar[tuple[str, ...]] = ()
    """Files of constraints/. A build adds those in its tools' format to the board's own."""

    uart_rx: Signal
    uart_tx: Signal
    leds: Any

    def __init__(self, config: DesignConfig, members: Mapping[str, Any] | None = None) -> None:
        self.config: Any = config
        common = {"uart_rx": In(1, init=1), "uart_tx": Out(1, init=1), "leds": Out(Leds)}
        super().__init__(common | dict(members or {}))

    def pll_outputs(self) -> dict[str, PllOutput]:
        """The clock domains that the PLL drives. Each gets a synchronised reset."""
        return {"sync": PllOutput(self.config.clock_mhz)}

    def attach(self, m: Module, platform: Any, clocks: Clocks) -> None:
        """Adds to the top ``m`` the I/O buffers of further ports, and domains clocked by pins."""
