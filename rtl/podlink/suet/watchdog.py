"""Times what no acknowledgement can: requests that never leave."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.levels import step
from ..lib.stream import Stream, forward
from ..transport.commands import MAX_RETRIES
from ..transport.rounds import ROUNDS, Rounds, peer_signature
from .config import SuetEndpointConfig


class Watchdog(wiring.Component):
    """Names every peer on ``visit``, ``ROUNDS`` times per time-out, and watches for a dead link.

    Commands that never leave are in no connection's ledger, so they are timed here. ``queued`` and
    ``sent`` pulse for each, and ``resending`` says that some wait to go again. If any wait for a
    whole time-out while requests are ``stopped``, ``gives_up`` rises, and stays high for as long as
    they are. With retransmission, the wait is as long as all the ``retries`` would take.
    """

    timeout: Signal
    retries: Signal
    visit: Stream
    queued: Signal
    sent: Signal
    resending: Signal
    stopped: Signal
    gives_up: Signal

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "timeout": In(32),
                "retries": In(range(MAX_RETRIES + 1)),
                "visit": Out(peer_signature(config.peers)),
                **dict.fromkeys(("queued", "sent", "resending", "stopped"), In(1)),
                "gives_up": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.rounds = rounds = Rounds(self.config.peers)
        m.d.comb += rounds.timeout.eq(self.timeout)
        forward(m, rounds.visit, self.visit)

        unsent = Signal(range(self.config.request_slots + 1))
        queued, sent = Signal(), Signal()
        m.d.sync += [queued.eq(self.queued), sent.eq(self.sent)]
        step(m, unsent, up=queued, down=sent)

        if self.config.retransmit:
            age = Signal(range((2 * ROUNDS << MAX_RETRIES) + 1))
            retries = Mux(self.retries == 0, MAX_RETRIES, self.retries)
            is_old = (age >> exact_log2(2 * ROUNDS)).bit_select(retries, 1)
        else:
            age = Signal(range(ROUNDS + 1))
            is_old = age == ROUNDS
        with m.If(~self.stopped):
            m.d.sync += [age.eq(0), self.gives_up.eq(0)]
        with m.Elif(rounds.due & ((unsent != 0) | self.resending)):
            with m.If(is_old):
                m.d.sync += self.gives_up.eq(1)
            with m.Else():
                m.d.sync += age.eq(age + 1)
        return m
