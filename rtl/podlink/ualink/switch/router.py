"""One port's way into the crossbars: finds each packet's output, or discards the packet."""

from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.counters import count, counter_layout
from ...lib.stream import SkidBuffer, Stream, fire, first_beat, forward, register
from ...lib.table import Table
from ..tl.ports import REQUEST_BEAT, RESPONSE_BEAT
from ..upli.signals import ID_BITS
from .config import FabricConfig
from .routes import below, update_layout


class Denial(data.Struct):
    """The latest packet that a port was denied."""

    src: unsigned(ID_BITS)
    dst: unsigned(ID_BITS)
    response: unsigned(1)


@dataclass(frozen=True)
class _Lane:
    """Requests or responses: a beat that waits for its look-up, and where it goes next."""

    name: str
    source: Stream
    held: Stream
    sink: Stream


class Router(wiring.Component):
    """Routes the requests and the responses that arrive at port ``number``, each by its ``dst``.

    The two share the port's copy of the route table and nothing else. A packet's first beat decides
    for all of it. With ``check_sources``, a request must come from the port that its ``src`` is at.

    Latency: 2 cycles. Throughput: 1 beat per cycle of each.
    Reset: the table is cleared, a row per cycle, which denies everything.
    Drops: see ``COUNTERS``. A packet counts once, under the first cause that holds.
    """

    COUNTERS: ClassVar = {
        "routed_requests": "requests passed to the crossbar",
        "routed_responses": "responses passed to the crossbar",
        "drop_denied_request": "requests for an id that this port may not reach",
        "drop_denied_response": "responses for such an id",
        "drop_forged_request": "requests whose source id is not at this port, if that is checked",
        "drop_no_link_request": "requests for a port that is not `up`",
        "drop_no_link_response": "responses for such a port",
    }

    number: Signal
    update: Any
    cleared: Signal
    check_sources: Signal
    req_i: Stream
    rsp_i: Stream
    req_o: Stream
    rsp_o: Stream
    denial: Any
    counters: Any

    def __init__(self, config: FabricConfig) -> None:
        self.config = config
        super().__init__(
            {
                "number": In(config.port_bits),
                "update": In(update_layout(config)),
                "cleared": Out(1),
                "check_sources": In(1),
                "req_i": In(stream.Signature(REQUEST_BEAT)),
                "rsp_i": In(stream.Signature(RESPONSE_BEAT)),
                "req_o": Out(config.request_crossbar.packets("dest")),
                "rsp_o": Out(config.response_crossbar.packets("dest")),
                "denial": Out(Denial),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for_request, for_source, for_response = self._table(m).read

        requests = self._lane(m, "request", self.req_i, self.req_o)
        m.d.comb += requests.sink.p.keep.eq(requests.held.p.strobe)
        forged = self.check_sources & ~self._look_up(m, for_source, requests, "src").here
        self._route(m, requests, self._look_up(m, for_request, requests, "dst"), forged=forged)

        responses = self._lane(m, "response", self.rsp_i, self.rsp_o)
        m.d.comb += responses.sink.p.keep.eq(-1)
        self._route(m, responses, self._look_up(m, for_response, responses, "dst"))
        return m

    def _table(self, m: Module) -> Table:
        """Of each route it keeps the output, whether this port may use it, and if it ends here."""
        row = data.StructLayout({"port": self.config.port_bits, "allowed": 1, "here": 1})
        m.submodules.table = table = Table(row, self.config.table_entries, readers=3)
        route = self.update.route
        m.d.comb += [
            self.cleared.eq(table.ready),
            table.write.en.eq(self.update.valid),
            table.write.addr.eq(route.id),
            table.write.data.port.eq(route.port),
            table.write.data.allowed.eq(route.allow.bit_select(self.number, 1)),
            table.write.data.here.eq(route.allow.any() & (route.port == self.number)),
        ]
        return table

    def _lane(self, m: Module, name: str, source: Stream, sink: Stream) -> _Lane:
        m.submodules[f"{name}s"] = buffer = SkidBuffer(sink.payload.shape())
        forward(m, buffer.o, sink)
        held = register(m, source)
        m.d.comb += [
            held.ready.eq(buffer.i.ready),
            buffer.i.p.data.eq(held.p.data),
            buffer.i.p.last.eq(held.p.last),
            buffer.i.p.bad.eq(held.p.poison),
            buffer.i.p.sideband.eq(held.p.header),
        ]
        return _Lane(name, source, held, buffer.i)

    def _look_up(self, m: Module, reader: Any, lane: _Lane, field: str) -> Any:
        """The row of an id in the beat that is held; zeros if the table has none."""
        coming, held = (getattr(port.p.header, field) for port in (lane.source, lane.held))
        m.d.comb += reader.addr.eq(Mux(lane.source.ready, coming, held))
        row = view(reader.data.shape(), name=f"{lane.name}_{field}")
        with m.If(self.cleared & below(held, self.config.table_entries)):
            m.d.comb += row.eq(reader.data)
        return row

    def _route(self, m: Module, lane: _Lane, row: Any, **denials: Value) -> None:
        denials = {"denied": ~row.allowed, **denials}
        causes = {**denials, "no_link": ~self.update.running.bit_select(row.port, 1)}
        first = first_beat(m, lane.held)
        begins = fire(lane.held) & first

        clear, dropped = Const(1), {}
        for cause, holds in causes.items():
            dropped[cause] = self._count(m, f"drop_{cause}_{lane.name}", begins & clear & holds)
            clear &= ~holds
        self._count(m, f"routed_{lane.name}s", begins & clear)
        self._log(m, lane, Cat(dropped[cause] for cause in denials).any())

        passing = Signal(name=f"{lane.name}_passing", reset_less=True)
        with m.If(first):
            m.d.sync += passing.eq(clear)
        m.d.comb += [
            lane.sink.valid.eq(lane.held.valid & Mux(first, clear, passing)),
            lane.sink.p.dest.eq(row.port),
        ]

    def _count(self, m: Module, name: str, event: Value) -> Value:
        """Counts a cycle late, off the table's path. Returns the event as it is then."""
        late = Signal(name=name)
        m.d.sync += late.eq(event)
        count(m, self.counters[name], late)
        return late

    def _log(self, m: Module, lane: _Lane, denied_last_cycle: Value) -> None:
        ids = view(Denial, name=f"{lane.name}_ids", reset_less=True)
        header = lane.held.p.header
        m.d.sync += [
            ids.src.eq(header.src),
            ids.dst.eq(header.dst),
            ids.response.eq(lane.name == "response"),
        ]
        with m.If(denied_last_cycle):
            m.d.sync += self.denial.eq(ids)
