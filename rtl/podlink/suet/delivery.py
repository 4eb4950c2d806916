"""Forms the responses that the XPU sees."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.merger import Merger
from ..lib.stream import Stream, fire
from ..memory.port import response_layout
from .config import SuetEndpointConfig
from .records import Verdict
from .wire import swap_elements


class Delivery(wiring.Component):
    """Turns a verdict on ``i`` into a response on ``o``, with its data in the request's lanes.

    ``data`` must hold the response's next bytes from lane 0, or zeros for a failed read; ``taken``
    pulses for each beat of it. The verdict is taken with the last.

    Latency: 1 cycle. Throughput: 1 beat of ``o`` per cycle. ``o.ready`` reaches ``i.ready``.
    """

    i: Stream
    data: Signal
    taken: Signal
    o: Stream

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(Verdict)),
                "data": In(config.width),
                "taken": Out(1),
                "o": Out(stream.Signature(response_layout(config.width))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes, ticket = self.config.lanes, self.i.p.ticket
        fields = ("peer", "tag", "status", "has_data")
        sideband = data.StructLayout({name: self.o.payload.shape()[name].shape for name in fields})
        m.submodules.merger = merger = Merger(self.config.width, sideband)

        done = Signal.like(ticket.size)  # bytes
        left = (Mux(ticket.has_data, ticket.size, 0) - done)[: len(done)]
        piece = merger.i.payload
        m.d.comb += [
            merger.i.valid.eq(self.i.valid),
            piece.head_bytes.eq(Mux(done == 0, ticket.start, 0)),
            piece.data.eq(self.data),
            piece.data[:64].eq(swap_elements(m, self.data[:64], ticket.log_element)),
            piece.last.eq(left <= lanes),
            piece.count.eq(Mux(piece.last, left, lanes)),
            piece.sideband.peer.eq(self.i.p.peer),
            piece.sideband.tag.eq(ticket.tag),
            piece.sideband.status.eq(self.i.p.status),
            piece.sideband.has_data.eq(ticket.has_data),
            self.taken.eq(fire(merger.i)),
            self.i.ready.eq(merger.i.ready & piece.last),
            self.o.valid.eq(merger.o.valid),
            merger.o.ready.eq(self.o.ready),
            self.o.p.data.eq(merger.o.p.data),
            self.o.p.last.eq(merger.o.p.last),
            *(self.o.p[name].eq(merger.o.p.sideband[name]) for name in fields),
        ]
        with m.If(self.taken):
            m.d.sync += done.eq(Mux(piece.last, 0, done + lanes))
        return m
