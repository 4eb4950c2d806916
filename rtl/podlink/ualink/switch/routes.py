"""The switch's routes, and the part that tells every router of them."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.counters import count, counter_layout
from ...lib.stream import Stream, fire
from ..upli.signals import ID_BITS
from .config import FabricConfig


def route_layout(config: FabricConfig) -> data.StructLayout:
    """The accelerator ``id`` is at ``port``. Bit n of ``allow`` lets port n send to it."""
    return data.StructLayout({"id": ID_BITS, "port": config.port_bits, "allow": config.ports})


def update_layout(config: FabricConfig) -> data.StructLayout:
    """What all routers hear: a route to store if ``valid``, and which ports can carry traffic."""
    return data.StructLayout({"valid": 1, "route": route_layout(config), "running": config.ports})


class Announcer(wiring.Component):
    """Checks each route on ``i``, and passes it to the routers with the state of the ports.

    Latency: 1 cycle. Throughput: 1 route per cycle.
    Reset: it takes no route until the routers' tables are ``cleared``.
    """

    COUNTERS: ClassVar = {
        "routes_written": "routes stored",
        "routes_refused": "routes whose id is beyond the table, or whose port does not exist",
    }

    i: Stream
    cleared: Signal
    running: Any
    update: Any
    counters: Any

    def __init__(self, config: FabricConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(route_layout(config))),
                "cleared": In(1),
                "running": In(1).array(config.ports),
                "update": Out(update_layout(config)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        route = self.i.payload
        fits = below(route.id, self.config.table_entries) & below(route.port, self.config.ports)
        m.d.sync += [
            self.i.ready.eq(self.cleared),
            self.update.valid.eq(fire(self.i) & fits),
            self.update.route.eq(route),
            self.update.running.eq(Cat(self.running)),
        ]
        count(m, self.counters.routes_written, self.update.valid)
        count(m, self.counters.routes_refused, fire(self.i) & ~fits)
        return m


def below(value: Any, limit: int) -> Any:
    """``value < limit``, without a comparison that lint would find always true."""
    return value < limit if limit < 1 << len(value) else Const(1)
