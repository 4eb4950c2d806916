"""Keeps a link that has started anew apart from a partner that has not.

The standard leaves this to the control flits of the PHY, which a short reset may not produce. The
flit headers tell it too: an end that has just started sends NOPs numbered 511 that acknowledge 511.
"""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .events import events
from .format import Op
from .rules import ARRIVAL, NUMBER_BITS, NUMBERS, is_command

_NONE_YET = NUMBERS.highest
_FLITS_TO_HEAR = 2

# A flit that only a restart can explain weighs half of the verdict. A NOP 511 that is merely out of
# order may also follow a loss, so it takes about 900 flits of those with no sign of life between.
_VERDICT = 128
_IMPOSSIBLE, _SUSPECT = _VERDICT // 2, 1


class RestartWatch(wiring.Component):
    """Passes flits from ``arrival`` to ``screened``, and judges the partner by their headers.

    ``heard`` rises after two intact NOPs in a row that claim to have received nothing from us.
    Until then, flits that claim more, and all payload, are made bad.

    ``restarted`` rises once the partner's headers are those of a new start, and do not fit what we
    had from it. They do fit if both directions stood at 511. So it also rises if the first payload
    after such headers is ``reopening``: it begins as that of a new connection does.

    ``accepted`` and ``last`` are the receiver's answer to ``screened``, and ``bad_ack`` the
    sender's, which it gives 2 cycles later. Latency: none; ``delayed`` is ``screened`` a cycle on.
    """

    arrival: Any
    screened: Any
    delayed: Any
    accepted: Signal
    last: Signal
    bad_ack: Signal
    reopening: Signal
    heard: Signal
    restarted: Signal
    events: Any

    def __init__(self) -> None:
        super().__init__(
            {
                "arrival": In(ARRIVAL),
                "screened": Out(ARRIVAL),
                "delayed": Out(ARRIVAL),
                "accepted": In(1),
                "last": In(NUMBER_BITS),
                "bad_ack": In(1),
                "reopening": In(1),
                "heard": Out(1),
                "restarted": Out(1),
                "events": events("bad_stale"),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._screen(m)
        header = self.delayed.header
        numbered_none = Mux(is_command(header), header.low.all(), header.number == _NONE_YET)
        looks_new = ~header.payload & numbered_none & (~is_command(header) | _has_nothing(header))
        accepted = Signal()
        m.d.sync += accepted.eq(self.accepted)

        after_new = Signal()
        first_payload = Signal()
        with m.If(accepted):
            m.d.sync += [after_new.eq(0), first_payload.eq(after_new & header.payload)]
        with m.If(self.delayed.valid & ~self.delayed.bad & looks_new):
            m.d.sync += after_new.eq(1)
        with m.If(self._weigh(m, looks_new, accepted) | first_payload & self.reopening):
            m.d.sync += self.restarted.eq(1)
        return m

    def _screen(self, m: Module) -> None:
        arrival = self.arrival
        stale = arrival.header.payload | is_command(arrival.header) & ~_has_nothing(arrival.header)
        refused = ~self.heard & stale
        m.d.comb += [
            self.screened.eq(arrival),
            self.screened.bad.eq(arrival.bad | refused),
            self.events.bad_stale.eq(arrival.valid & ~arrival.bad & refused),
        ]
        m.d.sync += self.delayed.eq(self.screened)

        in_a_row = Signal(_FLITS_TO_HEAR)
        m.d.comb += self.heard.eq(in_a_row[-1])
        with m.If(arrival.valid & ~self.heard):
            m.d.sync += in_a_row.eq(Mux(arrival.bad | stale, 0, in_a_row << 1 | 1))

    def _weigh(self, m: Module, looks_new: Value, accepted: Value) -> Value:
        """Returns the verdict of the headers alone."""
        header, intact = self.delayed.header, self.delayed.valid & ~self.delayed.bad
        new = Signal()
        old = Signal()
        out_of_order = Signal()
        m.d.sync += [
            new.eq(intact & looks_new),
            old.eq(intact & ~looks_new),
            out_of_order.eq(~is_command(header) & ~accepted),
        ]
        beyond_window = ~self.last[-1]  # 511 is then more than 255 ahead

        impossible = Signal()
        suspect = Signal()
        m.d.sync += [
            impossible.eq(new & (self.bad_ack | out_of_order & beyond_window)),
            suspect.eq(new & out_of_order),
        ]
        evidence = Signal(range(2 * _VERDICT))
        with m.If(old):
            m.d.sync += evidence.eq(0)
        with m.Elif(impossible | suspect):
            m.d.sync += evidence.eq(evidence + Mux(impossible, _IMPOSSIBLE, _SUSPECT))
        return evidence[-1]


def _has_nothing(header: Any) -> Value:
    """Whether a command is that of an end that has received no payload."""
    return header.number == Mux(header.op == Op.ACK, _NONE_YET, 1)
