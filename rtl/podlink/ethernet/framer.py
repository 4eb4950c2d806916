"""The transmit half of framing: padding, the FCS, and frames that never run dry."""

from typing import Any, ClassVar

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import count, counter_layout
from ..lib.crc_trailer import CrcAppender
from ..lib.fifo import Fifo
from ..lib.levels import at_least, step
from ..lib.stage import stage
from ..lib.stream import Stream, fire, first_beat, forward, packets, register, register_ready
from .config import EthernetLinkConfig
from .format import FCS, FCS_BYTES, MIN_FRAME_BYTES, POISON


class Framer(wiring.Component):
    """Pads each frame, adds its FCS, and holds it until it can leave without a gap.

    The FCS of a ``bad`` frame is poisoned, and only with retry does ``o`` keep the mark. Once a
    frame has begun, ``o.valid`` stays high to its end. If ``start_beats`` let it begin early and
    the source falls behind, it ends there with a poisoned FCS, and its rest is discarded.

    With ``start_beats``, a source that begins no frame while ``stop`` is high never waits for
    ``o``: the FIFO has room for all that it has begun. Without, ``stop`` stays low.

    Latency: at least ``config.stages + 1`` cycles. No frame on ``i`` may exceed the largest size.
    Reset: queued frames are lost. No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        "tx_frames": "frames sent, of any kind",
        "tx_poisoned": "frames sent with a poisoned FCS",
        "bad_tx_starved": "frames ended early because their source fell behind",
    }

    i: Stream
    stop: Signal
    o: Stream
    counters: Any

    def __init__(self, config: EthernetLinkConfig) -> None:
        self.config = config
        frames = packets(config.width)
        counters = counter_layout(self.COUNTERS)
        super().__init__(
            {"i": In(frames), "stop": Out(1), "o": Out(frames), "counters": Out(counters)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.fifo = fifo = Fifo(
            self.o.payload.shape(), config.fifo_beats, registered=config.registered
        )
        running = self._append(m, fifo.i)

        begun = ~first_beat(m, fifo.o)
        released = begun | self._may_start(m, fifo)
        m.d.comb += [
            self.o.valid.eq(fifo.o.valid & released),
            self.o.payload.eq(fifo.o.payload),
            self.o.p.bad.eq(0),
            fifo.o.ready.eq(self.o.ready & released),
        ]
        aborted = Const(0)
        if config.start_beats:
            aborted = self._end_starved_frames(m, running, fifo, begun)
            m.d.sync += self.stop.eq(fifo.level > config.stop_level)
        if config.retry:
            m.d.comb += self.o.p.bad.eq(fifo.o.p.bad | aborted)

        ended = fire(self.o) & self.o.p.last
        sent = stage(m, "sent", True, ended, bad=fifo.o.p.bad, aborted=aborted)
        count(m, self.counters.tx_frames, sent.valid)
        count(m, self.counters.tx_poisoned, sent.valid & (sent.aborted | sent.bad))
        count(m, self.counters.bad_tx_starved, sent.valid & sent.aborted)
        return m

    def _append(self, m: Module, sink: Stream) -> Value:
        """Gives ``sink`` the frames of ``i`` with their FCS. Returns the CRC through its beat."""
        config = self.config
        m.submodules.appender = appender = CrcAppender(
            FCS,
            config.width,
            min_bytes=MIN_FRAME_BYTES - FCS_BYTES,
            poison=POISON,
            latency=config.fcs_latency,
        )
        if not config.registered:
            forward(m, self.i, appender.i)
            forward(m, appender.o, sink)
            return appender.running

        forward(m, register_ready(m, register(m, self.i)), appender.i)
        forward(m, register(m, appender.o), sink)
        running = Signal.like(appender.running, reset_less=True)
        with m.If(appender.o.ready):
            m.d.sync += running.eq(appender.running)
        return running

    def _may_start(self, m: Module, fifo: Fifo) -> Value:
        """High when the frame at the head of the FIFO may begin."""
        config, left = self.config, fire(fifo.o) & fifo.o.p.last

        def has_ended_on(port: Stream) -> Value:
            frames = Signal(range(fifo.depth + config.stages + 2))
            ended = fire(port) & port.p.last
            step(m, frames, up=ended, down=left)
            return at_least(m, frames, 1, up=ended, down=left)

        def holds(beats: int) -> Value:
            return at_least(m, fifo.level, beats, up=fire(fifo.i), down=fire(fifo.o))

        # Once its last beat is in the stages, a frame needs only the beats to send meanwhile.
        whole = has_ended_on(fifo.i) | has_ended_on(self.i) & holds(config.stages)
        return whole | holds(config.start_level) if config.start_beats else whole

    def _end_starved_frames(self, m: Module, running: Value, fifo: Fifo, begun: Value) -> Signal:
        """Overrides ``o`` if the FIFO runs empty inside a frame. The result is high meanwhile."""
        # An empty FIFO has sent all that it took, so the CRC through its last entry is the frame's.
        written = Signal(32, reset_less=True)
        kept = Signal(32, reset_less=True)
        with m.If(fire(fifo.i)):
            m.d.sync += written.eq(running)

        aborting = Signal()
        offered = Signal()
        discarding = Signal()
        crc = Mux(offered, kept, written)
        m.d.comb += aborting.eq(offered | begun & ~fifo.o.valid & ~discarding)
        m.d.sync += [offered.eq(aborting & ~self.o.ready), kept.eq(crc)]
        with m.If(aborting):
            m.d.comb += [
                self.o.valid.eq(1),
                self.o.p.data.eq(crc ^ POISON),
                self.o.p.keep.eq((1 << FCS_BYTES) - 1),
                self.o.p.last.eq(1),
                fifo.o.ready.eq(0),
            ]
            m.d.sync += discarding.eq(self.o.ready)
        with m.Elif(discarding):
            m.d.comb += [self.o.valid.eq(0), fifo.o.ready.eq(1)]
            m.d.sync += discarding.eq(~(fifo.o.valid & fifo.o.p.last))
        return aborting
