"""The endpoint's one timer, which serves all connections and the link."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import less
from ..lib.levels import step
from ..lib.stream import Stream, fire
from .config import DEFAULT_TIMEOUT, SuetEndpointConfig
from .records import peer_signature

ROUNDS = 8
"""Rounds per time-out. Whatever has made no progress in that many fails on the next."""


class Watchdog(wiring.Component):
    """Names every peer on ``visit``, ``ROUNDS`` times per time-out.

    A round that is slow delays the later ones, so a time-out can come late but never early.

    Commands that never leave are in no connection's ledger, so they are timed here. ``queued`` and
    ``sent`` pulse for each. If some wait for a whole time-out while requests are ``stopped``,
    ``gives_up`` rises, and stays high for as long as they are.
    """

    timeout: Signal
    visit: Stream
    queued: Signal
    sent: Signal
    stopped: Signal
    gives_up: Signal

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "timeout": In(32),
                "visit": Out(peer_signature(config)),
                "queued": In(1),
                "sent": In(1),
                "stopped": In(1),
                "gives_up": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Counting in steps of ROUNDS divides the time-out without rounding it down.
        waited = Signal(33)
        due = Signal()
        m.d.sync += due.eq(~less(waited, Mux(self.timeout == 0, DEFAULT_TIMEOUT, self.timeout)))
        with m.If(due):
            m.d.sync += [waited.eq(0), due.eq(0), self.visit.valid.eq(1)]
        with m.Elif(~self.visit.valid):
            m.d.sync += waited.eq(waited + ROUNDS)

        with m.If(fire(self.visit)):
            last = self.visit.p.peer == self.config.peers - 1
            m.d.sync += [
                self.visit.valid.eq(~last),
                self.visit.p.peer.eq(Mux(last, 0, self.visit.p.peer + 1)),
            ]

        unsent = Signal(range(self.config.request_slots + 1))
        age = Signal(range(ROUNDS + 1))
        queued, sent = Signal(), Signal()
        m.d.sync += [queued.eq(self.queued), sent.eq(self.sent)]
        step(m, unsent, up=queued, down=sent)
        with m.If(~self.stopped):
            m.d.sync += [age.eq(0), self.gives_up.eq(0)]
        with m.Elif(due & (unsent != 0)):
            with m.If(age == ROUNDS):
                m.d.sync += self.gives_up.eq(1)
            with m.Else():
                m.d.sync += age.eq(age + 1)
        return m
