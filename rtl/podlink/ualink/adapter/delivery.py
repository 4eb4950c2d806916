"""Returns responses to the XPU."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.fifo import Fifo
from ...lib.ram import Ram
from ...lib.stream import Stream, stalled
from ...memory.port import Status, response_layout
from ..upli.queue import FEED_CYCLES
from ..upli.signals import MAX_BEATS
from .config import WIDTH, UpliAdapterConfig, verdict_layout
from .ledger import store_signature

REFUSALS = 8


class Delivery(wiring.Component):
    """Answers each request that is ``closed`` or ``refused``, and gives its slot back on ``free``.

    Every slot has room for 256 bytes, which ``store`` writes, so a response never waits for the
    XPU. Refusals use the cycles that ``closed`` leaves free, and ``room`` says that more may come.

    Latency: 3 cycles from ``closed``. Throughput: 1 beat per cycle.
    """

    closed: Stream
    refused: Stream
    room: Signal
    store: Any
    free: Stream
    o: Stream

    def __init__(self, config: UpliAdapterConfig) -> None:
        self.config = config
        verdicts = stream.Signature(verdict_layout(config), always_ready=True)
        super().__init__(
            {
                "closed": In(verdicts),
                "refused": In(verdicts),
                "room": Out(1),
                "store": In(store_signature(config)),
                "free": Out(stream.Signature(config.slot_bits, always_ready=True)),
                "o": Out(stream.Signature(response_layout(WIDTH))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        slots, layout = self.config.request_slots, verdict_layout(self.config)
        m.submodules.refusals = refusals = Fifo(layout, REFUSALS)
        m.submodules.verdicts = verdicts = Fifo(layout, slots, registered=True)
        m.submodules.beats = beats = Ram(WIDTH, slots * MAX_BEATS)
        m.d.sync += self.room.eq(refusals.level < REFUSALS - FEED_CYCLES - 1)
        m.d.comb += [
            refusals.i.valid.eq(self.refused.valid),
            refusals.i.payload.eq(self.refused.payload),
            refusals.o.ready.eq(~self.closed.valid),
            verdicts.i.valid.eq(self.closed.valid | refusals.o.valid),
            verdicts.i.payload.eq(Mux(self.closed.valid, self.closed.payload, refusals.o.payload)),
            beats.write.en.eq(self.store.en),
            beats.write.addr.eq(self.store.addr),
            beats.write.data.eq(self.store.data),
        ]

        # Two stages that move together: the RAM's output, and a register behind it.
        verdict, advance = verdicts.o.payload, ~stalled(self.o)
        index = Signal(range(MAX_BEATS))
        last = index == verdict.ticket.span
        reading, shows_data = Signal(), Signal(reset_less=True)
        read, offered = (view(response_layout(WIDTH), reset_less=True) for _ in range(2))
        m.d.comb += [
            verdicts.o.ready.eq(advance & last),
            beats.read[0].en.eq(advance),
            beats.read[0].addr.eq(Cat(index, verdict.slot)),
            self.o.payload.eq(offered),
        ]
        m.d.sync += [
            self.free.valid.eq(verdicts.o.valid & verdicts.o.ready),
            self.free.payload.eq(verdict.slot),
        ]
        with m.If(advance):
            m.d.sync += [
                reading.eq(verdicts.o.valid),
                shows_data.eq(verdict.ticket.has_data & (verdict.status == Status.OK)),
                read.eq(0),
                read.last.eq(last),
                read.status.eq(verdict.status),
                *(read[name].eq(verdict.ticket[name]) for name in ("peer", "tag", "has_data")),
                self.o.valid.eq(reading),
                offered.eq(read),
                offered.data.eq(Mux(shows_data, beats.read[0].data, 0)),
            ]
            with m.If(verdicts.o.valid):
                m.d.sync += index.eq(Mux(last, 0, index + 1))
        return m
