"""The parameters that both switches share, and the shapes that follow from them."""

from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.lib import stream
from amaranth.utils import exact_log2

from podlink.crossbar import CrossbarConfig
from podlink.lib.bits import index_bits
from podlink.lib.config import WIDTHS, check_choice, check_power_of_two, check_range
from podlink.lib.stream import packets

from .encapsulations import Encapsulation, network_of

MAX_TABLE_ENTRIES = 16384


@dataclass(frozen=True, kw_only=True)
class SwitchConfig:
    ports: int = 4  # 2 to 72
    width: int = 512  # bits per beat: 64, 128, 256 or 512
    classes: int = 2  # traffic classes, each with buffers of its own; 1 to 4
    table_entries: int = 256  # rows of the route table; a power of two from 16 to 16,384
    max_frame_bytes: int = 4650  # largest frame, with its FCS; 128 to 16,384
    encapsulation: str = "esun"  # or "ufh16", "ufh32", "udp"
    ethertype: int = 0  # 0: the encapsulation's own
    lookup_cycles: int = 0  # 2 to 6, more for a faster clock; 0 means 2 at 512 bits, else 6

    FORWARDS_OTHER_ETHERTYPES: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        CrossbarConfig(ports=self.ports, classes=self.classes)  # its limits are ours
        check_power_of_two(self, "table_entries", 16, MAX_TABLE_ENTRIES)
        check_range(self, "max_frame_bytes", 128, 16384)
        network_of(self)
        check_choice(self, "lookup_cycles", (0, 2, 3, 4, 5, 6))

    @property
    def network(self) -> Encapsulation:
        return network_of(self)

    @property
    def forwards_other_ethertypes(self) -> bool:
        return self.FORWARDS_OTHER_ETHERTYPES and self.network.routes_by_mac

    @property
    def tag_bits(self) -> int:
        """The rest of an address, above its ``index_bits``."""
        return self.network.address_bits - self.index_bits

    @property
    def lanes(self) -> int:
        return self.width // 8

    @property
    def max_frame_beats(self) -> int:
        return -(-self.max_frame_bytes // self.lanes)

    @property
    def lookup_latency(self) -> int:
        """Cycles from the beat in which a header ends to the frame's first beat at the crossbar."""
        return self.lookup_cycles or (2 if self.width == 512 else 6)

    @property
    def index_bits(self) -> int:
        """The low bits of an address that pick its row of the route table."""
        return exact_log2(self.table_entries)

    @property
    def crossbar(self) -> CrossbarConfig:
        return CrossbarConfig(ports=self.ports, width=self.width, classes=self.classes)

    def frames(self, **sideband: Any) -> stream.Signature:
        """A stream of frames that have their class beside them, unless there is only one."""
        if self.classes > 1:
            sideband["cls"] = index_bits(self.classes)
        return packets(self.width, **sideband)
