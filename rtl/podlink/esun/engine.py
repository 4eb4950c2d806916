"""The header engine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import index_bits
from podlink.lib.config import WIDTHS, check_choice, check_range
from podlink.lib.counters import counter_layout, gather
from podlink.lib.stream import Stream, forward, packets

from .datagram import DatagramChecker, sealed
from .encapsulations import Encapsulation, network_of
from .inserter import HeaderInserter
from .stripper import HeaderStripper


@dataclass(frozen=True, kw_only=True)
class EsunEngineConfig:
    width: int = 512  # bits per beat: 64, 128, 256 or 512
    encapsulation: str = "esun"  # or "ufh16", "ufh32", "udp"
    ethertype: int = 0  # 0: the encapsulation's own
    shim: bool = True  # a UFH header includes the 2 bytes behind the EtherType, as SUE-T's does
    classes: int = 2  # traffic classes, 1 to 8; sets the width of `cls`

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_choice(self, "shim", (False, True))
        check_range(self, "classes", 1, 8)
        network_of(self)

    @property
    def network(self) -> Encapsulation:
        network = network_of(self)
        return network if self.shim else network.without_shim()


class EsunEngine(wiring.Component):
    """Turns payloads into frames, and frames back into payloads and their headers.

    ``payload_i`` leads to ``frame_o`` and ``frame_i`` to ``payload_o``; the two are independent.
    Frames have no FCS, and the engine adds no padding. ``bad`` passes through. With UDP the user
    gives ``udp.length``, and the engine makes the IP length and checksum. It checks all three on
    receipt, and removes what follows the datagram.

    Latency: 1 cycle out; 1 cycle in, or 2 where a beat must wait for the next. UDP adds 1 each way.
    Throughput: 1 beat per cycle on both frame streams. Every output comes from registers.
    Reset: frames under way are lost. Drops: see ``COUNTERS``, to which UDP adds.
    """

    COUNTERS: Mapping[str, str] = HeaderStripper.COUNTERS

    payload_i: Stream
    frame_o: Stream
    frame_i: Stream
    payload_o: Stream
    counters: Any

    def __init__(self, config: EsunEngineConfig) -> None:
        self.config = config
        width, cls, header = config.width, index_bits(config.classes), config.network.record
        self.COUNTERS = self.counters_for(config.network)
        super().__init__(
            {
                "payload_i": In(packets(width, header=header, cls=cls)),
                "frame_o": Out(packets(width, cls=cls)),
                "frame_i": In(packets(width)),
                "payload_o": Out(packets(width, header=header)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    @staticmethod
    def counters_for(network: Encapsulation) -> dict[str, str]:
        return HeaderStripper.COUNTERS | (DatagramChecker.COUNTERS if network.is_datagram else {})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width, network, classes = self.config.width, self.config.network, self.config.classes
        m.submodules.inserter = inserter = HeaderInserter(width, network, index_bits(classes))
        m.submodules.stripper = stripper = HeaderStripper(width, network)
        outgoing, incoming = self.payload_i, stripper.o
        if network.is_datagram:
            m.submodules.checker = checker = DatagramChecker(width)
            forward(m, stripper.o, checker.i)
            gather(m, self.counters, checker)
            outgoing, incoming = sealed(m, self.payload_i), checker.o
        forward(m, outgoing, inserter.i)
        forward(m, inserter.o, self.frame_o)
        forward(m, self.frame_i, stripper.i)
        forward(m, incoming, self.payload_o)
        gather(m, self.counters, stripper)
        return m
