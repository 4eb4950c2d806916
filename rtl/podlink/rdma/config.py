"""The RDMA engine's parameters."""

from dataclasses import dataclass

from ..esun.station import StationConfig
from ..lib.config import check_choice, check_power_of_two, check_range
from ..memory.port import BLOCK_BYTES
from ..memory.tickets import MOST_SLOTS

DEFAULT_TIMEOUT = 32768
"""Cycles. At 1 GHz that outlasts link retry."""

DEFAULT_RETRIES = 7
PATHS = 16
WRITES, REPLIES = range(2)
"""The classes."""


@dataclass(frozen=True, kw_only=True)
class RdmaEngineConfig(StationConfig):
    encapsulation: str = "udp"  # RoCEv2 has no other
    udp_port: int = 4791  # the destination port that is sent, and the only one that is served
    ttl: int = 64  # of the frames that are sent: up to 255
    mtu: int = 4096  # the most data in a packet: a power of two from 256 to 4,096
    request_slots: int = 256  # packets in flight to all peers: a power of two from 8 to 2,048
    window: int = 128  # and to or from one peer; alike at both ends: a power of two from 64 to 512
    memory_slots: int = 64  # reads of 256 bytes in flight, and as many writes: 2 to 256
    buffer_bytes: int = 32768  # for packets that wait to be written; the link's credits follow
    regions: int = 4  # ranges of memory that peers may write: 1 to 16
    immediates: int = 16  # held while an earlier packet is missing: 1 to 64
    request_cos: int = 26  # the DSCP of writes: even
    response_cos: int = 27  # and of replies: odd

    def __post_init__(self) -> None:
        check_choice(self, "encapsulation", ("udp",))
        super().__post_init__()
        check_power_of_two(self, "mtu", BLOCK_BYTES, 4096)
        check_power_of_two(self, "request_slots", 8, 2048)
        check_power_of_two(self, "window", 64, 512)
        check_power_of_two(self, "memory_slots", 2, MOST_SLOTS)
        check_range(self, "buffer_bytes", self.mtu + 256, 1 << 18)
        check_range(self, "regions", 1, 16)
        check_range(self, "immediates", 1, 64)
        for name, cls in ("request_cos", WRITES), ("response_cos", REPLIES):
            check_range(self, name, 0, 63)
            if (value := getattr(self, name)) % 2 != cls:
                raise ValueError(f"{name} must be {('even', 'odd')[cls]}, not {value}")

    @property
    def lanes(self) -> int:
        return self.width // 8

    @property
    def lane_bits(self) -> int:
        return self.lanes.bit_length() - 1

    @property
    def block_beats(self) -> int:
        return BLOCK_BYTES // self.lanes
