"""The crossbar's centre: which input sends a beat to which output in the next cycle."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.arbiter import LateRoundRobin

from .config import CrossbarConfig
from .vectors import blend, by_class, union


class Matcher(wiring.Component):
    """One round of iSLIP in every cycle, in packet mode.

    Each queue with a beat requests its output; each output with ``room`` grants one request; each
    input accepts one grant. A round robin moves on only when its choice is accepted.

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
        opened = self._per_flow("open")
        engaging = self._per_flow("engaging")  # open and not parked
        # `serve` travels far. This copy stays near; it is inverted, or synthesis would merge them.
        resting = self._per_flow("resting", init=2**config.flows - 1)

        # An outlook still shows the beat that is being served: look past it.
        has_beat = [blend(resting[n], self.outlook[n].first, self.outlook[n].second) for n in ports]
        continuing = self._transpose(m, [has_beat[n] & opened[n] for n in ports])
        beginning = self._transpose(m, [Mux(engaging[n].any(), 0, has_beat[n]) for n in ports])
        served = self._transpose(m, [~queues for queues in resting])
        locked = self._outputs_of(opened)
        grants = self._transpose(
            m, [self._grant(m, n, continuing[n], beginning[n], locked[n], served[n]) for n in ports]
        )

        routes = self._transpose(m, self.serve)
        parked = Signal(config.ports)
        for n in ports:
            m.d.comb += [self.route[n].eq(routes[n]), parked[n].eq(self._parked(m, n))]

        for n, outlook in enumerate(self.outlook):
            accept = self._in_turn(m, f"accept{n}", grants[n], ~resting[n])
            goes_on = ~blend(resting[n], outlook.first_is_last, outlook.second_is_last)
            still_engaging = engaging[n] & ~parked.replicate(config.classes)
            m.d.sync += [
                self.serve[n].eq(accept),
                resting[n].eq(~accept),
                opened[n].eq(blend(accept, goes_on, opened[n])),
                engaging[n].eq(blend(accept, goes_on, still_engaging)),
            ]
        return m

    def _per_flow(self, name: str, init: int = 0) -> list[Signal]:
        """A signal for each port, with a bit for each of its flows."""
        flows, ports = self.config.flows, self.config.ports
        return [Signal(flows, name=f"{name}{n}", init=init) for n in range(ports)]

    def _grant(
        self, m: Module, n: int, continuing: Value, beginning: Value, locked: Value, served: Value
    ) -> Value:
        """The request that output n grants."""
        winner = self._in_turn(m, f"grant{n}", beginning & self.admit[n], served)
        return Mux(self.room[n], continuing, 0) | Mux(locked, 0, winner)

    def _in_turn(self, m: Module, name: str, requests: Value, served: Value) -> Value:
        m.submodules[name] = arbiter = LateRoundRobin(self.config.flows)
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

    def _outputs_of(self, queues: Sequence[Value]) -> Value:
        """The outputs that any of the inputs' ``queues`` belong to."""
        return union(by_class(union(queues), self.config.ports))

    def _transpose(self, m: Module, vectors: Sequence[Value]) -> list[Value]:
        """Turns the inputs' vectors of flows into the outputs', and back."""
        ports, starts = self.config.ports, range(0, self.config.flows, self.config.ports)
        rows = self._per_flow("row")  # or Amaranth walks each expression once for every bit
        m.d.comb += [row.eq(vector) for row, vector in zip(rows, vectors, strict=True)]
        return [Cat(row[start + n] for start in starts for row in rows) for n in range(ports)]
