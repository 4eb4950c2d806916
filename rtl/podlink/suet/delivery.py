"""Forms the responses that the XPU sees."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.relay import relay
from ..lib.stream import Stream
from ..memory.port import Status, response_layout
from ..transport.packet_store import POSITION_BITS, fetch_signature, fetched_signature
from .config import SuetEndpointConfig
from .records import Ending, Verdict


class Delivery(wiring.Component):
    """Turns a verdict on ``i`` into a response on ``o``, with its data in the request's lanes.

    It has the data fetched from ``word``, which comes with the verdict. A failed read gets zeros.

    Latency: 1 cycle to ``fetch``; ``o`` is combinational in ``fetched``.
    Throughput: 1 verdict in 2 cycles. ``i.ready`` is a register.
    """

    i: Stream
    word: Signal
    fetch: Stream
    fetched: Stream
    o: Stream

    def __init__(self, config: SuetEndpointConfig) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(Verdict)),
                "word": In(POSITION_BITS - 2),
                "fetch": Out(fetch_signature(config.width, Ending)),
                "fetched": In(fetched_signature(config.width, Ending)),
                "o": Out(stream.Signature(response_layout(config.width))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        both = data.StructLayout({"verdict": Verdict, "word": len(self.word)})
        given: Stream = stream.Signature(both).create()
        held = relay(m, given)
        verdict, ticket = held.p.verdict, held.p.verdict.ticket
        fetch, beat = self.fetch.payload, self.fetched.payload
        m.d.comb += [
            given.valid.eq(self.i.valid),
            given.p.verdict.eq(self.i.payload),
            given.p.word.eq(self.word),
            self.i.ready.eq(given.ready),
            self.fetch.valid.eq(held.valid),
            held.ready.eq(self.fetch.ready),
            fetch.at.eq(held.p.word << 2),
            fetch.lane.eq(ticket.start),
            fetch.size.eq(Mux(ticket.has_data, ticket.size, 0)),
            fetch.log_element.eq(ticket.log_element),
            fetch.blank.eq(~ticket.has_data | (verdict.status != Status.OK)),
            fetch.carry.peer.eq(verdict.peer),
            fetch.carry.tag.eq(ticket.tag),
            fetch.carry.status.eq(verdict.status),
            fetch.carry.has_data.eq(ticket.has_data),
            self.o.valid.eq(self.fetched.valid),
            self.fetched.ready.eq(self.o.ready),
            self.o.p.data.eq(beat.data),
            self.o.p.last.eq(beat.last),
            *(self.o.p[name].eq(beat.carry[name]) for name, _ in data.Layout.cast(Ending)),
        ]
        return m
