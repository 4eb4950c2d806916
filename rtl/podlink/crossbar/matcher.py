"""The crossbar's centre: which input sends a beat to which output in the next cycle."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.arbiter import RoundRobin

from .config import CrossbarConfig
from .vectors import blend, by_class, union


class Matcher(wiring.Component):
    """One round of iSLIP in every cycle, in packet mode.

    Each queue with a beat requests its output; each output with ``room`` grants one request; each
    input accepts one grant. A round robin moves on only when its choice is accepted.

    A packet is open from its first beat to its last. It locks its output, which hears no other
    request. It also engages its input, which begins no other packet, unless it is parked: it has
    not moved for ``park_cycles``. A packet begins only if its bit of ``admit`` is set.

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
        m = Module()
        ports, flows, classes = self.config.ports, self.config.flows, self.config.classes
        outputs = [RoundRobin(flows) for _ in range(ports)]
        inputs = [RoundRobin(flows) for _ in range(ports)]
        locked, moving = Signal(ports), Signal(ports)
        parked = Cat(self._parked(m, n, moving[n]) for n in range(ports)).replicate(classes)

        requests, still_open = [], []
        grants = self._transpose([output.grant for output in outputs])
        for n, arbiter in enumerate(inputs):
            m.submodules[f"accept{n}"] = arbiter
            m.d.comb += [arbiter.requests.eq(grants[n]), arbiter.advance.eq(grants[n].any())]
            request, opened = self._input(m, n, arbiter.grant, locked.replicate(classes), parked)
            requests.append(request)
            still_open.append(opened)

        accepted = self._outputs_of([arbiter.grant for arbiter in inputs])
        m.d.sync += [locked.eq(self._outputs_of(still_open)), moving.eq(accepted)]
        for n, (arbiter, heard) in enumerate(zip(outputs, self._transpose(requests), strict=True)):
            m.submodules[f"grant{n}"] = arbiter
            granted = Signal(flows, name=f"granted{n}", reset_less=True)
            m.d.sync += granted.eq(arbiter.grant)
            m.d.comb += [
                arbiter.requests.eq(
                    heard & Mux(self.room[n], Mux(locked[n], -1, self.admit[n]), 0)
                ),
                arbiter.advance.eq(accepted[n]),
                self.route[n].eq(Mux(moving[n], granted, 0)),
            ]
        return m

    def _input(
        self, m: Module, n: int, accept: Value, locked: Value, parked: Value
    ) -> tuple[Value, Value]:
        """Returns the queues of input n that request, and those that are open after ``accept``."""
        outlook, serve = self.outlook[n], self.serve[n]
        # The outlook still shows the beat that is being served: look past it.
        has_beat = blend(serve, outlook.second, outlook.first)
        is_last = blend(serve, outlook.second_is_last, outlook.first_is_last)

        opened, engaged = Signal(len(serve), name=f"open{n}"), Signal(name=f"engaged{n}")
        still_open = blend(accept, ~is_last, opened)
        m.d.sync += [
            serve.eq(accept),
            opened.eq(still_open),
            engaged.eq(blend(accept, ~is_last, opened & ~parked).any()),
        ]
        return has_beat & (opened | Mux(engaged, 0, ~locked)), still_open

    def _parked(self, m: Module, n: int, moving: Value) -> Value:
        """High once output n has had no beat for ``park_cycles``."""
        idle = Signal(range(self.config.park_cycles + 1), name=f"idle{n}")
        expired = idle == self.config.park_cycles
        with m.If(moving):
            m.d.sync += idle.eq(1)
        with m.Elif(~expired):
            m.d.sync += idle.eq(idle + 1)
        return expired & ~moving

    def _outputs_of(self, queues: list[Value]) -> Value:
        """The outputs that any of the inputs' ``queues`` belong to."""
        return union(by_class(union(queues), self.config.ports))

    def _transpose(self, vectors: list[Value]) -> list[Value]:
        """Turns the inputs' vectors of flows into the outputs', and back."""
        ports, starts = self.config.ports, range(0, self.config.flows, self.config.ports)
        return [
            Cat(vector[start + n] for start in starts for vector in vectors) for n in range(ports)
        ]
