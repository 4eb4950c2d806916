"""The crossbar's centre: which input sends a beat to which output in the next cycle."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.arbiter import LateRoundRobin, late_round_robins
from podlink.lib.bits import named

from .config import CrossbarConfig
from .vectors import blend, by_class, union


class Matcher(wiring.Component):
    """One round of iSLIP in every cycle, in packet mode.

    Each input requests the outputs for which it has a beat; each output with ``room`` grants one
    request; each input accepts one grant. A round robin moves on only when its choice is accepted.
    Classes are chosen beside this match and do not lengthen it: an input's turn at an output lasts
    for one packet of each class. With three classes or more, stops that come and go can prolong it,
    until the output's watch against starvation steps in.

    A packet is open from its first beat to its last. It locks its output, which hears no other
    request. It also engages its input, which begins no other packet, unless it is parked: it has
    not moved for ``park_cycles``. A packet begins only if its bit of ``admit`` is set, which
    implies ``room``.

    ``serve[n]`` names the queue that input n reads in this cycle, and ``route[n]`` the same beat
    as output n knows it. Both are one-hot or zero.

    Latency: 1 cycle. Reset: no packet is open.
    """

    outlook: Any
    serve: Any
    room: Any
    admit: Any
    route: Any

    def __init__(self, config: CrossbarConfig) -> None:
        self.config = config
        super().__init__(
            {
                "outlook": In(config.outlook).array(config.ports),
                "serve": Out(config.flows).array(config.ports),
                "room": In(1).array(config.ports),
                "admit": In(config.flows).array(config.ports),
                "route": Out(config.flows).array(config.ports),
            }
        )

    def elaborate(self, platform: object) -> Module:
        # From one match to the next is the crossbar's longest path. So state is kept per queue,
        # one gate behind the match, and whatever sums it up runs beside the next cycle's requests.
        m = Module()
        config, ports = self.config, range(self.config.ports)
        opened = self._per_port("open", config.flows)
        engaging = self._per_port("engaging", config.ports)  # open and not parked
        turn_over = self._per_port("turn_over", config.ports)
        # `serve` travels far. This copy stays near; it is inverted, or synthesis would merge them.
        resting = self._per_port("resting", config.flows, init=2**config.flows - 1)

        # An outlook still shows the beat that is being served: look past it.
        has_beat = [blend(resting[n], self.outlook[n].first, self.outlook[n].second) for n in ports]
        asking = [has_beat[n] & admit for n, admit in enumerate(self._transpose(m, self.admit))]
        continuing = self._transpose(m, [self._ports_of(has_beat[n] & opened[n]) for n in ports])
        beginning = self._transpose(
            m, [Mux(engaging[n].any(), 0, self._ports_of(asking[n])) for n in ports]
        )
        served = self._transpose(m, turn_over)
        locked = self._ports_of(union(opened))
        grants = self._transpose(
            m, [self._grant(m, n, continuing[n], beginning[n], locked[n], served[n]) for n in ports]
        )

        routes = self._transpose(m, self.serve)
        parked = Signal(config.ports)
        for n in ports:
            m.d.comb += [self.route[n].eq(routes[n]), parked[n].eq(self._parked(m, n))]

        for n, outlook in enumerate(self.outlook):
            accept = self._in_turn(m, f"accept{n}", grants[n], self._ports_of(~resting[n]))
            begun = self._ports_of(opened[n])
            due, more_due = self._choose_classes(m, n, asking[n], ~resting[n])
            chosen = blend(begun.replicate(config.classes), opened[n], due)
            goes_on = ~blend(resting[n], outlook.first_is_last, outlook.second_is_last)
            accepted = accept.replicate(config.classes)
            m.d.sync += [
                self.serve[n].eq(accepted & chosen),
                # Without `has_beat`, this would be an inverter behind `serve`'s gate.
                resting[n].eq(~(accepted & (chosen & has_beat[n]))),
                opened[n].eq(blend(accepted, chosen & goes_on, opened[n])),
                engaging[n].eq(
                    blend(accept, self._ports_of(chosen & goes_on), engaging[n] & ~parked)
                ),
                turn_over[n].eq(accept & ~begun & ~more_due),
            ]
        return m

    def _per_port(self, name: str, width: int, init: int = 0) -> list[Signal]:
        return [Signal(width, name=f"{name}{n}", init=init) for n in range(self.config.ports)]

    def _grant(
        self, m: Module, n: int, continuing: Value, beginning: Value, locked: Value, served: Value
    ) -> Value:
        """The request that output n grants."""
        winner = self._in_turn(m, f"grant{n}", beginning, served)
        return Mux(self.room[n], continuing, 0) | Mux(locked, 0, winner)

    def _choose_classes(
        self, m: Module, n: int, asking: Value, served: Value
    ) -> tuple[Value, Value]:
        """Input n's next queue for each output, and the outputs at which a higher class follows."""
        ports, classes = self.config.ports, self.config.classes
        if classes == 1:
            return Const(2**ports - 1, ports), Const(0, ports)
        requests = named(m, asking, f"asking{n}")
        winners = late_round_robins(m, by_class(requests, ports), by_class(served, ports))
        due = named(m, Cat(winners), f"due{n}")
        higher = union(requests >> ports * gap for gap in range(1, classes))
        return due, self._ports_of(due & higher)

    def _in_turn(self, m: Module, name: str, requests: Value, served: Value) -> Value:
        m.submodules[name] = arbiter = LateRoundRobin(len(requests))
        m.d.comb += [arbiter.requests.eq(requests), arbiter.served.eq(served)]
        return arbiter.grant

    def _parked(self, m: Module, n: int) -> Value:
        """High once output n has had no beat for ``park_cycles``."""
        moving = self.route[n].any()
        idle = Signal(range(self.config.park_cycles + 1), name=f"idle{n}")
        expired = idle == self.config.park_cycles
        with m.If(moving):
            m.d.sync += idle.eq(1)
        with m.Elif(~expired):
            m.d.sync += idle.eq(idle + 1)
        return expired & ~moving

    def _ports_of(self, flows: Value) -> Value:
        """The far ports that any of ``flows`` belong to."""
        return union(by_class(flows, self.config.ports))

    def _transpose(self, m: Module, vectors: Sequence[Value]) -> list[Value]:
        """Turns the inputs' vectors, of flows or of ports, into the outputs', and back."""
        ports, width = self.config.ports, len(vectors[0])
        rows = self._per_port("row", width)  # or Amaranth walks each expression once for every bit
        m.d.comb += [row.eq(vector) for row, vector in zip(rows, vectors, strict=True)]
        starts, columns = range(0, width, ports), self._per_port("column", width)
        for n, column in enumerate(columns):
            m.d.comb += column.eq(Cat(row[start + n] for start in starts for row in rows))
        return list(columns)
