"""One output of the crossbar: a multiplexer, a short FIFO, and who may begin a packet."""

from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import encode_one_hot
from podlink.lib.fifo import Fifo
from podlink.lib.levels import step
from podlink.lib.stream import Stream, fire, first_beat, forward

from .config import LEVEL_BITS, CrossbarConfig
from .ingress import READ_CYCLES
from .vectors import by_class, delayed, union
from .watch import Watch

FIFO_BEATS = 8
"""Covers the loop from ``o.ready`` through the matcher and an input's RAM back to ``o``."""

ROOM_LAG = 3
"""Beats that can still be routed after the cycle whose count takes ``room`` away."""


class Egress(wiring.Component):
    """Output ``number``: takes the beat that ``route`` names from its input's bus.

    Latency: 3 cycles from ``route`` to ``o``. Throughput: 1 beat per cycle. Reset: empty.
    """

    number: Signal
    buses: Any
    route: Signal
    room: Signal
    admit: Signal
    o: Stream
    stop: Signal
    backlog: Any

    def __init__(self, config: CrossbarConfig) -> None:
        self.config = config
        super().__init__(
            {
                "number": In(config.port_bits),
                "buses": In(config.bus).array(config.ports),
                "route": In(config.flows),
                "room": Out(1),
                "admit": Out(config.flows),
                "o": Out(config.packets("source")),
                "stop": In(config.classes),
                "backlog": Out(config.levels),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fifo = fifo = Fifo(self.o.payload.shape(), FIFO_BEATS)
        forward(m, fifo.o, self.o)
        self._collect(m, fifo.i)

        promised = Signal(range(FIFO_BEATS + 1))  # beats in the FIFO or on their way to it
        step(m, promised, up=self.route.any(), down=fire(self.o))
        room = promised <= FIFO_BEATS - ROOM_LAG
        began = delayed(m, fifo.i.valid & first_beat(m, fifo.i), 1, "began")
        admitted = self._admitted(m, began)
        m.d.sync += [self.room.eq(room), self.admit.eq(Mux(room, admitted, 0))]

        for cls in range(self.config.classes):
            self._measure(m, cls)
        return m

    def _collect(self, m: Module, sink: Stream) -> None:
        """Waits for the routed input to read its beat, and takes it."""
        routes = by_class(self.route, self.config.ports)
        source = delayed(m, encode_one_hot(union(routes)), READ_CYCLES, "source")
        beat = Array(bus.beat.as_value() for bus in self.buses)[source]
        fields = [beat, source]
        if self.config.classes > 1:
            cls = encode_one_hot(Cat(route.any() for route in routes))
            fields.append(delayed(m, cls, READ_CYCLES, "cls"))
        m.d.comb += [
            sink.valid.eq(delayed(m, self.route.any(), READ_CYCLES, "routed")),
            sink.payload.eq(Cat(fields)),
        ]

    def _admitted(self, m: Module, began: Value) -> Value:
        """The flows of the classes that are not stopped; while some are starved, only those."""
        config, starved = self.config, []
        for cls, served in enumerate(by_class(self.route, config.ports)):
            # A round robin alone passes nobody over this often.
            m.submodules[f"watch{cls}"] = watch = Watch(config.ports, 32 + 2 * config.flows)
            m.d.comb += [
                watch.waiting.eq(self._column("waiting", cls)),
                watch.served.eq(served),
                watch.passed.eq(began & ~self.stop[cls]),
            ]
            starved.append(watch.starved)
        running = Cat((~stop).replicate(config.ports) for stop in self.stop)
        urgent = Cat(starved) & running
        return Mux(urgent.any(), urgent, running)

    def _measure(self, m: Module, cls: int) -> None:
        """Counts the beats of a class that wait for this output in the inputs' buffers."""
        ports = self.config.ports
        served = delayed(m, by_class(self.route, ports)[cls].any(), 1, f"served{cls}_")
        change = Signal(range(-1, ports + 1), name=f"change{cls}")
        beats = Signal(range(ports * (self.config.buffer_beats + 1) + 1), name=f"beats{cls}")
        m.d.sync += [
            change.eq(sum(self._column("arrived", cls)) - served),
            beats.eq(beats + change),
        ]
        m.d.comb += self.backlog[cls].eq(Mux(beats[LEVEL_BITS:].any(), -1, beats))

    def _column(self, field: str, cls: int) -> Value:
        """From each input's bus, the bit of ``field`` for this output and a class."""
        rows = (by_class(bus[field], self.config.ports)[cls] for bus in self.buses)
        return Cat(row.bit_select(self.number, 1) for row in rows)
