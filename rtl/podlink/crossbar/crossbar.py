"""The crossbar: its parts and the wires between them."""

from typing import Any, ClassVar

from amaranth.lib.wiring import In, Out

from podlink.lib.assembly import Assembly
from podlink.lib.counters import counter_layout

from .config import CrossbarConfig
from .egress import Egress
from .ingress import Ingress
from .matcher import Matcher
from .tally import Tally


class Crossbar(Assembly):
    """Carries each packet from ``i[n]`` to the output that its ``dest`` names, cut-through.

    Packets leave whole, and in order for each input, output and class. They may be longer than the
    buffer. ``held[n]`` counts the beats in input n's buffer and ``backlog[n]`` those that wait for
    output n. With classes, ``i_stop[n]`` and ``o_stop[n]`` say which should begin no packet.

    Latency: 5 cycles. Throughput: 1 beat per cycle and port, with no gap between packets.
    Reset: every packet inside is lost; the inputs are ready a cycle after it ends.
    Drops: a packet whose ``dest`` or ``cls`` does not exist.
    """

    COUNTERS: ClassVar = Tally.COUNTERS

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

        matcher, tally = self.add("matcher", Matcher(config)), self.add("tally", Tally(config))
        self.tie(self.counters, tally.counters)
        buses = [self._add_input(n, matcher, tally).bus for n in range(ports)]
        for n in range(ports):
            self._add_output(n, matcher, buses)

    def _add_input(self, n: int, matcher: Matcher, tally: Tally) -> Ingress:
        ingress = self.add(f"ingress{n}", Ingress(self.config))
        self.join(self.i[n], ingress.i)
        self.tie(self.held[n], ingress.held)
        self.tie(tally.dropped[n], ingress.dropped)
        self.tie(matcher.outlook[n], ingress.outlook)
        self.tie(ingress.serve, matcher.serve[n])
        if self.config.classes > 1:
            self.tie(self.i_stop[n], ingress.stop)
        return ingress

    def _add_output(self, n: int, matcher: Matcher, buses: list[Any]) -> None:
        egress = self.add(f"egress{n}", Egress(self.config))
        self.join(egress.o, self.o[n])
        self.tie(self.backlog[n], egress.backlog)
        self.tie(egress.number, n)
        self.tie(egress.stop, self.o_stop[n] if self.config.classes > 1 else 0)
        self.tie(egress.route, matcher.route[n])
        self.tie(matcher.room[n], egress.room)
        self.tie(matcher.admit[n], egress.admit)
        for sink, bus in zip(egress.buses, buses, strict=True):
            self.tie(sink, bus)
