"""The guard against starvation.

A packet can begin only in a cycle in which its input and its output are both free. Other traffic
can keep the two out of step for ever, which no round robin notices.
"""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


class Watch(wiring.Component):
    """Follows the inputs that are ``waiting`` for an output, one at a time, until each is served.

    Once the one that it follows has been ``passed`` over ``limit`` times, ``starved`` names it.

    Latency: 1 cycle. Reset: nobody has been passed over.
    """

    waiting: Signal
    served: Signal
    passed: Signal
    starved: Signal

    def __init__(self, ports: int, limit: int) -> None:
        self.ports, self.limit = ports, limit
        super().__init__(
            {"waiting": In(ports), "served": In(ports), "passed": In(1), "starved": Out(ports)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        followed = Signal(self.ports, init=1)
        passes = Signal(range(self.limit + 1))
        with m.If((followed & (self.served | ~self.waiting)).any()):
            m.d.sync += [followed.eq(followed.rotate_left(1)), passes.eq(0)]
        with m.Elif(self.passed & (passes != self.limit)):
            m.d.sync += passes.eq(passes + 1)
        m.d.comb += self.starved.eq(Mux(passes == self.limit, followed, 0))
        return m
