"""The Ethernet link, joined up from its parts."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits
from ..lib.counters import count, counter_layout, gather
from ..lib.stage import stage
from ..lib.stream import Stream, fire, forward, packets
from .classes import CLASS_MAP
from .config import OVERFLOW_BEATS, EthernetLinkConfig
from .control_filter import ControlFilter
from .credit_receiver import CreditReceiver, held_layout
from .credit_sender import CreditSender
from .deframer import Deframer
from .format import FCS_BYTES
from .framer import Framer
from .gap_guard import GapGuard
from .length_guard import LengthGuard
from .overflow import OverflowBuffer


class EthernetLink(wiring.Component):
    """One end of a cable: padding, the FCS, and lossless flow control for each class.

    ``i`` and ``o`` carry frames without an FCS, ``phy_o`` and ``phy_i`` frames with one, and
    ``ctl_o`` and ``ctl_i`` control ordered sets. ``stop`` tells the client not to start a frame of
    a class; ``held`` tells the link how many beats of each class the client has buffered.
    ``phy_down`` ends the frame that is arriving, as a gap of ``gap_cycles`` does.

    Latency, at the defaults: 3 cycles from ``i`` to ``phy_o`` for one beat, and 2 from ``phy_i`` to
    ``o`` for a last beat. Throughput: 1 beat per cycle each way.
    Reset: frames under way are lost, and ``up`` is low until the far end is heard.
    Drops: what arrives while ``o`` stalls for long. Other damaged frames are marked ``bad``.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        **Framer.COUNTERS,
        "bad_tx_oversize": "frames from the client that were too long, and were cut and poisoned",
        **Deframer.COUNTERS,
        **GapGuard.COUNTERS,
        **ControlFilter.COUNTERS,
        **OverflowBuffer.COUNTERS,
        **CreditSender.COUNTERS,
        **CreditReceiver.COUNTERS,
    }

    i: Stream
    stop: Signal
    o: Stream
    held: Any
    phy_o: Stream
    phy_i: Stream
    phy_down: Signal
    ctl_o: Stream
    ctl_i: Stream
    class_map: Any
    up: Signal
    counters: Any

    def __init__(self, config: EthernetLinkConfig) -> None:
        self.config = config
        self._offered = packets(config.width, cls=index_bits(config.classes))
        super().__init__(
            {
                "i": In(self._offered),
                "stop": Out(config.classes),
                "o": Out(packets(config.width)),
                "held": In(held_layout(config.classes)),
                "phy_o": Out(packets(config.width)),
                "phy_i": In(packets(config.width, always_ready=True)),
                "phy_down": In(1),
                "ctl_o": Out(stream.Signature(64)),
                "ctl_i": In(stream.Signature(64, always_ready=True)),
                "class_map": In(CLASS_MAP),
                "up": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.framer = framer = Framer(config)
        m.submodules.gap_guard = gap_guard = GapGuard(config.width, config.gap_cycles)
        m.submodules.deframer = deframer = Deframer(config)
        forward(m, framer.o, self.phy_o)
        forward(m, self.phy_i, gap_guard.i)
        forward(m, gap_guard.o, deframer.i)
        m.d.comb += gap_guard.down.eq(self.phy_down)
        gather(m, self.counters, framer, gap_guard, deframer)

        # Only these streams join framing to what is above it, so link-level retry belongs here.
        forward(m, self._transmit(m, framer.stop), framer.i)
        self._receive(m, deframer.o, deframer.intact)
        return m

    def _transmit(self, m: Module, backed_up: Signal) -> Stream:
        """The frames that may be sent. Every class is stopped while the framer is ``backed_up``."""
        config = self.config
        stop_all = backed_up.replicate(config.classes)
        m.submodules.guard = guard = LengthGuard(self._offered, config.max_frame_bytes - FCS_BYTES)
        forward(m, self.i, guard.i)
        count(m, self.counters.bad_tx_oversize, fire(guard.o) & guard.cut)
        if not config.has_credits:
            m.d.comb += [self.stop.eq(stop_all), self.up.eq(1)]
            return guard.o  # the framer ignores ``cls``, which is its topmost field

        m.submodules.credit_sender = sender = CreditSender(config)
        forward(m, guard.o, sender.i)
        forward(m, self.ctl_i, sender.ctl)
        m.d.comb += [self.stop.eq(sender.stop | stop_all), self.up.eq(sender.up)]
        gather(m, self.counters, sender)
        return sender.o

    def _receive(self, m: Module, frames: Stream, intact: Signal) -> None:
        config = self.config
        m.submodules.control_filter = control_filter = ControlFilter(config.width)
        m.submodules.overflow = overflow = OverflowBuffer(config.width, OVERFLOW_BEATS)
        forward(m, frames, control_filter.i)
        passed = stage(m, "passed", config.registered, control_filter.o.valid, p=control_filter.o.p)
        m.d.comb += [overflow.i.valid.eq(passed.valid), overflow.i.payload.eq(passed.p)]
        forward(m, overflow.o, self.o)
        gather(m, self.counters, control_filter, overflow)
        if not config.has_credits:
            return

        m.submodules.credit_receiver = receiver = CreditReceiver(config)
        forward(m, frames, receiver.i)
        forward(m, receiver.ctl, self.ctl_o)
        m.d.comb += [
            receiver.intact.eq(intact),
            receiver.held.eq(self.held),
            receiver.class_map.eq(self.class_map),
            # A busy link keeps time by the beats that the PHY takes, whatever the line rate is.
            receiver.tick.eq(Mux(self.phy_o.valid, self.phy_o.ready, 1)),
        ]
        gather(m, self.counters, receiver)
