"""One timer for all connections."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits, less
from ..lib.stream import Stream, fire

DEFAULT_TIMEOUT = 25_000
"""Cycles without progress that make a time-out. It outlasts link retry at its defaults."""

ROUNDS = 8
"""Rounds per time-out. Whatever has made no progress in that many times out on the next."""


def peer_signature(peers: int) -> stream.Signature:
    """An event that only names a peer."""
    return stream.Signature(data.StructLayout({"peer": index_bits(peers)}))


class Rounds(wiring.Component):
    """Names every peer on ``visit``, ``ROUNDS`` times per ``timeout``. ``due`` begins a round.

    A round that is slow delays the later ones, so a time-out can come late but never early.
    """

    timeout: Signal
    visit: Stream
    due: Signal

    def __init__(self, peers: int) -> None:
        self.peers = peers
        super().__init__({"timeout": In(32), "visit": Out(peer_signature(peers)), "due": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Counting in steps of ROUNDS divides the time-out without rounding it down.
        waited = Signal(33)
        timeout = Mux(self.timeout == 0, DEFAULT_TIMEOUT, self.timeout)
        m.d.sync += self.due.eq(~less(waited, timeout))
        with m.If(self.due):
            m.d.sync += [waited.eq(0), self.due.eq(0), self.visit.valid.eq(1)]
        with m.Elif(~self.visit.valid):
            m.d.sync += waited.eq(waited + ROUNDS)

        with m.If(fire(self.visit)):
            last = self.visit.p.peer == self.peers - 1
            m.d.sync += [
                self.visit.valid.eq(~last),
                self.visit.p.peer.eq(Mux(last, 0, self.visit.p.peer + 1)),
            ]
        return m
