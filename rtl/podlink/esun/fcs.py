"""The two ends of a switch port that has no link: one checks the FCS, one makes it anew."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.format import FCS, FCS_BYTES, MIN_FRAME_BYTES, POISON
from podlink.ethernet.length_guard import LengthGuard
from podlink.lib.bits import index_bits
from podlink.lib.counters import count_first, counter_layout
from podlink.lib.crc import full_latency
from podlink.lib.crc_trailer import CrcAppender, CrcChecker
from podlink.lib.stream import SkidBuffer, Stream, fire, forward, packets

from .config import SwitchConfig


def _check_cycles(width: int) -> int:
    return 2 if width == 512 else 5


class FcsChecker(wiring.Component):
    """Removes each frame's FCS, and marks the frame ``bad`` if anything is wrong with it.

    A bad frame counts once, under the first of ``COUNTERS`` that applies.

    Latency: 3 cycles at 512 bits, else 6. Throughput: 1 beat per cycle.
    Reset: the frames inside are lost.
    """

    COUNTERS: ClassVar = {
        "bad_keep": "frames with a hole in `tkeep`, or a last beat without bytes",
        "bad_oversize": "frames cut off at `max_frame_bytes`",
        "bad_runt": "frames of fewer than 64 bytes",
        "bad_marked": "frames that came with `tuser` set",
        "bad_poisoned": "frames that came with a poisoned FCS",
        "bad_fcs": "frames that came with a wrong FCS",
    }

    i: Stream
    o: Stream
    counters: Any

    def __init__(self, config: SwitchConfig) -> None:
        self.config = config
        frames = packets(config.width)
        super().__init__(
            {"i": In(frames), "o": Out(frames), "counters": Out(counter_layout(self.COUNTERS))}
        )

    @staticmethod
    def beats_inside(config: SwitchConfig) -> int:
        """The most beats that the checker holds while ``o`` is ready."""
        return 1 + _check_cycles(config.width)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width = self.config.width
        m.submodules.buffer = buffer = SkidBuffer(self.i.payload.shape())
        m.submodules.checker = checker = CrcChecker(
            FCS, width, poison=POISON, latency=_check_cycles(width)
        )
        self._guard(m, buffer.i)
        forward(m, buffer.o, checker.i)
        forward(m, checker.o, self.o)
        verdict = {"bad_poisoned": checker.poisoned, "bad_fcs": checker.failed}
        count_first(m, self.counters, ~checker.marked, verdict)
        return m

    def _guard(self, m: Module, sink: Stream) -> None:
        """Gives ``sink`` well-formed frames of bounded size, and counts those that it marks."""
        config = self.config
        m.submodules.guard = guard = LengthGuard(
            packets(config.width), config.max_frame_bytes, min_bytes=MIN_FRAME_BYTES
        )
        forward(m, self.i, guard.i)
        forward(m, guard.o, sink)

        beat = guard.o.p
        torn = Signal()
        contiguous = beat.keep[0] & ((beat.keep[1:] & ~beat.keep[:-1]) == 0)
        ragged = ~contiguous | (~beat.last & ~beat.keep[-1])
        with m.If(fire(sink)):
            m.d.sync += torn.eq((torn | ragged) & ~beat.last)
        m.d.comb += [
            sink.p.keep.eq(Mux(ragged, -1, beat.keep)),
            sink.p.bad.eq(beat.bad | torn | ragged),
        ]
        faults = {
            "bad_keep": torn | ragged,
            "bad_oversize": guard.cut,
            "bad_runt": guard.runt,
            "bad_marked": beat.bad,
        }
        count_first(m, self.counters, fire(sink) & beat.last, faults)


class FcsAppender(wiring.Component):
    """Pads each frame to the least size and appends its FCS, poisoned if the frame is ``bad``.

    Latency: 4 cycles at 512 bits; more at the narrower widths, which have a register after every
    step. Throughput: 1 beat of ``o`` per cycle. Reset: the frames inside are lost.
    """

    i: Stream
    o: Stream

    def __init__(self, config: SwitchConfig) -> None:
        self.config = config
        incoming = packets(config.width, cls=index_bits(config.classes))
        super().__init__({"i": In(incoming), "o": Out(packets(config.width))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width = self.config.width
        m.submodules.appender = appender = CrcAppender(
            FCS,
            width,
            min_bytes=MIN_FRAME_BYTES - FCS_BYTES,
            poison=POISON,
            latency=3 if width == 512 else full_latency(width),
        )
        m.submodules.buffer = buffer = SkidBuffer(self.o.payload.shape())
        forward(m, self.i, appender.i)
        forward(m, appender.o, buffer.i)
        forward(m, buffer.o, self.o)
        return m
