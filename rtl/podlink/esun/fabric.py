"""What both switches are made of, between the two ends of their ports."""

from collections.abc import Mapping
from typing import Any

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.crossbar import Crossbar
from podlink.ethernet.classes import CLASS_MAP
from podlink.lib.assembly import Assembly
from podlink.lib.counters import counter_layout

from .config import SwitchConfig
from .lookup import drops_of
from .rewriter import Rewriter
from .router import Router
from .routes import RouteWriter, route_signature


class SwitchFabric(Assembly):
    """A route table and a crossbar, with a router at each input and a rewriter at each output.

    A subclass names its per-port ``COUNTERS``, to which UDP adds, and makes the ends of each port.
    """

    COUNTERS: Mapping[str, str]
    TABLE: Mapping[str, str] = RouteWriter.COUNTERS

    route_i: Any
    class_map: Any
    ecn_threshold: Any
    counters: Any
    table: Any

    def __init__(self, config: SwitchConfig, members: Mapping[str, wiring.Member]) -> None:
        self.config = config
        self.COUNTERS = {**self.COUNTERS, **drops_of(config.network)}
        super().__init__(
            {
                **members,
                "route_i": In(route_signature(config)),
                "class_map": In(CLASS_MAP),
                "ecn_threshold": In(config.crossbar.levels).array(config.ports),
                "counters": Out(counter_layout(self.COUNTERS)).array(config.ports),
                "table": Out(counter_layout(RouteWriter.COUNTERS)),
            }
        )
        self._crossbar = self.add("crossbar", Crossbar(config.crossbar))
        self._writer = self.add("routes", RouteWriter(config))
        self.join(self.route_i, self._writer.i)
        self.tie(self.table, self._writer.counters)

    def _add_port(self, n: int) -> tuple[Router, Rewriter]:
        """Adds the shared parts of port n. Frames enter the first and leave the second."""
        router = self.add(f"router{n}", Router(self.config))
        self.tie(router.update, self._writer.update)
        self.tie(router.class_map, self.class_map)
        self.join(router.o, self._crossbar.i[n])

        rewriter = self.add(f"rewriter{n}", Rewriter(self.config))
        self.join(self._crossbar.o[n], rewriter.i)
        self.tie(rewriter.backlog, self._crossbar.backlog[n])
        self.tie(rewriter.threshold, self.ecn_threshold[n])

        self._show_counters(n, router, rewriter)
        return router, rewriter

    def _show_counters(self, n: int, *parts: Any) -> None:
        for part in parts:
            for name in part.COUNTERS:
                self.tie(self.counters[n][name], part.counters[name])
