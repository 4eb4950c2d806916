"""The UALink transaction layer, joined up from its parts."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ...lib.counters import counter_layout
from ...lib.stream import SkidBuffer, Stream, fire, forward
from ..dl.ports import TL_FLIT
from .config import UalinkTlConfig
from .credits import Wallet, share_data_credits
from .format import REQUESTS, RESPONSES
from .inbox import RequestInbox, ResponseInbox
from .outbox import RequestOutbox, ResponseOutbox
from .packer import Packer
from .parser import Parser
from .ports import TlRole, TlState, tl_members
from .sequencer import Sequencer


class _Parts:
    """The submodules, in pairs for requests and responses, and the state that resets them."""

    def __init__(self, m: Module, config: UalinkTlConfig) -> None:
        self.offline = Signal(init=1)  # the link is down
        self.fresh = Signal()  # it is up, and nothing is left of the last connection
        self.alive = Signal()  # and there has been no fault since
        self.announced = Signal()  # our initial release is complete

        def add(name: str, part: Any, reset: Value | None = None) -> Any:
            m.submodules[name] = part if reset is None else ResetInserter(reset)(part)
            return part

        self.outboxes = [
            add("request_outbox", RequestOutbox(config)),
            add("response_outbox", ResponseOutbox(config)),
        ]
        self.wallets = [
            add("request_wallet", Wallet(config, REQUESTS, keep=0), self.offline),
            add("response_wallet", Wallet(config, RESPONSES, keep=4), self.offline),
        ]
        self.packer = add("packer", Packer(), ~self.alive)
        self.sequencer = add("sequencer", Sequencer(), ~self.alive)
        self.slice = add("slice", SkidBuffer(TL_FLIT), self.offline)
        self.parser = add("parser", Parser(config.cache_rows), self.offline)
        self.inboxes = [
            add("request_inbox", RequestInbox(config)),
            add("response_inbox", ResponseInbox(config)),
        ]


class UalinkTl(wiring.Component):
    """One port's transaction layer: what enters ``req_i`` and ``rsp_i`` leaves the far end's
    ``req_o`` and ``rsp_o``. Each of the two keeps its order, and neither waits for the other.

    ``flit_o``, ``flit_i`` and ``link_up`` join a ``UalinkDl``. Whenever the link comes up, the two
    ends give each other their credits and then run. Before the first time, inputs are held back.

    In drop mode packets are taken and discarded, both ways. It lasts from a link down or a
    protocol error until the link has come up anew, and for as long as ``drop`` is high. A packet is
    always delivered whole or not at all, and a new connection waits for one that is half out.

    Latency, first beat to first beat, without the link: 13 cycles for a read, 19 for a 256-byte
    write, 11 for its response. Throughput: 1 flit per cycle each way.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        "tx_requests": "requests sent",
        "tx_responses": "responses sent",
        "tx_compressed": "requests that were sent compressed",
        "tx_credit_waits": "cycles in which a request or a response waited for credits",
        "drop_tx_requests": "requests that drop mode discarded before they were sent",
        "drop_tx_responses": "responses, likewise",
        "drop_rx_requests": "requests that drop mode discarded after they had arrived",
        "drop_rx_responses": "responses, likewise",
        "drop_malformed": "packets offered with another number of beats than their header's",
        "bad_field": "control halves with an unknown or misaligned field, or a reserved command",
        "bad_message": "messages of an unknown type",
        "bad_half": "poison or a message out of place, or a NOP half that is not zero",
        "bad_cache_row": "compressed requests for a row beyond `cache_rows`",
        "bad_credit": "times that the partner spent credits that it did not have",
        "bad_rate": "times that it exceeded a source rate limit",
    }

    req_i: Stream
    rsp_i: Stream
    req_o: Stream
    rsp_o: Stream
    flit_o: Stream
    flit_i: Stream
    link_up: Signal
    drop: Signal
    settings: Any
    status: Any
    counters: Any

    def __init__(self, config: UalinkTlConfig) -> None:
        self.config = config
        super().__init__(tl_members() | {"counters": Out(counter_layout(self.COUNTERS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        parts = _Parts(m, self.config)
        self._transmit(m, parts)
        self._receive(m, parts)
        faults = self._faults(parts)
        self._supervise(m, parts, Cat(faults.values()).any())
        self._count(m, parts, faults)
        return m

    def _transmit(self, m: Module, parts: _Parts) -> None:
        packer, sequencer, parser = parts.packer, parts.sequencer, parts.parser
        for name, port, outbox, wallet, inbox in zip(
            ("request", "response"),
            (self.req_i, self.rsp_i),
            parts.outboxes,
            parts.wallets,
            parts.inboxes,
            strict=True,
        ):
            forward(m, port, outbox.i)
            forward(m, outbox.o, wallet.i)
            forward(m, wallet.o, getattr(packer, f"{name}s"))
            wiring.connect(m, getattr(sequencer, f"{name}_low"), outbox.low)
            wiring.connect(m, getattr(sequencer, f"{name}_high"), outbox.high)
            m.d.comb += [
                outbox.settings.eq(self.settings),
                outbox.fresh.eq(parts.fresh),
                outbox.running.eq(self.status.running),
                outbox.dropping.eq(self.status.dropping),
                wallet.grants.eq(getattr(parser, f"{name}_grants")),
                getattr(packer, f"{name}_credits").eq(inbox.offer),
                inbox.sent.eq(sequencer.seal & packer.returns),
            ]
        share_data_credits(m, parts.wallets[0], parts.wallets[1], parser.shared)

        forward(m, sequencer.o, parts.slice.i)
        forward(m, parts.slice.o, self.flit_o)
        m.d.comb += [
            packer.due.eq(Cat(inbox.due for inbox in parts.inboxes).any()),
            packer.seal.eq(sequencer.seal),
            packer.flit.eq(sequencer.flit),
            sequencer.half.eq(packer.half),
            sequencer.manifest.eq(packer.manifest),
            sequencer.filled.eq(packer.filled),
            sequencer.announce.eq(~parts.announced & ~packer.filled),
        ]
        with m.If(~parts.alive):
            m.d.sync += parts.announced.eq(0)
        with m.Elif(sequencer.announce & sequencer.flit):
            m.d.sync += parts.announced.eq(1)

    def _receive(self, m: Module, parts: _Parts) -> None:
        parser = parts.parser
        row_is_src, drop = Signal(), Signal()
        m.d.sync += [row_is_src.eq(self.settings.role == TlRole.ACCELERATOR), drop.eq(self.drop)]
        m.d.comb += [
            parser.i.valid.eq(self.flit_i.valid & self.link_up & ~self.status.fault),
            parser.i.payload.eq(self.flit_i.payload),
            parser.row_is_src.eq(row_is_src),
        ]
        for arrivals, inbox, port in zip(
            (parser.requests, parser.responses),
            parts.inboxes,
            (self.req_o, self.rsp_o),
            strict=True,
        ):
            wiring.connect(m, arrivals, inbox.i)
            forward(m, inbox.o, port)
            m.d.comb += [
                inbox.row_is_src.eq(row_is_src),
                inbox.fresh.eq(parts.fresh),
                inbox.alive.eq(parts.alive),
                inbox.drop.eq(drop),
            ]

    def _faults(self, parts: _Parts) -> dict[str, Value]:
        found = parts.parser.faults
        faults = {name: found[name] for name, _ in found.shape().as_shape()}
        faults["bad_credit"] |= Cat(inbox.overrun for inbox in parts.inboxes).any() & parts.fresh
        faults["bad_rate"] = Cat(inbox.too_fast for inbox in parts.inboxes).any()
        return faults

    def _supervise(self, m: Module, parts: _Parts, broken: Value) -> None:
        status, up = self.status, self.link_up
        idle = Cat(part.idle for part in parts.outboxes + parts.inboxes).all()
        fresh = up & ~parts.offline & (parts.fresh | idle)
        fault = up & ~parts.offline & (status.fault | broken)
        running = fresh & ~fault & parts.announced & parts.parser.released
        waiting = (status.state == TlState.WAITING) & (up | parts.offline) & ~fault & ~running
        state = Mux(fault, TlState.FAULT, Mux(waiting, TlState.WAITING, TlState.DOWN))
        m.d.sync += [
            parts.offline.eq(~up),
            parts.fresh.eq(fresh),
            parts.alive.eq(fresh & ~fault),
            status.state.eq(Mux(running, TlState.RUNNING, state)),
            status.running.eq(running),
            status.fault.eq(fault),
            status.dropping.eq(self.drop | ~running & ~waiting),
        ]

    def _count(self, m: Module, parts: _Parts, faults: dict[str, Value]) -> None:
        """Each event passes a register, so that the counters may lie far from the parts."""
        requests, responses = (wallet.o for wallet in parts.wallets)
        waits = Cat(wallet.i.valid & ~wallet.o.valid for wallet in parts.wallets)
        events = {
            "tx_requests": fire(requests),
            "tx_responses": fire(responses),
            "tx_compressed": fire(requests) & ~requests.p.wide,
            "tx_credit_waits": waits.any(),
            "drop_tx_requests": parts.outboxes[0].dropped,
            "drop_tx_responses": parts.outboxes[1].dropped,
            "drop_rx_requests": parts.inboxes[0].dropped,
            "drop_rx_responses": parts.inboxes[1].dropped,
            "drop_malformed": parts.outboxes[0].malformed + parts.outboxes[1].malformed,
            **{name: fault & ~self.status.fault for name, fault in faults.items()},
        }
        for name in self.COUNTERS:
            happened = Signal(len(events[name]), name=name)
            m.d.sync += happened.eq(events[name])
            m.d.sync += self.counters[name].eq(self.counters[name] + happened)
