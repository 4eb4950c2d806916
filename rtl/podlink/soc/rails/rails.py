"""The distributor: its parts and the wires between them."""

from typing import Any, ClassVar

from amaranth.hdl import Signal
from amaranth.lib.wiring import In, Out

from ...crossbar import Crossbar
from ...lib.assembly import Assembly
from ...lib.counters import counter_layout
from ...memory.port import transaction_port
from .config import RailsConfig
from .dock import Dock
from .spreader import Spreader
from .steward import Steward


class Rails(Assembly):
    """Carries the requests of N ports of an XPU to N endpoints, and each response back to its port.

    The requests of one port for one block take one rail, so they keep their order. Responses come
    in any order. A rail is left out while its bit of ``up`` is low. It is also left out for a peer
    to which it has failed to deliver, until ``up`` rises or ``restore`` is high.

    Latency: 9 cycles for a request and 8 for a response; none with one rail, which is only wires.
    Throughput: 1 beat per cycle and port, each way.
    Reset: every open transaction is forgotten, so reset the endpoints too.
    """

    COUNTERS: ClassVar = Dock.COUNTERS

    req_i: Any
    rsp_o: Any
    rail_req_o: Any
    rail_rsp_i: Any
    up: Signal
    restore: Signal
    counters: Any

    def __init__(self, config: RailsConfig) -> None:
        self.config = config
        rails, port = config.rails, transaction_port(config.width)
        super().__init__(
            {
                "req_i": port["req_i"].array(rails),
                "rsp_o": port["rsp_o"].array(rails),
                "rail_req_o": port["req_o"].array(rails),
                "rail_rsp_i": port["rsp_i"].array(rails),
                "up": In(rails),
                "restore": In(1),
                "counters": Out(counter_layout(self.COUNTERS)).array(rails),
            }
        )
        if rails == 1:
            self.join(self.req_i[0], self.rail_req_o[0])
            self.join(self.rail_rsp_i[0], self.rsp_o[0])
            return
        requests = self.add("requests", Crossbar(config.requests))
        responses = self.add("responses", Crossbar(config.responses))
        steward = self.add("steward", Steward(config))
        self.tie(steward.up, self.up)
        self.tie(steward.restore, self.restore)
        for n in range(rails):
            spreader = self.add(f"spreader{n}", Spreader(config))
            self.join(self.req_i[n], spreader.req_i)
            self.join(spreader.o, requests.i[n])
            self.join(responses.o[n], spreader.i)
            self.join(spreader.rsp_o, self.rsp_o[n])
            self.tie(spreader.plan, steward.plan)
            self.tie(steward.quiet[n], spreader.quiet)

            dock = self.add(f"dock{n}", Dock(config))
            self.join(requests.o[n], dock.i)
            self.join(dock.req_o, self.rail_req_o[n])
            self.join(self.rail_rsp_i[n], dock.rsp_i)
            self.join(dock.o, responses.i[n])
            self.tie(steward.losses[n], dock.loss)
            self.tie(self.counters[n], dock.counters)
