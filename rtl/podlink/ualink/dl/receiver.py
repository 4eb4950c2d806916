"""The control of replay at the receiver: which flits to accept, and when to ask again (6.6)."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .events import events
from .rules import ARRIVAL, LIMIT_BITS, LOW_BITS, NUMBER_BITS, NUMBERS, is_command


class Receiver(wiring.Component):
    """Raises ``accept`` with each ``arrival`` that is the next payload flit, or a NOP in order.

    ``last`` is the number of the last one. ``ask`` pulses when a flit is found missing, and again
    after each ``limit`` flits that do not bring it.

    The standard trusts the low bits of a flit's number until seven flits in a row are bad, and can
    then take an old flit for a new one. Here they are trusted only straight after an accepted flit,
    which is safe because a sender jumps back only on an explicit flit. The wire is the same.

    Latency: ``accept`` is combinational. It has no data path: a flit may last a single cycle.
    """

    arrival: Any
    limit: Signal
    accept: Signal
    last: Signal
    ask: Signal
    events: Any

    def __init__(self) -> None:
        self.following = Signal(NUMBER_BITS, init=1)  # the number after ``last``
        self.ambiguous = Signal()  # a flit was bad since the last one accepted
        self.waiting = Signal()  # for a replay
        super().__init__(
            {
                "arrival": In(ARRIVAL),
                "limit": In(LIMIT_BITS),
                "accept": Out(1),
                "last": Out(NUMBER_BITS, init=NUMBERS.highest),
                "ask": Out(1),
                "events": events(
                    "bad_sequence", "bad_ambiguous", "replay_requests", "replay_request_repeats"
                ),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arrival, header = self.arrival, self.arrival.header
        following, ambiguous, waiting = self.following, self.ambiguous, self.waiting
        dropped = Signal(LIMIT_BITS, init=1)  # since the last request, with this arrival

        due = Mux(header.payload, following, self.last)
        matches = Mux(is_command(header), header.low == due[:LOW_BITS], header.number == due)
        trusted = ~is_command(header) | ~(ambiguous | waiting)
        intact = arrival.valid & ~arrival.bad
        overdue = dropped >= self.limit
        found_gap = intact & ~self.accept & ~waiting & (header.payload | ~matches)
        gave_up = arrival.valid & ~self.accept & waiting & overdue
        m.d.comb += [
            self.accept.eq(intact & matches & trusted),
            self.events.bad_sequence.eq(intact & ~matches),
            self.events.bad_ambiguous.eq(intact & matches & ~trusted),
            self.events.replay_requests.eq(found_gap),
            self.events.replay_request_repeats.eq(gave_up),
        ]

        m.d.sync += self.ask.eq(found_gap | gave_up)
        with m.If(arrival.valid):
            m.d.sync += [
                ambiguous.eq(~self.accept & (ambiguous | arrival.bad)),
                waiting.eq(~self.accept & waiting | found_gap),
                dropped.eq(Mux(waiting & ~overdue, dropped + 1, 1)),
            ]
        with m.If(self.accept & header.payload):
            m.d.sync += [self.last.eq(following), following.eq(NUMBERS.after(following))]
        return m
