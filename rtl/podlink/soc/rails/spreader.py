"""The XPU's end of the distributor: chooses a rail for each request."""

from functools import reduce
from operator import xor
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import at_most, encode_one_hot, named
from ...lib.levels import step
from ...lib.stream import SkidBuffer, Stream, channel, fire, first_beat, forward, register
from ...memory.port import TAG_BITS, request_layout, response_layout, transaction_port
from .cargo import load, unload
from .config import RailsConfig

_HASH_BITS = 16
_GOLDEN = 40503
"""2^16 over the golden ratio. Its multiples spread evenly, at the strides that are usual."""

_SHARE_BITS = 10


class Spreader(wiring.Component):
    """Gives each block of each peer one of the rails in use, by a hash.

    While ``plan.pause`` is high it begins no request, and raises ``quiet`` once none is open.
    """

    req_i: Stream
    rsp_o: Stream
    o: Stream
    i: Stream
    plan: Any
    quiet: Signal

    def __init__(self, config: RailsConfig) -> None:
        self.config = config
        port = transaction_port(config.width)
        super().__init__(
            {
                "req_i": port["req_i"],
                "rsp_o": port["rsp_o"],
                "o": Out(config.requests.packets("dest")),
                "i": In(config.responses.packets("source")),
                "plan": In(config.plan),
                "quiet": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.requests = requests = SkidBuffer(self.o.p.shape())
        m.submodules.responses = responses = SkidBuffer(response_layout(config.width))
        forward(m, requests.o, self.o)
        unload(m, self.i, responses.i)
        forward(m, responses.o, self.rsp_o)

        layout = {"request": request_layout(config.width), "hash": _HASH_BITS, "live": config.rails}
        hashed, scaled = (channel(data.StructLayout(layout), name) for name in ("hashed", "scaled"))
        request, admits = self.req_i.p, self._admits(m)
        key = Cat(request.address[8:], request.peer)
        folded = reduce(xor, (key[n : n + _HASH_BITS] for n in range(0, len(key), _HASH_BITS)))
        m.d.comb += [
            hashed.valid.eq(self.req_i.valid & admits),
            self.req_i.ready.eq(hashed.ready & admits),
            hashed.p.request.eq(request),
            hashed.p.hash.eq(folded * _GOLDEN),
            hashed.p.live.eq(self._live(m, request.peer)),
        ]

        # The hash is scaled to the number of live rails, and then counts among them.
        forward(m, held := register(m, hashed), scaled)
        share = held.p.hash[-_SHARE_BITS:] * sum(held.p.live)
        m.d.comb += scaled.p.hash.eq(share >> _SHARE_BITS)
        held = register(m, scaled)
        live, rank = held.p.live, held.p.hash[: config.requests.port_bits]
        chosen = Cat(live[n] & (sum(live[:n]) == rank) for n in range(config.rails))
        messages = channel(request_layout(config.width), "messages")
        m.d.comb += [
            messages.valid.eq(held.valid),
            held.ready.eq(messages.ready),
            messages.p.eq(held.p.request),
            requests.i.p.dest.eq(encode_one_hot(named(m, chosen, "chosen"))),
        ]
        load(m, messages, requests.i)
        return m

    def _live(self, m: Module, peer: Value) -> Value:
        """The rails for ``peer``. If none is left, any will do to have the request fail."""
        plan = self.plan
        row = plan.missed[peer[: self.config.peers.bit_length()]]
        reach = named(m, plan.up & ~Mux(at_most(peer, self.config.peers - 1), row, 0), "reach")
        return Mux(reach.any(), reach, Mux(plan.up.any(), plan.up, -1))

    def _admits(self, m: Module) -> Value:
        paused, between = Signal(), first_beat(m, self.req_i)
        open_requests = Signal(range((1 << TAG_BITS + 4) + 1))
        answered = fire(self.rsp_o) & self.rsp_o.p.last
        step(m, open_requests, up=fire(self.req_i) & between, down=answered)
        m.d.sync += [paused.eq(self.plan.pause), self.quiet.eq(paused & (open_requests == 0))]
        return ~paused | ~between
