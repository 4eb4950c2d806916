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

    ``heard`` rises after two intact flits in a row that claim to have received nothing from us.
    Until then, flits that claim more, and all payload, are made bad. ``restarted`` rises once the
    partner's flits are those of a new start, and do not fit what we had from it.

    ``accepted`` and ``last`` are the receiver's answer to ``screened``, and ``bad_ack`` the
    sender's, which it gives 2 cycles later. Latency: none; ``delayed`` is ``screened`` a cycle on.
    """

    arrival: Any
    screened: Any
    delayed: Any
    accepted: Signal
    last: Signal
    bad_ack: Signal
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
                "heard": Out(1),
                "restarted": Out(1),
                "events": events("bad_stale"),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._screen(m)
        self._weigh(m)
        return m

    def _screen(self, m: Module) -> None:
        arrival = self.arrival
        stale = is_command(arrival.header) & ~_has_nothing(arrival.header)
        refused = ~self.heard & (stale | arrival.header.payload)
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

    def _weigh(self, m: Module) -> None:
        header, intact = self.delayed.header, self.delayed.valid & ~self.delayed.bad
        numbered_none = Mux(is_command(header), header.low.all(), header.number == _NONE_YET)
        looks_new = ~header.payload & numbered_none & (~is_command(header) | _has_nothing(header))

        accepted, new, old, out_of_order = (Signal() for _ in range(4))
        m.d.sync += [
            accepted.eq(self.accepted),
            new.eq(intact & looks_new),
            old.eq(intact & ~looks_new),
            out_of_order.eq(~is_command(header) & ~accepted),
        ]
        beyond_window = ~self.last[-1]  # 511 is then more than 255 ahead

        impossible, suspect = Signal(), Signal()
        m.d.sync += [
            impossible.eq(new & (self.bad_ack | out_of_order & beyond_window)),
            suspect.eq(new & out_of_order),
        ]
        evidence = Signal(range(2 * _VERDICT))
        m.d.comb += self.restarted.eq(evidence[-1])
        with m.If(old):
            m.d.sync += evidence.eq(0)
        with m.Elif(impossible | suspect):
            m.d.sync += evidence.eq(evidence + Mux(impossible, _IMPOSSIBLE, _SUSPECT))


def _has_nothing(header: Any) -> Value:
    """Whether a command is that of an end that has received no payload."""
    return header.number == Mux(header.op == Op.ACK, _NONE_YET, 1)
