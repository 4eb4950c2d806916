"""The SUE-T endpoint's parameters."""

from dataclasses import dataclass

from amaranth.utils import exact_log2

from ..esun.header import ETHERTYPE, MAC_BASE
from ..esun.wire import check_ethertype
from ..lib.bits import index_bits
from ..lib.config import WIDTHS, check_choice, check_power_of_two, check_range
from ..memory.port import PEER_BITS
from ..transport import SCHEDULERS
from .wire import MAX_COMMANDS, MAX_WINDOW

REQUESTS, RESPONSES = 0, 1
"""The traffic classes. A frame's class is the low bit of its CoS."""

DEFAULT_TIMEOUT = 20_000
"""Cycles without progress after which a connection fails: 20 us at 1 GHz."""


@dataclass(frozen=True, kw_only=True)
class SuetEndpointConfig:
    width: int = 512  # datapath bits
    peers: int = 16  # XPU ids from 0 to peers - 1 can be reached
    request_slots: int = 256  # commands queued or in flight, to all peers together
    response_slots: int = 128  # commands being executed or answered, from all peers together
    buffer_bytes: int = 32768  # receive buffer of each class
    max_commands: int = 16  # per request packet
    window: int = 0  # request packets in flight, beyond 4 for each peer; 0: as the slots can fill
    scheduler: str = "round-robin"  # or "weighted", "oldest-first", or a plugin's name
    request_weight: int = 1  # packets per turn under the weighted scheduler
    response_weight: int = 3  # the same for responses
    ack_delay: int = 100  # cycles that an ACK waits for a request to ride on
    job: int = 0  # the address space that is sent, and the only one that is served
    mac_base: int = MAC_BASE  # XPU n has the address mac_base + n
    ethertype: int = ETHERTYPE  # of ESUN frames; the CRC covers it
    request_cos: int = 0  # even
    response_cos: int = 1  # odd
    ttl: int = 15  # of the frames that are sent
    request_user_bits: int = 0  # ESUN's UD field in requests
    tagged: bool = False  # send a VLAN tag; frames with and without one are received
    vlan: int = 0  # the tag's VID; its priority is the CoS

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_range(self, "peers", 2, 1 << PEER_BITS)
        check_power_of_two(self, "request_slots", 4, 1024)
        check_power_of_two(self, "response_slots", MAX_COMMANDS, 1024)
        check_range(self, "buffer_bytes", 256, 1 << 18)
        check_range(self, "max_commands", 1, MAX_COMMANDS)
        check_range(self, "window", 0, MAX_WINDOW)
        check_choice(self, "scheduler", SCHEDULERS)
        check_range(self, "request_weight", 1, 255)
        check_range(self, "response_weight", 1, 255)
        check_range(self, "ack_delay", 1, 4095)
        check_range(self, "job", 0, 255)
        check_range(self, "mac_base", 0, (1 << 48) - 1)
        if self.mac_base % (1 << PEER_BITS) or self.mac_base >> 40 & 1:
            raise ValueError(
                f"mac_base must be a unicast address whose low {PEER_BITS} bits are 0, "
                f"not {self.mac_base:#014x}"
            )
        check_ethertype(self)
        check_choice(self, "request_cos", (0, 2, 4, 6))
        check_choice(self, "response_cos", (1, 3, 5, 7))
        check_range(self, "ttl", 1, 15)
        check_range(self, "request_user_bits", 0, 3)
        check_choice(self, "tagged", (False, True))
        check_range(self, "vlan", 0, 4094)

    @property
    def window_packets(self) -> int:
        """The window. By default, full packets reach it only as they use up the slots.

        So it limits packets and not bytes. Reads need that: their requests never fill the wire,
        and without the backlog behind a full window each would get a response frame to itself.
        """
        return self.window or max(8, -(-self.request_slots // self.max_commands))

    @property
    def lanes(self) -> int:
        """Bytes per beat."""
        return self.width // 8

    @property
    def merges_headers(self) -> bool:
        """Whether a beat can hold all the headers before a command's data."""
        return self.width >= 256

    @property
    def lane_bits(self) -> int:
        return exact_log2(self.lanes)

    @property
    def peer_bits(self) -> int:
        return index_bits(self.peers)
