"""Orders one XPU's requests across blocks and peers."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.levels import step
from ..lib.stream import Stream, fire, first_beat
from ..memory.port import request_layout
from .config import SuetEndpointConfig


class Fence(wiring.Component):
    """Passes requests from ``i`` to ``o``. From the cycle after ``fence`` rises, none begins.

    ``fenced`` rises once each request that has passed has been ``answered``, and falls with
    ``fence``. It counts responses and not ACKs, since a delivery ACK comes before the packet runs.

    Latency: none. ``o.ready`` reaches ``i.ready``.
    """

    i: Stream
    o: Stream
    answered: Signal
    fence: Signal
    fenced: Signal

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        requests = stream.Signature(request_layout(config.width))
        ports = {"answered": In(1), "fence": In(1), "fenced": Out(1)}
        super().__init__({"i": In(requests), "o": Out(requests), **ports})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        closed = Signal()
        m.d.comb += [
            self.o.valid.eq(self.i.valid & ~closed),
            self.o.payload.eq(self.i.payload),
            self.i.ready.eq(self.o.ready & ~closed),
        ]
        # Each has a slot, but for the few in the registers on either side of the slots.
        unanswered = Signal(range(2 * self.config.request_slots + 16))
        step(m, unanswered, up=fire(self.i) & self.i.p.last, down=self.answered)
        is_between = Mux(fire(self.i), self.i.p.last, first_beat(m, self.i))
        m.d.sync += [
            closed.eq(self.fence & is_between),
            self.fenced.eq(self.fence & closed & (unanswered == 0)),
        ]
        return m
