"""An endpoint's end of the distributor: remembers which port each request came from."""

from typing import Any, ClassVar

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.counters import count_events, counter_layout, event_flags
from ...lib.stream import SkidBuffer, Stream, fire, forward
from ...memory.port import Status, request_layout, transaction_port
from ..ledger import Ledger
from .cargo import load, unload
from .config import LOSS, RailsConfig


class Dock(wiring.Component):
    """Passes the crossbar's requests to one rail, and addresses their responses."""

    COUNTERS: ClassVar = {
        "rail_transactions": "Transactions that ended on this rail",
        "rail_undeliverable": "Those that ended `UNDELIVERABLE`",
    }

    i: Stream
    o: Stream
    req_o: Stream
    rsp_i: Stream
    loss: Any
    counters: Any

    def __init__(self, config: RailsConfig) -> None:
        self.config = config
        port = transaction_port(config.width)
        super().__init__(
            {
                "i": In(config.requests.packets("source")),
                "o": Out(config.responses.packets("dest")),
                "req_o": port["req_o"],
                "rsp_i": port["rsp_i"],
                "loss": Out(LOSS),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        origin_bits = config.requests.port_bits
        m.submodules.ledger = ledger = Ledger(config.width, config.slots, origin_bits=origin_bits)
        m.submodules.requests = requests = SkidBuffer(request_layout(config.width))
        m.submodules.responses = responses = SkidBuffer(self.o.p.shape())
        unload(m, self.i, ledger.req_i)
        forward(m, ledger.req_o, requests.i)
        forward(m, requests.o, self.req_o)
        forward(m, self.rsp_i, ledger.rsp_i)
        load(m, ledger.rsp_o, responses.i)
        forward(m, responses.o, self.o)
        m.d.comb += [ledger.origin_i.eq(self.i.p.source), responses.i.p.dest.eq(ledger.origin_o)]

        events, response = event_flags(self.COUNTERS), self.rsp_i.p
        m.d.comb += [
            events.rail_transactions.eq(fire(self.rsp_i) & response.last),
            events.rail_undeliverable.eq(
                events.rail_transactions & (response.status == Status.UNDELIVERABLE)
            ),
        ]
        m.d.sync += [
            self.loss.valid.eq(events.rail_undeliverable),
            self.loss.peer.eq(response.peer),
        ]
        count_events(m, self.counters, events)
        return m
