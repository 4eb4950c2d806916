"""The soft reset: it waits for a core's transactions to end, and then pulses the core's reset."""

from typing import Any

from amaranth.hdl import Cat, ClockSignal, DomainRenamer, Module, Mux, ResetSignal, Signal, Value

from ...lib.domains import domain_from_pins
from ...lib.levels import step
from ...lib.stream import Stream, fire, forward
from ...memory.port import TAG_BITS
from .model import Page

_RESET_CYCLES = 4
_LEAVING_CYCLES = 1023
"""For the last answers to reach the wire. A link that is stopped must not hold the reset up."""


def restartable(m: Module, core: Any, body: Any, page: Page, outer: Any = None) -> None:
    """Adds ``body``, which is the logic of ``core``, under the ``soft_reset`` of ``page``.

    If ``outer`` is given, its transaction port is joined to the core's, and held during a reset.
    """
    register, hold, resetting = page["soft_reset"], Signal(), Signal()
    domain_from_pins(m, "restartable", ClockSignal(), ResetSignal() | resetting)
    m.submodules.core = DomainRenamer("restartable")(body)

    quiet = []
    if outer is not None:
        forward(m, core.rsp_o, outer.rsp_o)
        forward(m, outer.rsp_i, core.rsp_i)
        quiet.append(_held(m, outer.req_i, core.req_i, core.rsp_o, hold))
        quiet.append(_held(m, core.req_o, outer.req_o, core.rsp_i, hold))
        leaving = Signal(range(_LEAVING_CYCLES + 1))
        m.d.sync += leaving.eq(Mux(core.rsp_i.valid, _LEAVING_CYCLES, leaving - leaving.any()))
        quiet.append(leaving == 0)

    # A core's id must be still from the end of its reset on.
    xpu = getattr(core, "xpu", Cat())
    started_as, cycles = Signal(max(1, len(xpu))), Signal(range(_RESET_CYCLES))
    m.d.comb += register.also.eq(xpu != started_as)
    with m.If(resetting):
        m.d.sync += [started_as.eq(xpu), cycles.eq(cycles + 1)]
        with m.If(cycles.all()):
            m.d.comb += register.when.eq(1)
            m.d.sync += [resetting.eq(0), hold.eq(0)]
    with m.Elif(hold):
        m.d.sync += resetting.eq(Cat(quiet).all())
    with m.Else():
        m.d.sync += hold.eq(register.pin)


def _held(m: Module, source: Stream, sink: Stream, responses: Stream, hold: Value) -> Value:
    """Passes requests, but begins none while ``hold`` is high. Returns whether none is open."""
    begun, open_requests = Signal(), Signal(range((1 << TAG_BITS + 4) + 1))
    passes, ends = begun | ~hold, fire(sink) & sink.p.last
    m.d.comb += [
        sink.valid.eq(source.valid & passes),
        sink.p.eq(source.p),
        source.ready.eq(sink.ready & passes),
    ]
    m.d.sync += begun.eq((begun | sink.valid) & ~ends)
    step(m, open_requests, up=ends, down=fire(responses) & responses.p.last)
    return ~begun & (open_requests == 0)
