"""The receive half of framing: the FCS and the frame's size."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import count, counter_layout
from ..lib.crc_trailer import CrcChecker
from ..lib.stream import Stream, forward, packets
from .config import EthernetLinkConfig
from .format import FCS, FCS_BYTES, MIN_FRAME_BYTES, POISON
from .length_guard import LengthGuard
from .scan import shorter_than


class Deframer(wiring.Component):
    """Strips each frame's FCS, and marks it ``bad`` unless its size is legal and its FCS good.

    ``bad`` on any beat of ``i`` is an error character. ``intact`` counts on a last beat of ``o``,
    and says that the wire did the frame no harm: it is good, or poisoned by its sender. Each frame
    moves exactly one counter.

    Latency: ``fcs_stages`` cycles for a last beat. Neither port stalls. Reset: a frame begins.
    """

    COUNTERS: ClassVar = {
        "rx_frames": "good frames received, of any kind",
        "bad_poisoned": "frames received with a poisoned FCS",
        "bad_fcs": "frames received with a wrong FCS or an error character",
        "bad_runt": "frames received with fewer than 64 bytes",
        "bad_oversize": "frames received with more than `max_frame_bytes`, and cut there",
    }

    i: Stream
    o: Stream
    intact: Signal
    counters: Any

    def __init__(self, config: EthernetLinkConfig) -> None:
        self.config = config
        frames = packets(config.width, always_ready=True)
        counters = counter_layout(self.COUNTERS)
        super().__init__(
            {"i": In(frames), "o": Out(frames), "intact": Out(1), "counters": Out(counters)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.checker = checker = CrcChecker(
            FCS, config.width, poison=POISON, latency=config.fcs_stages
        )
        m.submodules.guard = guard = LengthGuard(
            packets(config.width), config.max_frame_bytes - FCS_BYTES
        )
        forward(m, self.i, checker.i)
        forward(m, checker.o, guard.i)
        forward(m, guard.o, self.o)

        errored = Signal()
        m.d.comb += checker.i.p.bad.eq(self.i.p.bad | errored)
        with m.If(self.i.valid):
            m.d.sync += errored.eq(checker.i.p.bad & ~self.i.p.last)

        runt = shorter_than(m, self.o, MIN_FRAME_BYTES - FCS_BYTES)
        sized, damaged = ~runt & ~guard.cut, checker.failed | checker.marked
        m.d.comb += [
            self.o.p.bad.eq(guard.o.p.bad | guard.o.p.last & runt),
            self.intact.eq(sized & ~damaged),
        ]

        for name, outcome in {
            "rx_frames": self.intact & ~checker.poisoned,
            "bad_poisoned": self.intact & checker.poisoned,
            "bad_fcs": sized & damaged,
            "bad_runt": runt,
            "bad_oversize": guard.cut,
        }.items():
            event = Signal(name=name)  # keeps the comparison and the carry chain in separate cycles
            m.d.sync += event.eq(self.o.valid & self.o.p.last & outcome)
            count(m, self.counters[name], event)
        return m
