"""The ESUN switch without a link layer."""

from dataclasses import dataclass, replace
from typing import Any

from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from podlink.crossbar import CrossbarConfig
from podlink.ethernet import STOP_SLACK
from podlink.lib.config import check_range
from podlink.lib.stream import packets

from .config import SwitchConfig
from .fabric import SwitchFabric
from .fcs import FcsAppender, FcsChecker
from .rewriter import Rewriter
from .router import Router


@dataclass(frozen=True, kw_only=True)
class EsunSwitchConfig(SwitchConfig):
    buffer_beats: int = 0  # per input and class; 16 to 32,768; 0 sizes it for `i_stop` to be safe

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_beats != 0:
            check_range(self, "buffer_beats", 16, 32768)

    @property
    def stop_reserve(self) -> int:
        """The beats that may yet reach a buffer when ``i_stop`` rises."""
        inside = FcsChecker.beats_inside(self) + Router.beats_inside(self)
        return inside + STOP_SLACK + self.max_frame_beats

    @property
    def crossbar(self) -> CrossbarConfig:
        reserve = self.stop_reserve
        beats = self.buffer_beats or max(512, 1 << ceil_log2(reserve * 3 // 2))
        if beats < reserve:  # no warning can come early enough
            reserve = beats // 2
        return replace(super().crossbar, buffer_beats=beats, max_packet_beats=reserve)


class EsunSwitch(SwitchFabric):
    """A cut-through switch for frames that run from the destination address through the FCS.

    A frame from ``i[n]`` leaves on the ``o`` that the route table names, with a lower TTL, perhaps
    an ECN mark, and a new FCS. One that was bad in any way leaves ``bad`` with a poisoned FCS, or
    not at all. The switch stalls an input rather than drop for lack of room. With classes,
    ``o_stop[n]`` holds classes back at an output, and ``i_stop[n]`` names those that fill up.
    A sender that obeys it is never stalled, if the buffer has at least ``stop_reserve`` beats.

    Latency: 15 cycles at 512 bits, first beat to first beat. Throughput: 1 beat per cycle and port.
    Reset: frames inside are lost, and XPU n is at port n again from the first cycle.
    Drops: see ``COUNTERS``, of which each port has a set.
    """

    COUNTERS = FcsChecker.COUNTERS | Router.COUNTERS | Rewriter.COUNTERS

    i: Any
    o: Any
    i_stop: Any
    o_stop: Any

    def __init__(self, config: EsunSwitchConfig) -> None:
        frames, ports = packets(config.width), config.ports
        members = {"i": In(frames).array(ports), "o": Out(frames).array(ports)}
        if config.classes > 1:
            members["i_stop"] = Out(config.classes).array(ports)
            members["o_stop"] = In(config.classes).array(ports)
        super().__init__(config, members)

        for n in range(ports):
            router, rewriter = self._add_port(n)
            checker = self.add(f"checker{n}", FcsChecker(config))
            appender = self.add(f"appender{n}", FcsAppender(config))
            self.join(self.i[n], checker.i)
            self.join(checker.o, router.i)
            self.join(rewriter.o, appender.i)
            self.join(appender.o, self.o[n])
            self._show_counters(n, checker)
            if config.classes > 1:
                self.tie(self.i_stop[n], self._crossbar.i_stop[n])
                self.tie(self._crossbar.o_stop[n], self.o_stop[n])
