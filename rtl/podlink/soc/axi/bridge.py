"""Both halves of the bridge, as one core."""

from typing import Any, ClassVar

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ...lib.counters import counter_layout, gather
from ...lib.stream import Stream, forward
from .config import AxiBridgeConfig
from .manager import Manager
from .subordinate import Subordinate


class AxiBridge(wiring.Component):
    """Joins AXI4 to the transaction port of any endpoint.

    Bursts on ``s_axi`` leave on ``req_o`` for the peers that ``windows`` name. Requests on
    ``req_i`` go to ``m_axi`` if ``rules`` allow them. A change to either table holds for
    commands that come two cycles later.

    Throughput: a beat per cycle on each data channel, and a burst every second cycle.
    Reset: all is forgotten, so reset the endpoint and both AXI neighbours too, or put a
    ``PortCrossing`` between. The first request leaves ``slots`` cycles later.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = Subordinate.COUNTERS | Manager.COUNTERS

    s_axi: Any
    m_axi: Any
    req_o: Stream
    rsp_i: Stream
    req_i: Stream
    rsp_o: Stream
    windows: Any
    rules: Any
    counters: Any

    def __init__(self, config: AxiBridgeConfig) -> None:
        self.config = config
        self.subordinate, self.manager = Subordinate(config), Manager(config)
        members = {**self.subordinate.signature.members, **self.manager.signature.members}
        del members["counters"]
        super().__init__(members | {"counters": Out(counter_layout(self.COUNTERS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.subordinate = subordinate = self.subordinate
        m.submodules.manager = manager = self.manager
        wiring.connect(m, wiring.flipped(self.s_axi), subordinate.s_axi)
        wiring.connect(m, manager.m_axi, wiring.flipped(self.m_axi))
        forward(m, subordinate.req_o, self.req_o)
        forward(m, self.rsp_i, subordinate.rsp_i)
        forward(m, self.req_i, manager.req_i)
        forward(m, manager.rsp_o, self.rsp_o)
        m.d.comb += [subordinate.windows.eq(self.windows), manager.rules.eq(self.rules)]
        gather(m, self.counters, subordinate, manager)
        return m
