"""The ESUN header engine."""

from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import index_bits
from podlink.lib.config import WIDTHS, check_choice, check_range
from podlink.lib.counters import counter_layout, gather
from podlink.lib.stream import Stream, forward, packets

from .header import ETHERTYPE, FrameHeader
from .inserter import HeaderInserter
from .stripper import HeaderStripper
from .wire import check_ethertype


@dataclass(frozen=True, kw_only=True)
class EsunEngineConfig:
    width: int = 512  # bits per beat: 64, 128, 256 or 512
    ethertype: int = ETHERTYPE  # marks ESUN frames; none is assigned
    classes: int = 2  # traffic classes, 1 to 8; sets the width of `cls`

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_ethertype(self)
        check_range(self, "classes", 1, 8)


class EsunEngine(wiring.Component):
    """Turns payloads into ESUN frames, and frames back into payloads and their headers.

    ``payload_i`` leads to ``frame_o`` and ``frame_i`` to ``payload_o``; the two are independent.
    Frames have no FCS, and the engine neither adds nor removes padding. ``bad`` passes through.

    Latency: 1 cycle out; 1 cycle in, or 2 where a beat must wait for the next.
    Throughput: 1 beat per cycle on both frame streams. Every output comes from registers.
    Reset: frames under way are lost. Drops: see ``COUNTERS``.
    """

    COUNTERS: ClassVar = HeaderStripper.COUNTERS

    payload_i: Stream
    frame_o: Stream
    frame_i: Stream
    payload_o: Stream
    counters: Any

    def __init__(self, config: EsunEngineConfig) -> None:
        self.config = config
        width, cls = config.width, index_bits(config.classes)
        super().__init__(
            {
                "payload_i": In(packets(width, header=FrameHeader, cls=cls)),
                "frame_o": Out(packets(width, cls=cls)),
                "frame_i": In(packets(width)),
                "payload_o": Out(packets(width, header=FrameHeader)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width, ethertype, classes = self.config.width, self.config.ethertype, self.config.classes
        m.submodules.inserter = inserter = HeaderInserter(width, ethertype, index_bits(classes))
        m.submodules.stripper = stripper = HeaderStripper(width, ethertype)
        forward(m, self.payload_i, inserter.i)
        forward(m, inserter.o, self.frame_o)
        forward(m, self.frame_i, stripper.i)
        forward(m, stripper.o, self.payload_o)
        gather(m, self.counters, stripper)
        return m
