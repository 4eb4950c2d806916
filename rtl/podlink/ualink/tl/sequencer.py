"""Lays control halves, data and byte enables into flits."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.stream import Stream
from ..dl.ports import TL_FLIT
from .format import HALF_BITS, POISON, RELEASED
from .outbox import HALF, HALF_WITH_ENABLES, bank
from .packer import Manifest


class Source(data.Struct):
    """What a half of a flit holds: one of these, or else zeros."""

    control: unsigned(1)
    low: unsigned(1)  # the first half of a beat
    high: unsigned(1)
    enables: unsigned(1)
    released: unsigned(1)  # the message that ends the initial release
    poison: unsigned(1)


class Plan(data.Struct):
    valid: unsigned(1)
    lower: Source
    upper: Source
    low_of_request: unsigned(1)
    high_of_request: unsigned(1)


class Sequencer(wiring.Component):
    """Sends a control half and all that it calls for, then takes the next with ``seal``.

    It sends nothing while the half is not ``filled`` and nothing is owed. With ``announce``, which
    must precede all traffic, the next flit ends the initial release. ``flit`` marks each flit.

    Latency: 2 cycles from ``seal``. ``o.ready`` stalls all three stages, so it should be a
    register's output. ``o`` is not.
    """

    half: Signal
    manifest: Any
    filled: Signal
    announce: Signal
    seal: Signal
    flit: Signal
    request_low: Any
    request_high: Any
    response_low: Any
    response_high: Any
    o: Stream

    def __init__(self) -> None:
        super().__init__(
            {
                "half": In(HALF_BITS),
                "manifest": In(Manifest),
                **dict.fromkeys(("filled", "announce"), In(1)),
                **dict.fromkeys(("seal", "flit"), Out(1)),
                **dict.fromkeys(("request_low", "response_low", "response_high"), Out(bank(HALF))),
                "request_high": Out(bank(HALF_WITH_ENABLES)),
                "o": Out(stream.Signature(TL_FLIT)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        plan = self._plan(m)
        low, high = plan.lower.low | plan.upper.low, plan.lower.high | plan.upper.high
        for port, take in (
            (self.request_low, low & plan.low_of_request),
            (self.response_low, low & ~plan.low_of_request),
            (self.request_high, high & plan.high_of_request),
            (self.response_high, high & ~plan.high_of_request),
        ):
            m.d.comb += [port.advance.eq(self.o.ready), port.take.eq(take)]
        self._fill(m, plan)
        return m

    def _plan(self, m: Module) -> Any:
        """Begins at most one beat in a flit. A beat's second half and its enables may be owed."""
        waiting = view(Manifest)  # the beats that are not begun
        owes_high, owes_enables, owed_of_request = Signal(), Signal(), Signal()
        control = Signal(init=1)  # at most one half is owed, so the lower half is a control half

        listed, plan = view(Manifest), view(Plan)
        m.d.comb += listed.eq(Mux(control, self.manifest, waiting))
        requests, responses = listed.request_beats, listed.response_beats
        of_request, any_beat = requests != 0, (requests != 0) | (responses != 0)
        two_beats = requests[1:].any() | responses[1:].any() | requests[0] & responses[0]
        owes = owes_high | owes_enables
        begins = Mux(control, ~owes & any_beat, ~(owes_high & owes_enables))
        aligned = ~control & ~owes
        m.d.comb += [
            plan.valid.eq(~control | owes | self.filled | self.announce),
            plan.lower.control.eq(control),
            plan.lower.low.eq(aligned),
            plan.lower.high.eq(~control & owes_high),
            plan.lower.enables.eq(~control & owes_enables & ~owes_high),
            plan.upper.low.eq(begins & ~aligned),
            plan.upper.high.eq(aligned | control & owes_high),
            plan.upper.enables.eq(owes_enables & (control | owes_high)),
            plan.upper.released.eq(self.announce),
            plan.low_of_request.eq(of_request),
            plan.high_of_request.eq(Mux(owes_high, owed_of_request, of_request)),
            self.seal.eq(self.o.ready & control),
            self.flit.eq(self.o.ready & plan.valid),
        ]

        enables_next = begins & listed.enables[0]
        more = Mux(begins, two_beats, any_beat)
        with m.If(self.o.ready):
            m.d.sync += [
                waiting.eq(listed),
                owes_high.eq(plan.upper.low),
                owes_enables.eq(enables_next),
                owed_of_request.eq(of_request),
                control.eq(~more & ~(plan.upper.low & enables_next)),
            ]
            with m.If(begins & of_request):
                m.d.sync += [
                    waiting.request_beats.eq(requests - 1),
                    waiting.enables.eq(listed.enables[1:]),
                ]
            with m.Elif(begins):
                m.d.sync += waiting.response_beats.eq(responses - 1)
        return plan

    def _fill(self, m: Module, plan: Any) -> None:
        """One stage reads the RAMs, one picks the queue, and the last places the halves."""
        reading, picked = view(Plan), view(Plan)
        sealed, control, low, high, enables = (
            Signal(HALF_BITS, name=name, reset_less=True)
            for name in ("sealed", "control", "low", "high", "enables")
        )
        request = self.request_high.half
        first = HALF(Mux(reading.low_of_request, self.request_low.half, self.response_low.half))
        second = HALF(
            Mux(reading.high_of_request, request.as_value()[: HALF.size], self.response_high.half)
        )
        with m.If(self.o.ready):
            m.d.sync += [reading.eq(plan), sealed.eq(self.half)]
            m.d.sync += [picked.eq(reading), control.eq(sealed)]
            m.d.sync += [low.eq(first.data), high.eq(second.data)]
            for wanted, chosen in ((reading.lower, picked.lower), (reading.upper, picked.upper)):
                with m.If(wanted.low & first.poison | wanted.high & second.poison):
                    m.d.sync += [chosen.low.eq(0), chosen.high.eq(0), chosen.poison.eq(1)]

            # Enables are gathered beat by beat. They leave before those of the next request come.
            with m.If(reading.high_of_request & (reading.lower.high | reading.upper.high)):
                for quarter in range(4):
                    with m.If(request.quarter == quarter):
                        m.d.sync += enables.word_select(quarter, 64).eq(request.strobe)
                    with m.Elif(request.first):
                        m.d.sync += enables.word_select(quarter, 64).eq(0)

        def half(source: Any) -> Value:
            bits = Mux(source.poison, POISON, 0) | Mux(source.released, RELEASED, 0)
            for name, value in (("low", low), ("high", high), ("enables", enables)):
                bits |= Mux(source[name], value, 0)
            return bits

        lower, upper = picked.lower, picked.upper
        m.d.comb += [
            self.o.valid.eq(picked.valid),
            self.o.p.data.eq(Cat(half(lower) | Mux(lower.control, control, 0), half(upper))),
            self.o.p.tuser.eq(Cat(lower.poison, upper.poison | upper.released)),
        ]
