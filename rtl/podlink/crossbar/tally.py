"""The counters of the whole crossbar."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.counters import counter_layout

from .config import CrossbarConfig


class Tally(wiring.Component):
    """Adds up the inputs' ``dropped`` pulses. Latency: 2 cycles. Reset: zero."""

    COUNTERS: ClassVar = {"drop_no_port": "packets whose `dest` or `cls` does not exist"}

    dropped: Any
    counters: Any

    def __init__(self, config: CrossbarConfig) -> None:
        self.config = config
        super().__init__(
            {"dropped": In(1).array(config.ports), "counters": Out(counter_layout(self.COUNTERS))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        drops = Signal(range(self.config.ports + 1))
        m.d.sync += [
            drops.eq(sum(self.dropped)),
            self.counters.drop_no_port.eq(self.counters.drop_no_port + drops),
        ]
        return m
