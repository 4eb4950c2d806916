"""The Ethernet link, joined up from its parts."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits
from ..lib.counters import count, counter_layout, gather
from ..lib.stage import stage
from ..lib.stream import Stream, fire, forward, packets
from .classes import CLASS_MAP
from .config import OVERFLOW_BEATS, STOP_SLACK, EthernetLinkConfig
from .control_filter import ControlFilter
from .credit_receiver import CreditReceiver, held_layout
from .credit_sender import CreditSender
from .deframer import Deframer
from .discard import discard
from .format import FCS_BYTES
from .framer import Framer
from .gap_guard import GapGuard
from .length_guard import LengthGuard
from .overflow import OverflowBuffer
from .pfc import Pfc, PfcInput
from .retry import RETRY_LIMITS, RetryLayer
from .retry.format import PLAIN_PREAMBLE, read_preamble


class EthernetLink(wiring.Component):
    """One end of a cable: padding, the FCS, retry, and lossless flow control for each class.

    ``i`` and ``o`` carry frames without an FCS, ``phy_o`` and ``phy_i`` frames with one, and
    ``ctl_o`` and ``ctl_i`` control ordered sets. ``stop`` tells the client not to start a frame of
    a class; ``held`` tells the link how many beats of each class the client has buffered.
    ``phy_down`` ends the frame that is arriving, as a gap of ``gap_cycles`` does.
    With ``retry``, a frame on the PHY's side has a ``preamble``, and there is an input
    ``retry_limits``. With PFC there is an input ``pfc``. Both add to an instance's ``COUNTERS``.

    Latency, at the defaults: 3 cycles from ``i`` to ``phy_o`` for one beat, and 2 from ``phy_i`` to
    ``o`` for a last beat. Throughput: 1 beat per cycle each way.
    Reset: frames under way are lost, and ``up`` is low until the far end is heard.
    Drops: without retry, what arrives while ``o`` stalls for long; with it, what is offered to a
    dead link. Damaged frames are marked ``bad``.
    No output depends combinationally on an input.
    """

    COUNTERS: Mapping[str, str] = {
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
    retry_limits: Any
    pfc: Any
    up: Signal
    counters: Any

    def __init__(self, config: EthernetLinkConfig) -> None:
        self.config = config
        self._offered = packets(config.width, cls=index_bits(config.classes))
        sent = packets(config.width, **config.phy_sideband)
        self._retry = RetryLayer(config.retry_config) if config.retry else None
        self._pfc = Pfc(config, sent) if config.flow_control == "pfc" else None
        settings = {}
        if self._retry:
            settings["retry_limits"] = In(RETRY_LIMITS)
            dead = {"drop_dead_link": "frames from the client discarded because the link was dead"}
            self.COUNTERS = {**self.COUNTERS, **dead, **RetryLayer.COUNTERS}
        if self._pfc:
            settings["pfc"] = In(PfcInput)
            self.COUNTERS = {**self.COUNTERS, **Pfc.COUNTERS}
        super().__init__(
            {
                "i": In(self._offered),
                "stop": Out(config.classes),
                "o": Out(packets(config.width)),
                "held": In(held_layout(config.classes)),
                "phy_o": Out(sent),
                "phy_i": In(packets(config.width, always_ready=True, **config.phy_sideband)),
                "phy_down": In(1),
                "ctl_o": Out(stream.Signature(64)),
                "ctl_i": In(stream.Signature(64, always_ready=True)),
                "class_map": In(CLASS_MAP),
                **settings,
                "up": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.framer = framer = Framer(config)
        gap_guard = GapGuard(config.width, config.gap_cycles, **config.phy_sideband)
        m.submodules.gap_guard = gap_guard
        m.submodules.deframer = deframer = Deframer(config)
        forward(m, self.phy_i, gap_guard.i)
        forward(m, gap_guard.o, deframer.i)
        m.d.comb += gap_guard.down.eq(self.phy_down)
        gather(m, self.counters, framer, gap_guard, deframer)

        stop = framer.stop.replicate(config.classes)
        leaving = self._add_retry(m, self._retry, framer, deframer) if self._retry else framer.o
        if self._pfc:
            self._add_pfc(m, self._pfc, leaving, deframer.o)
            stop |= self._pfc.stop
        else:
            forward(m, leaving, self.phy_o)

        forward(m, self._transmit(m, stop), framer.i)
        if self._retry:
            self._receive(m, self._retry.rx_o, self._retry.counted, self._retry.credits_i)
        else:
            self._receive(m, deframer.o, deframer.intact, self.ctl_o)
        return m

    @property
    def _tick(self) -> Value:
        """A busy link keeps time by the beats that the PHY takes, whatever the line rate is."""
        return Mux(self.phy_o.valid, self.phy_o.ready, 1)

    def _add_retry(
        self, m: Module, retry: RetryLayer, framer: Framer, deframer: Deframer
    ) -> Stream:
        """Retry lies below the transmit FIFO, so a replay waits for one frame at most."""
        m.submodules.retry = retry
        forward(m, framer.o, retry.tx_i)
        forward(m, deframer.o, retry.rx_i)
        forward(m, self.ctl_i, retry.ctl_i)
        forward(m, retry.ctl_o, self.ctl_o)
        m.d.comb += [
            retry.damaged.eq(deframer.damaged),
            retry.poisoned.eq(deframer.poisoned),
            retry.intact.eq(deframer.intact),
            retry.limits.eq(self.retry_limits),
            retry.phy_down.eq(self.phy_down),
            retry.tick.eq(self._tick),
        ]
        gather(m, self.counters, retry)
        return retry.tx_o

    def _add_pfc(self, m: Module, pfc: Pfc, leaving: Stream, received: Stream) -> None:
        """PFC lies below retry, so its frames pass a replay and are obeyed during one."""
        m.submodules.pfc = pfc
        forward(m, leaving, pfc.i)
        forward(m, pfc.o, self.phy_o)
        forward(m, received, pfc.received)
        m.d.comb += [pfc.held.eq(self.held), pfc.settings.eq(self.pfc), pfc.down.eq(self.phy_down)]
        if self._retry:
            eligible, _ = read_preamble(pfc.o.p.preamble)
            with m.If(~eligible):
                m.d.comb += self.phy_o.p.preamble.eq(PLAIN_PREAMBLE)
        gather(m, self.counters, pfc)

    def _transmit(self, m: Module, stop: Value) -> Stream:
        """The frames that may be sent. ``stop`` has the classes that are stopped from below."""
        config, retry = self.config, self._retry
        m.submodules.guard = guard = LengthGuard(self._offered, config.max_frame_bytes - FCS_BYTES)
        forward(m, self.i, guard.i)
        count(m, self.counters.bad_tx_oversize, fire(guard.o) & guard.cut)
        frames, up = guard.o, 1  # the framer ignores ``cls``, which is its topmost field
        if retry:
            discarding = self._outlast_death(m, retry.dead)
            frames = discard(m, frames, discarding, self.counters.drop_dead_link)
            up = retry.up & ~discarding
            stop |= (~up | ~retry.has_room).replicate(config.classes)

        if config.has_credits:
            m.submodules.credit_sender = sender = CreditSender(config)
            forward(m, frames, sender.i)
            forward(m, self.ctl_i, sender.ctl)
            gather(m, self.counters, sender)
            frames, stop, up = sender.o, sender.stop | stop, sender.up & up
            if retry:
                m.d.comb += [
                    sender.linked.eq(retry.up),
                    sender.advancing.eq(retry.advancing),
                    sender.waive.eq(retry.dead),
                ]
        m.d.comb += [self.stop.eq(Mux(retry.dead, 0, stop) if retry else stop), self.up.eq(up)]
        return frames

    def _outlast_death(self, m: Module, dead: Signal) -> Signal:
        """High while ``dead``, and then for the frames that the client began without credits."""
        left = Signal(range(2 * STOP_SLACK + 1))
        discarding = Signal()
        m.d.sync += [
            left.eq(Mux(dead, 2 * STOP_SLACK, left - left.any())),
            discarding.eq(dead | left.any()),
        ]
        return discarding

    def _receive(self, m: Module, frames: Stream, intact: Signal, updates: Stream) -> None:
        config = self.config
        m.submodules.control_filter = control_filter = ControlFilter(config.width)
        if self._retry:
            # Retry refuses frames from the usual depth on. The rest is for the beats behind it.
            overflow = OverflowBuffer(config.width, 2 * OVERFLOW_BEATS, warning=OVERFLOW_BEATS)
            m.d.comb += self._retry.congested.eq(overflow.congested)
        else:
            overflow = OverflowBuffer(config.width, OVERFLOW_BEATS)
        m.submodules.overflow = overflow
        forward(m, frames, control_filter.i)
        passed = stage(m, "passed", config.registered, control_filter.o.valid, p=control_filter.o.p)
        m.d.comb += [overflow.i.valid.eq(passed.valid), overflow.i.payload.eq(passed.p)]
        forward(m, overflow.o, self.o)
        gather(m, self.counters, control_filter, overflow)
        if not config.has_credits:
            return

        m.submodules.credit_receiver = receiver = CreditReceiver(config)
        forward(m, frames, receiver.i)
        forward(m, receiver.ctl, updates)
        m.d.comb += [
            receiver.intact.eq(intact),
            receiver.held.eq(self.held),
            receiver.class_map.eq(self.class_map),
            receiver.tick.eq(self._tick),
        ]
        gather(m, self.counters, receiver)
