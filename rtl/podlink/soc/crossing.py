"""The transaction port, from one clock to another."""

from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import Cat, DomainRenamer, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.config import WIDTHS, check_choice, check_power_of_two
from ..lib.counters import count, counter_layout
from ..lib.crossing import Crossing
from ..lib.domains import domain_from_pins, is_held
from ..lib.fifo import Fifo
from ..lib.levels import step
from ..lib.stream import SkidBuffer, Stream, fire, first_beat, forward
from ..memory.port import BLOCK_BYTES, TAG_BITS, request_layout, response_layout, transaction_port
from .ledger import Ledger


@dataclass(frozen=True, kw_only=True)
class PortCrossingConfig:
    width: int = 512  # datapath bits: 64, 128, 256 or 512
    slots: int = 256  # transactions in flight from each side: a power of two from 2 to 2,048

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_power_of_two(self, "slots", 2, 1 << TAG_BITS)


class PortCrossing(wiring.Component):
    """Offers, on ``clk``, the transaction port of an endpoint that runs on ``link_clk``.

    The clocks may have any ratio. Either side may be reset alone, with all that is on that side,
    while its clock runs. The other side then answers its own open requests ``UNDELIVERABLE``, and
    new ones too until the reset is over. It passes on no part of a message, and discards the
    responses that were meant for the side that forgot them. ``link_clk`` may stop while
    ``link_rst`` is high, if it runs again before that falls.

    Latency: 3 cycles of the receiver's clock after the last beat of a message, and 4 more for the
    synchronisers. Throughput: 1 beat per cycle of the slower clock, on each stream.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {"crossing_resets": "Times that the link's side was reset alone"}
    CLOCKED_BY: ClassVar = {
        "link_clk": ("link_clk", "link_rst", "link_req_i", "link_rsp_o", "link_req_o", "link_rsp_i")
    }

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    link_clk: Signal
    link_rst: Signal
    link_req_i: Stream
    link_rsp_o: Stream
    link_req_o: Stream
    link_rsp_i: Stream
    up: Signal
    counters: Any

    def __init__(self, config: PortCrossingConfig) -> None:
        self.config = config
        port = transaction_port(config.width)
        members = port | {"link_clk": In(1), "link_rst": In(1)}
        members |= {f"link_{name}": member for name, member in port.items()}
        super().__init__(members | {"up": Out(1), "counters": Out(counter_layout(self.COUNTERS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        domain_from_pins(m, "far", self.link_clk, self.link_rst)
        gates = {"sync": Gate(self.config), "far": Gate(self.config)}
        m.submodules.near = gates["sync"]
        m.submodules.far = DomainRenamer("far")(gates["far"])
        there = {"sync": ~is_held(m, self.link_rst), "far": 1}  # the other side, as each sees it
        for domain, other, prefix in (("sync", "far", ""), ("far", "sync", "link_")):
            gate = gates[domain]
            for kind in ("req", "rsp"):
                forward(m, getattr(self, f"{prefix}{kind}_i"), getattr(gate, f"{kind}_i"))
                forward(m, getattr(gate, f"{kind}_o"), getattr(self, f"{prefix}{kind}_o"))
            for n, kind in enumerate(("requests", "responses")):
                sent, received = gate.sent[n], gates[other].received[n]
                crossing = Crossing(sent.p.shape(), i_domain=domain, o_domain=other)
                m.submodules[f"{kind}_from_{domain}"] = crossing
                forward(m, sent, crossing.i)
                forward(m, crossing.o, received)
                m.d.comb += gate.sending[n].eq(crossing.i_up & there[domain])
                m.d.comb += gates[other].receiving[n].eq(crossing.o_up & there[other])

        m.d.sync += self.up.eq(gates["sync"].up)
        count(m, self.counters.crossing_resets, self.up & ~gates["sync"].up)
        return m


class Gate(wiring.Component):
    """One side of a :class:`PortCrossing`. ``sent`` and ``received`` have requests, then responses.

    ``sending`` and ``receiving`` say which of those four crossings are up. Once any has been down,
    the gate stays shut until nothing from before is left on its side.
    """

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    sending: Signal
    receiving: Signal
    up: Signal

    def __init__(self, config: PortCrossingConfig) -> None:
        self.config = config
        layouts = request_layout(config.width), response_layout(config.width)
        self.sent: list[Stream] = [stream.Signature(each).create() for each in layouts]
        self.received: list[Stream] = [stream.Signature(each).create() for each in layouts]
        states = {"sending": In(2), "receiving": In(2), "up": Out(1)}
        super().__init__(transaction_port(config.width) | states)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.ledger = ledger = Ledger(config.width, config.slots, fails=True)
        m.submodules.answers = answers = SkidBuffer(response_layout(config.width))
        requests, responses = (self._whole_messages(m, n) for n in range(2))
        forward(m, requests.o, self.req_o)
        forward(m, responses.o, ledger.rsp_i)
        forward(m, ledger.rsp_o, answers.i)
        forward(m, answers.o, self.rsp_o)

        # While the far side is away, requests are taken so that they fail. Once it is back, they
        # wait for the gate to open.
        linked, between = Signal(), first_beat(m, self.req_i)
        m.d.sync += linked.eq(Cat(self.sending, self.receiving).all())
        admits = self.up | ~linked | ~between
        m.d.comb += [
            ledger.req_i.valid.eq(self.req_i.valid & admits),
            ledger.req_i.p.eq(self.req_i.p),
            self.req_i.ready.eq(ledger.req_i.ready & admits),
            ledger.fail.eq(~self.up & ~responses.o.valid),
        ]
        for source, sent in zip((ledger.req_o, self.rsp_i), self.sent, strict=True):
            m.d.comb += [
                sent.valid.eq(source.valid & self.up),
                sent.p.eq(source.p),
                source.ready.eq(sent.ready | ~self.up),
            ]

        owed = Signal(range(config.slots + 1))
        answered = fire(self.rsp_i) & self.rsp_i.p.last
        step(m, owed, up=requests.commit, down=answered)
        clean = ledger.idle & between & (owed == 0)
        m.d.sync += self.up.eq(Cat(self.sending, self.receiving).all() & (self.up | linked & clean))
        return m

    def _whole_messages(self, m: Module, n: int) -> Fifo:
        """Holds a message back until its last beat has crossed. A cut one is discarded."""
        received = self.received[n]
        beats = 2 * 8 * BLOCK_BYTES // self.config.width
        m.submodules[f"whole{n}"] = fifo = Fifo(received.p.shape(), beats, staged=True, lut=True)
        m.d.comb += [
            fifo.i.valid.eq(received.valid & self.up),
            fifo.i.p.eq(received.p),
            received.ready.eq(fifo.i.ready & self.up | ~self.receiving[n]),
            fifo.commit.eq(fire(fifo.i) & received.p.last),
            fifo.discard.eq(~self.up),
        ]
        return fifo
