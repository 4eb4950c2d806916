"""Limits the packets in flight."""

from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, index_bits
from ..lib.fifo import Fifo
from ..lib.levels import step
from ..lib.stream import Stream, fire, forward, stalled
from ..lib.table import Table
from .scheduler import SchedulerConfig

GUARANTEED = 4


class Window(wiring.Component):
    """Counts packets from ``sent`` until ``done``, up to ``size`` for all peers together.

    A peer may have ``GUARANTEED`` in flight whatever the others have, so none can block another.

    ``full``, ``sent`` and ``park`` are about the queue in ``offer``, once its peer has been there
    for a cycle. It stays for a cycle after ``sent``, and ``full`` follows in 3. ``park`` sets the
    queue aside; the next ``done`` for it brings the offer back on ``reopened``, which like a pick
    may fall before it is taken. ``sent`` and ``park`` come only with ``deciding``, which holds
    ``done`` back.

    Throughput: a ``done`` every 2 cycles. Reset: nothing is in flight after ``peers`` cycles.
    """

    full: Signal
    deciding: Signal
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
                "deciding": In(1),
                "sent": In(1),
                "park": In(1),
                "offer": In(config.offer),
                "done": In(stream.Signature(index_bits(config.peers))),
                "reopened": Out(stream.Signature(config.offer)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        row: dict[str, Any] = {"in_flight": range(self.size + 1), "had_share": 1, "parked": 1}
        row["offer"] = self.config.offer
        m.submodules.table = table = Table(data.StructLayout(row), self.config.peers, readers=2)
        m.submodules.dones = dones = Fifo(len(self.done.payload), 4, lut=True)
        forward(m, self.done, dones.i)
        sending, finishing, new = table.read[0].data, table.read[1].data, table.write.data

        guaranteed = min(GUARANTEED, self.size)
        total = Signal(range(self.size + guaranteed * self.config.peers + 1))
        sent, finished, exhausted = Signal(), Signal(), Signal()
        step(m, total, up=sent, down=finished)
        m.d.sync += [
            sent.eq(self.sent),
            finished.eq(fire(dones.o)),
            exhausted.eq(~at_most(total, self.size - 1)),
        ]

        looked_up = Signal()
        m.d.sync += looked_up.eq(stalled(dones.o))
        m.d.comb += [
            table.read[0].addr.eq(self.offer.peer),
            table.read[1].addr.eq(dones.o.payload),
            self.full.eq(exhausted & sending.had_share),
            self.reopened.payload.eq(finishing.offer),
            new.offer.eq(self.offer),
        ]
        with m.If(sent | self.deciding):
            m.d.comb += [
                table.write.en.eq(sent | self.park),
                table.write.addr.eq(self.offer.peer),
                new.in_flight.eq(sending.in_flight + sent),
                new.had_share.eq(sending.had_share | (sending.in_flight == guaranteed - 1)),
                new.parked.eq(self.park),
            ]
        with m.Elif(looked_up):
            m.d.comb += [
                self.reopened.valid.eq(finishing.parked),
                dones.o.ready.eq(self.reopened.ready | ~finishing.parked),
                table.write.en.eq(dones.o.ready),
                table.write.addr.eq(dones.o.payload),
                new.in_flight.eq(finishing.in_flight - 1),
                new.had_share.eq(~at_most(finishing.in_flight, guaranteed)),
            ]
        return m
