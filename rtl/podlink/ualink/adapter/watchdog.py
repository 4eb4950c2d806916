"""Times every open request."""

from itertools import pairwise
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import index_bits, view
from ...lib.ram import Ram
from ...lib.stream import Stream
from ...lib.table import lookup_signature
from .config import DEFAULT_TIMEOUT, UpliAdapterConfig, verdict_layout
from .ledger import expiry_signature

TIME_BITS = 34
"""Enough that the sign of a difference holds for any 32-bit time-out, and the sweep after it."""


class Watchdog(wiring.Component):
    """Notes when each request is ``opened``, and visits one slot in every cycle.

    It names a slot on ``expired`` if that has been open for ``timeout`` cycles, or if its peer is
    ``isolated`` or ``all_isolated`` is high. That takes 3 cycles from the look at ``open_slots``:
    too few for the slot to close and open again.

    A request that cannot get in has no slot to time. So ``stuck`` rises once ``blocked`` has been
    high for a whole time-out, and falls with it.
    """

    opened: Stream
    open_slots: Signal
    timeout: Signal
    isolated: Any
    all_isolated: Signal
    expired: Stream
    blocked: Signal
    stuck: Signal

    def __init__(self, config: UpliAdapterConfig) -> None:
        self.config = config
        super().__init__(
            {
                "opened": In(stream.Signature(verdict_layout(config), always_ready=True)),
                "open_slots": In(config.request_slots),
                "timeout": In(32),
                "isolated": Out(lookup_signature(1, config.peers)),
                "all_isolated": In(1),
                "expired": Out(expiry_signature(config)),
                "blocked": In(1),
                "stuck": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        now = Signal(TIME_BITS)
        limit = Signal(32, init=DEFAULT_TIMEOUT)
        cutoff = Signal(TIME_BITS, init=-DEFAULT_TIMEOUT % (1 << TIME_BITS))
        m.d.sync += [
            now.eq(now + 1),
            limit.eq(Mux(self.timeout == 0, DEFAULT_TIMEOUT, self.timeout)),
            cutoff.eq(now - limit),
        ]

        def is_overdue(since: Value) -> Value:
            return ~(cutoff - since)[TIME_BITS - 1]

        stamp_layout = data.StructLayout({"time": TIME_BITS, "peer": index_bits(config.peers)})
        m.submodules.stamps = stamps = Ram(stamp_layout, config.request_slots)
        visited = Signal(config.slot_bits)
        stamp = view(stamp_layout, reset_less=True)
        is_open, was_open, overdue = Signal(), Signal(), Signal(reset_less=True)
        slots = [visited, *(Signal.like(visited, name=f"visited{n}") for n in range(1, 4))]
        m.d.comb += [
            stamps.write.en.eq(self.opened.valid),
            stamps.write.addr.eq(self.opened.p.slot),
            stamps.write.data.time.eq(now),
            stamps.write.data.peer.eq(self.opened.p.ticket.peer),
            stamps.read[0].addr.eq(visited),
            self.isolated.addr.eq(stamp.peer),
        ]
        isolated = self.isolated.data | self.all_isolated
        m.d.sync += [
            visited.eq(visited + 1),
            *(later.eq(earlier) for earlier, later in pairwise(slots)),
            stamp.eq(stamps.read[0].data),
            is_open.eq(self.open_slots.bit_select(slots[1], 1)),
            was_open.eq(is_open),
            overdue.eq(is_overdue(stamp.time)),
            self.expired.valid.eq(was_open & (overdue | isolated)),
            self.expired.p.slot.eq(slots[3]),
            self.expired.p.timed_out.eq(~isolated),
        ]

        last_free = Signal(TIME_BITS)
        with m.If(~self.blocked):
            m.d.sync += [last_free.eq(now), self.stuck.eq(0)]
        with m.Elif(is_overdue(last_free)):
            m.d.sync += self.stuck.eq(1)
        return m
