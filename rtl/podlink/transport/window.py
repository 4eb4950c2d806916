"""Limits the packets in flight."""

from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits
from ..lib.fifo import Fifo
from ..lib.stream import Stream, fire, forward, stalled
from ..lib.table import Table
from .scheduler import SchedulerConfig

GUARANTEED = 4


class Window(wiring.Component):
    """Counts packets from ``sent`` until ``done``, up to ``size`` for all peers together.

    A peer may have ``GUARANTEED`` in flight whatever the others have, so none can block another.

    ``full``, ``sent`` and ``park`` are about the queue in ``offer``, once its peer has been there
    for a cycle. ``park`` sets the queue aside; the next ``done`` for it brings the offer back on
    ``reopened``, which like a pick may fall before it is taken.

    Throughput: a ``done`` every 2 cycles. Reset: nothing is in flight after ``peers`` cycles.
    """

    full: Signal
    sent: Signal
    park: Signal
    offer: Any
    done: Stream
    reopened: Stream

    def __init__(self, config: SchedulerConfig, size: int) -> None:
        self.config, self.size = config, size
        super().__init__(
            {
                "full": Out(1),
                "sent": In(1),
                "park": In(1),
                "offer": In(config.offer),
                "done": In(stream.Signature(index_bits(config.peers))),
                "reopened": Out(stream.Signature(config.offer)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        row = {"in_flight": range(self.size + 1), "parked": 1, "offer": self.config.offer}
        m.submodules.table = table = Table(data.StructLayout(row), self.config.peers, readers=2)
        m.submodules.dones = dones = Fifo(len(self.done.payload), 4)
        forward(m, self.done, dones.i)
        sending, finishing, new = table.read[0].data, table.read[1].data, table.write.data

        guaranteed = min(GUARANTEED, self.size)
        total = Signal(range(self.size + guaranteed * self.config.peers + 1))
        m.d.sync += total.eq(total + self.sent - fire(dones.o))

        looked_up = Signal()
        m.d.sync += looked_up.eq(stalled(dones.o))
        m.d.comb += [
            table.read[0].addr.eq(self.offer.peer),
            table.read[1].addr.eq(dones.o.payload),
            self.full.eq((total >= self.size) & (sending.in_flight >= guaranteed)),
            self.reopened.payload.eq(finishing.offer),
            new.offer.eq(self.offer),
        ]
        with m.If(self.sent | self.park):
            m.d.comb += [
                table.write.en.eq(1),
                table.write.addr.eq(self.offer.peer),
                new.in_flight.eq(sending.in_flight + self.sent),
                new.parked.eq(self.park),
            ]
        with m.Elif(looked_up):
            m.d.comb += [
                self.reopened.valid.eq(finishing.parked),
                dones.o.ready.eq(self.reopened.ready | ~finishing.parked),
                table.write.en.eq(dones.o.ready),
                table.write.addr.eq(dones.o.payload),
                new.in_flight.eq(finishing.in_flight - 1),
            ]
        return m
