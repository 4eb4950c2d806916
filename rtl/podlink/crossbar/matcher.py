"""The crossbar's centre: which input sends a beat to which output in the next cycle."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.arbiter import first_after
from podlink.lib.bits import encode_one_hot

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
        opened = [Signal(config.flows, name=f"open{n}") for n in ports]
        engaging = [Signal(config.flows, name=f"engaging{n}") for n in ports]  # open, not parked
        moving = Signal(config.ports)  # the outputs that are served in this cycle
        # `serve` travels far. This copy stays near; it is inverted, or synthesis would merge them.
        resting = [
            Signal(config.flows, name=f"resting{n}", init=2**config.flows - 1) for n in ports
        ]
        locked = self._outputs_of(opened)
        parked = Cat(self._parked(m, n, moving[n]) for n in ports).replicate(config.classes)

        # An outlook still shows the beat that is being served: look past it.
        has_beat = [blend(resting[n], self.outlook[n].first, self.outlook[n].second) for n in ports]
        continuing = self._transpose([has_beat[n] & opened[n] for n in ports])
        beginning = self._transpose([Mux(engaging[n].any(), 0, has_beat[n]) for n in ports])
        grants = self._transpose(
            [self._grant(m, n, continuing[n], beginning[n], locked[n], moving[n]) for n in ports]
        )
        accepts = [self._accept(m, n, grants[n], ~resting[n]) for n in ports]

        m.d.sync += moving.eq(self._outputs_of(accepts))
        for n, accept in enumerate(accepts):
            outlook = self.outlook[n]
            goes_on = ~blend(resting[n], outlook.first_is_last, outlook.second_is_last)
            m.d.sync += [
                self.serve[n].eq(accept),
                resting[n].eq(~accept),
                opened[n].eq(blend(accept, goes_on, opened[n])),
                engaging[n].eq(blend(accept, goes_on, engaging[n] & ~parked)),
            ]
        return m

    def _grant(
        self, m: Module, n: int, continuing: Value, beginning: Value, locked: Value, moving: Value
    ) -> Value:
        """The request that output n grants. ``moving`` says that its last grant was accepted."""
        grant = Signal(self.config.flows, name=f"grant{n}")
        granted = Signal(self.config.flows, name=f"granted{n}", reset_less=True)
        number = Signal(range(self.config.flows), name=f"granted_number{n}", reset_less=True)
        previous = self._previous(m, f"output{n}", moving, number)
        winner = first_after(beginning & self.admit[n], previous)
        m.d.comb += [
            grant.eq(Mux(self.room[n], continuing, 0) | Mux(locked, 0, winner)),
            self.route[n].eq(Mux(moving, granted, 0)),
        ]
        m.d.sync += [granted.eq(grant), number.eq(encode_one_hot(grant))]
        return grant

    def _accept(self, m: Module, n: int, grants: Value, serve: Value) -> Value:
        """The one of its ``grants`` that input n accepts."""
        previous = self._previous(m, f"input{n}", serve.any(), encode_one_hot(serve))
        return first_after(grants, previous)

    def _previous(self, m: Module, port: str, serving: Value, number: Value) -> Value:
        """The flow that a port served last, which is ``number`` while it is ``serving``."""
        kept = Signal(len(number), name=f"{port}_previous", init=self.config.flows - 1)
        previous = Mux(serving, number, kept)
        m.d.sync += kept.eq(previous)
        return previous

    def _parked(self, m: Module, n: int, moving: Value) -> Value:
        """High once output n has had no beat for ``park_cycles``."""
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

    def _transpose(self, vectors: list[Value]) -> list[Value]:
        """Turns the inputs' vectors of flows into the outputs', and back."""
        ports, starts = self.config.ports, range(0, self.config.flows, self.config.ports)
        return [
            Cat(vector[start + n] for start in starts for vector in vectors) for n in range(ports)
        ]
