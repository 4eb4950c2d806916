"""The rules of a burst, as its receiver checks them."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import index_bits
from ..commands import WRITE_FULL
from .signals import PORTS


def lacks_enables(m: Module, request: Any, beat: Any) -> Value:
    """Whether an OrigData ``beat`` disables a byte of a WriteFull, which a TL would then write."""
    starts, starts_full = request.vld & request.cmd[5], request.cmd == WRITE_FULL
    full_ports = Signal(max(PORTS))
    with m.If(starts):
        m.d.sync += full_ports.bit_select(request.port_id, 1).eq(starts_full)
    is_full = Mux(starts, starts_full, full_ports.bit_select(beat.port_id, 1))
    intact = beat.byte_en.xor() == beat.byte_en_parity  # or else it is only poisoned
    return beat.vld & is_full & intact & ~beat.byte_en.all()


class BurstWatch(wiring.Component):
    """Follows the bursts of one port on one data channel, in a station of ``ports``.

    ``starts`` announces a burst of ``span`` + 1 beats, whose first is in the same cycle. The others
    must each have ``arrived`` in the port's next slots, with the ``identity`` that ``announced``
    had, a rising ``offset``, and ``last`` on the final one. ``broken`` says that this cycle breaks
    a rule, and ``goes_on`` that a burst is open at its end. ``active`` is that of the last cycle.

    ``discard`` is ``dropping``, drawn out to the end of any burst that it touches.

    Latency: none. Reset: no burst is open.
    """

    starts: Signal
    span: Signal
    announced: Signal
    arrived: Signal
    identity: Signal
    offset: Signal
    last: Signal
    dropping: Signal
    active: Signal
    goes_on: Signal
    broken: Signal
    discard: Signal

    def __init__(self, ports: int, identity_bits: int) -> None:
        self.ports = ports
        inputs = {"starts": 1, "span": 2, "announced": identity_bits, "arrived": 1}
        inputs |= {"identity": identity_bits, "offset": 2, "last": 1, "dropping": 1}
        outputs = ("active", "goes_on", "broken", "discard")
        super().__init__(
            {name: In(bits) for name, bits in inputs.items()} | dict.fromkeys(outputs, Out(1))
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        offset = Signal(2)
        span = Signal(2, reset_less=True)
        identity = Signal.like(self.identity, reset_less=True)
        due = self.active
        if self.ports > 1:
            slot = Signal(index_bits(self.ports), reset_less=True)
            m.d.sync += slot.eq(Mux(self.active, slot + 1, 1))
            due &= slot == 0

        expected = Mux(self.active, due, self.starts)
        ends = Mux(self.active, offset == span, self.span == 0)
        same = Mux(self.active, self.identity == identity, self.identity == self.announced)
        fits = same & (self.offset == offset) & (self.last == ends)
        m.d.comb += [
            self.goes_on.eq(Mux(expected, ~ends, self.active)),
            self.broken.eq(
                self.starts & self.active | (self.arrived != expected) | self.arrived & ~fits
            ),
        ]
        m.d.sync += self.active.eq(self.goes_on)
        with m.If(expected):
            m.d.sync += offset.eq(Mux(ends, 0, offset + 1))
        with m.If(~self.active):
            m.d.sync += [span.eq(self.span), identity.eq(self.announced)]

        touched = Signal()
        m.d.comb += self.discard.eq(self.dropping | touched)
        m.d.sync += touched.eq(self.discard & self.goes_on)
        return m
