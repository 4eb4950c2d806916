"""Cuts transfers into packets, and numbers them."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, named, view
from ..lib.stream import Stream, fire
from ..lib.table import lookup_signature
from ..memory.port import Status
from .config import RdmaEngineConfig
from .connections import row_lookup
from .records import Entry, Work
from .wire import PSN_BITS

_ACK_BITS = 2
"""Every fourth packet asks for a SACK, so a window or a ledger that is full always holds one."""


class Cutter(wiring.Component):
    """Cuts each transfer wherever its remote address is a multiple of the MTU.

    A transfer's last packet asks for a SACK, unless another for the same peer is on offer.

    Latency: 2 cycles. Throughput: 1 packet per cycle, and 1 transfer in 3 cycles.
    """

    i: Stream
    o: Stream
    enable: Signal
    row: Any
    next_psn: Any
    advance: Signal
    idle: Signal

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(Work)),
                "o": Out(stream.Signature(Entry)),
                "enable": In(1),
                "row": Out(row_lookup(config)),
                "next_psn": Out(lookup_signature(PSN_BITS, config.peers)),
                "advance": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, entry, packet = self.config, self.o.p, self.o.p.packet
        work = view(Work, reset_less=True)
        psn, row = self.next_psn.data, self.row.data
        room = named(m, config.mtu - work.remote_address[: exact_log2(config.mtu)], "room")
        fits = named(m, work.length <= room, "fits")
        is_followed = self.i.valid & (self.i.p.peer == work.peer)
        m.d.comb += [
            self.row.addr.eq(work.peer),
            self.next_psn.addr.eq(work.peer),
            entry.tag.eq(work.tag),
            entry.refused.eq(~at_most(work.peer, config.peers - 1) | (row.status != Status.OK)),
            entry.ends.eq(fits | entry.refused),
            *(packet[name].eq(work[name]) for name in _COPIED),
            packet.psn.eq(psn),
            packet.length.eq(Mux(fits, work.length, room)),
            packet.has_immediate.eq(work.has_immediate & fits),
            packet.ack_request.eq(psn[:_ACK_BITS].all() | fits & ~is_followed),
            self.advance.eq(fire(self.o) & ~entry.refused),
        ]
        with m.FSM():
            with m.State("IDLE"):
                m.d.comb += [self.i.ready.eq(self.enable), self.idle.eq(1)]
                m.d.sync += work.eq(self.i.p)
                with m.If(fire(self.i)):
                    m.next = "LOOK"
            with m.State("LOOK"):
                m.next = "CUT"
            with m.State("CUT"):
                is_open = at_most((psn - row.oldest)[:PSN_BITS], config.window - 1)
                m.d.comb += self.o.valid.eq(entry.refused | is_open)
                with m.If(fire(self.o)):
                    m.d.sync += [
                        work.local_address.eq(work.local_address + room),
                        work.remote_address.eq(work.remote_address + room),
                        work.length.eq(work.length - room),
                    ]
                    with m.If(entry.ends):
                        m.next = "IDLE"
        return m


_COPIED = ("peer", "local_address", "remote_address", "key", "immediate")
