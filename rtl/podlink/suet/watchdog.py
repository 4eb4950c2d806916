"""Walks over the connections, so that one timer serves them all."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.stream import Stream, fire
from .config import DEFAULT_TIMEOUT, SuetEndpointConfig

ROUNDS = 8
"""Rounds per time-out. A connection fails on the round after that many without progress."""


class Watchdog(wiring.Component):
    """Names every peer on ``visit``, in a round that ``ages`` them, ``ROUNDS`` times per time-out.

    ``hurry`` asks for one more round, at once, that does not age. A round that is late delays the
    later ones, so a time-out can come late but never early.
    """

    timeout: Signal
    hurry: Signal
    visit: Stream

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        visit = data.StructLayout({"peer": config.peer_bits, "ages": 1})
        super().__init__({"timeout": In(32), "hurry": In(1), "visit": Out(stream.Signature(visit))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Counting in steps of ROUNDS divides the time-out without rounding it down.
        waited = Signal(33)
        due = Signal()
        hurried = Signal()
        m.d.sync += due.eq(waited >= Mux(self.timeout == 0, DEFAULT_TIMEOUT, self.timeout))
        with m.If(~due & ~(self.visit.valid & self.visit.p.ages)):
            m.d.sync += waited.eq(waited + ROUNDS)

        with m.If(~self.visit.valid & (due | hurried)):
            m.d.sync += [self.visit.valid.eq(1), self.visit.p.ages.eq(due), hurried.eq(0)]
            with m.If(due):
                m.d.sync += [waited.eq(0), due.eq(0)]
        with m.If(self.hurry):
            m.d.sync += hurried.eq(1)

        with m.If(fire(self.visit)):
            last = self.visit.p.peer == self.config.peers - 1
            m.d.sync += [
                self.visit.valid.eq(~last),
                self.visit.p.peer.eq(Mux(last, 0, self.visit.p.peer + 1)),
            ]
        return m
