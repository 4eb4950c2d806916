"""The switch between its transaction layers."""

from typing import Any, ClassVar

from amaranth.hdl import Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...crossbar import Crossbar
from ...lib.assembly import Assembly
from ...lib.counters import counter_layout
from ...lib.stream import Stream
from ..tl.ports import REQUEST_BEAT, RESPONSE_BEAT
from .config import FabricConfig
from .router import Denial, Router
from .routes import Announcer, route_layout


class Fabric(Assembly):
    """Carries requests over one crossbar and responses over another: neither waits for the other.

    Packets keep their order for each input and output, and leave with gaps in them at times.
    ``running[n]`` says that output n takes packets; those for any other are discarded as they come.

    Latency: 7 cycles. Throughput: 1 beat per cycle and port of requests, and 1 of responses.
    Reset: packets inside are lost, and every route is denied.
    Drops: see ``COUNTERS``, of which each port has a set.
    """

    COUNTERS: ClassVar = Router.COUNTERS

    req_i: Any
    rsp_i: Any
    req_o: Any
    rsp_o: Any
    running: Any
    route_i: Stream
    check_sources: Signal
    denial: Any
    counters: Any
    table: Any

    def __init__(self, config: FabricConfig) -> None:
        self.config = config
        ports = config.ports
        requests, responses = stream.Signature(REQUEST_BEAT), stream.Signature(RESPONSE_BEAT)
        super().__init__(
            {
                "req_i": In(requests).array(ports),
                "rsp_i": In(responses).array(ports),
                "req_o": Out(requests).array(ports),
                "rsp_o": Out(responses).array(ports),
                "running": In(1).array(ports),
                "route_i": In(stream.Signature(route_layout(config))),
                "check_sources": In(1),
                "denial": Out(Denial).array(ports),
                "counters": Out(counter_layout(self.COUNTERS)).array(ports),
                "table": Out(counter_layout(Announcer.COUNTERS)),
            }
        )
        self._requests = self.add("requests", Crossbar(config.request_crossbar))
        self._responses = self.add("responses", Crossbar(config.response_crossbar))
        self._announcer = self.add("routes", Announcer(config))
        self.join(self.route_i, self._announcer.i)
        self.tie(self.table, self._announcer.counters)

        routers = [self._add_input(n) for n in range(ports)]
        self.tie(self._announcer.cleared, routers[0].cleared)  # all clear their tables in step
        for n in range(ports):
            self._add_output(self._requests.o[n], self.req_o[n])
            self.tie(self.req_o[n].p.strobe, self._requests.o[n].p.keep)
            self._add_output(self._responses.o[n], self.rsp_o[n])
            self.tie(self._announcer.running[n], self.running[n])

    def _add_input(self, n: int) -> Router:
        router = self.add(f"router{n}", Router(self.config))
        self.tie(router.number, n)
        self.tie(router.update, self._announcer.update)
        self.tie(router.check_sources, self.check_sources)
        self.join(self.req_i[n], router.req_i)
        self.join(self.rsp_i[n], router.rsp_i)
        self.join(router.req_o, self._requests.i[n])
        self.join(router.rsp_o, self._responses.i[n])
        self.tie(self.denial[n], router.denial)
        self.tie(self.counters[n], router.counters)
        return router

    def _add_output(self, source: Stream, sink: Stream) -> None:
        self.tie(sink.valid, source.valid)
        self.tie(source.ready, sink.ready)
        self.tie(sink.p.data, source.p.data)
        self.tie(sink.p.last, source.p.last)
        self.tie(sink.p.poison, source.p.bad)
        self.tie(sink.p.header, source.p.sideband)
