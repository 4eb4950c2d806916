"""The receive half of framing: the FCS and the frame's size."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import count_first, counter_layout
from ..lib.crc_trailer import CrcChecker
from ..lib.stage import stage
from ..lib.stream import Stream, forward, packets
from .config import EthernetLinkConfig
from .format import FCS, FCS_BYTES, MIN_FRAME_BYTES, POISON
from .length_guard import LengthGuard


class Deframer(wiring.Component):
    """Strips each frame's FCS, and marks it ``bad`` unless its size is legal and its FCS good.

    ``bad`` on any beat of ``i`` is an error character. ``intact`` counts on a last beat of ``o``,
    and says that the wire did the frame no harm: it is good, or poisoned by its sender. With retry,
    ``damaged`` and ``poisoned`` give the FCS alone, since a sender that runs dry may poison a runt.
    Each frame moves exactly one counter.

    Latency: ``config.fcs_latency`` cycles for a last beat, and one more if ``config.registered``.
    Neither port stalls. Reset: a frame begins.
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
    damaged: Signal
    poisoned: Signal
    counters: Any

    def __init__(self, config: EthernetLinkConfig) -> None:
        self.config = config
        frames = packets(config.width, always_ready=True, **config.phy_sideband)
        verdicts = dict.fromkeys(("intact", *("damaged", "poisoned") * config.retry), Out(1))
        counters = counter_layout(self.COUNTERS)
        super().__init__({"i": In(frames), "o": Out(frames), **verdicts, "counters": Out(counters)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.checker = checker = CrcChecker(
            FCS,
            config.width,
            poison=POISON,
            sideband=config.phy_sideband,
            latency=config.fcs_latency,
        )
        errored = Signal()
        forward(m, self.i, checker.i)
        m.d.comb += [checker.i.p.bad.eq(self.i.p.bad | errored), checker.o.ready.eq(1)]
        with m.If(self.i.valid):
            m.d.sync += errored.eq(checker.i.p.bad & ~self.i.p.last)
        checked = stage(
            m,
            "checked",
            config.registered,
            checker.o.valid,
            beat=checker.o.payload,
            damaged=checker.failed | checker.marked,
            poisoned=checker.poisoned,
        )

        m.submodules.guard = guard = LengthGuard(
            packets(config.width, **config.phy_sideband),
            config.max_frame_bytes - FCS_BYTES,
            min_bytes=MIN_FRAME_BYTES - FCS_BYTES,
        )
        forward(m, guard.o, self.o)
        m.d.comb += [
            guard.i.valid.eq(checked.valid),
            guard.i.payload.eq(checked.beat),
            self.intact.eq(~guard.cut & ~guard.runt & ~checked.damaged),
        ]
        if config.retry:
            m.d.comb += [
                self.damaged.eq(guard.cut | checked.damaged),
                self.poisoned.eq(checked.poisoned),
            ]
        outcomes = {
            "bad_oversize": guard.cut,
            "bad_runt": guard.runt,
            "bad_fcs": checked.damaged,
            "bad_poisoned": checked.poisoned,
            "rx_frames": 1,
        }
        count_first(m, self.counters, self.o.valid & self.o.p.last, outcomes)
        return m
