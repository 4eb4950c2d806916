"""The crossbar: its parts and the wires between them."""

from typing import Any, ClassVar

from amaranth.lib.wiring import In, Out

from podlink.lib.assembly import Assembly
from podlink.lib.counters import counter_layout

from .config import CrossbarConfig


class Crossbar(Assembly):
    """Carries each packet from ``i[n]`` to the output that its ``dest`` names."""

    COUNTERS: ClassVar = {"drop_no_port": "packets whose `dest` names no output"}

    i: Any
    o: Any
    i_stop: Any
    o_stop: Any
    held: Any
    backlog: Any
    counters: Any

    def __init__(self, config: CrossbarConfig) -> None:
        self.config = config
        ports = config.ports
        members = {
            "i": In(config.packets("dest")).array(ports),
            "o": Out(config.packets("source")).array(ports),
            "held": Out(config.levels).array(ports),
            "backlog": Out(config.levels).array(ports),
            "counters": Out(counter_layout(self.COUNTERS)),
        }
        if config.classes > 1:
            members["i_stop"] = Out(config.classes).array(ports)
            members["o_stop"] = In(config.classes).array(ports)
        super().__init__(members)
