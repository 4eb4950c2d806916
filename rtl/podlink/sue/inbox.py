"""One channel's receive buffer."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..ethernet.format import VLAN_TAG_BYTES
from ..lib.counters import event_flags
from ..lib.fifo import Fifo
from ..lib.stream import Stream, forward, register
from .commands import commands
from .config import SueEndpointConfig
from .receiver import arrivals
from .unpacker import Unpacker


class Inbox(wiring.Component):
    """Stores each packet on ``i``, and keeps it if it is ``wanted`` at its last beat and ``fits``.

    The commands of those that are kept leave on ``o``. ``held`` counts the beats in the buffer.

    Latency: 6 cycles from a packet's last beat. Throughput: that of the :class:`Unpacker`.
    """

    COUNTERS: ClassVar = {
        "drop_no_room": "Packets that found their channel's buffer full",
        **Unpacker.COUNTERS,
    }

    i: Stream
    wanted: Signal
    fits: Signal
    o: Stream
    held: Signal
    events: Any

    def __init__(self, config: SueEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(arrivals(config)),
                "wanted": In(1),
                "fits": Out(1),
                "o": Out(commands(config.width, config.control_bytes)),
                "held": Out(16),
                "events": Out(event_flags(self.COUNTERS).shape()),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, beat = self.config, self.i.payload
        m.submodules.unpacker = unpacker = Unpacker(config)
        depth = -(-config.buffer_bytes // config.lanes)
        m.submodules.beats = beats = Fifo(unpacker.i.payload.shape(), depth, staged=True, latency=2)
        least_beats = max(1, (config.least_pdu_bytes - VLAN_TAG_BYTES) // config.lanes)
        m.submodules.summaries = summaries = Fifo(
            unpacker.summary.payload.shape(), depth // least_beats, latency=2
        )
        forward(m, register(m, beats.o), unpacker.i)
        forward(m, summaries.o, unpacker.summary)
        forward(m, unpacker.o, self.o)

        is_cut = Signal()
        with m.If(self.i.valid):
            m.d.sync += is_cut.eq((is_cut | ~beats.i.ready) & ~beat.last)
        ends = self.i.valid & beat.last
        m.d.comb += [
            self.fits.eq(~is_cut & beats.i.ready & summaries.i.ready),
            self.held.eq(beats.level),
            beats.i.valid.eq(self.i.valid),
            beats.i.p.data.eq(beat.data),
            beats.i.p.last.eq(beat.last),
            beats.commit.eq(ends & self.wanted & self.fits),
            beats.discard.eq(ends & ~beats.commit),
            summaries.i.valid.eq(beats.commit),
            summaries.i.p.peer.eq(beat.facts.peer),
            summaries.i.p.length.eq(beat.facts.length),
            self.events.drop_no_room.eq(ends & self.wanted & ~self.fits),
            *(self.events[name].eq(unpacker.events[name]) for name in unpacker.COUNTERS),
        ]
        return m
