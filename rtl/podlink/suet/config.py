"""The SUE-T endpoint's parameters."""

from dataclasses import dataclass

from amaranth.utils import exact_log2

from ..esun.station import StationConfig
from ..lib.config import check_choice, check_power_of_two, check_range
from ..transport import SCHEDULERS
from .wire import FOLDED_BITS, MAX_COMMANDS, MAX_WINDOW

REQUESTS, RESPONSES = 0, 1
"""The traffic classes. A frame's class is the low bit of its CoS."""


@dataclass(frozen=True, kw_only=True)
class SuetEndpointConfig(StationConfig):
    request_slots: int = 256  # commands queued or in flight, to all peers together
    response_slots: int = 128  # commands being executed or answered, from all peers together
    buffer_bytes: int = 32768  # receive buffer of each class
    max_commands: int = 16  # per request packet
    window: int = 0  # request packets in flight, beyond 4 for each peer; 0: as the slots can fill
    scheduler: str = "round-robin"  # or "weighted", "oldest-first", or a plugin's name
    request_weight: int = 1  # packets per turn under the weighted scheduler
    response_weight: int = 3  # the same for responses
    retransmit: bool = False  # go-back-N; without it, a lost packet fails its connection
    ack: str = "operational"  # an ACK says that a packet has run; "delivery": that it has arrived
    fence: bool = False  # adds the ports `fence` and `fenced`
    ack_delay: int = 100  # cycles that an ACK waits for a request to ride on
    job: int = 0  # the address space that is sent, and the only one that is served
    request_cos: int = 0  # even; with UFH and UDP it is the DSCP
    response_cos: int = 1  # odd
    request_user_bits: int = 0  # ESUN's UD field in requests

    def __post_init__(self) -> None:
        super().__post_init__()
        check_power_of_two(self, "request_slots", 4, 1024)
        check_power_of_two(self, "response_slots", MAX_COMMANDS, 1024)
        check_range(self, "buffer_bytes", 256, 1 << 18)
        check_range(self, "max_commands", 1, MAX_COMMANDS)
        check_range(self, "window", 0, MAX_WINDOW)
        check_choice(self, "scheduler", SCHEDULERS)
        check_range(self, "request_weight", 1, 255)
        check_range(self, "response_weight", 1, 255)
        check_choice(self, "ack", ("operational", "delivery"))
        check_range(self, "ack_delay", 1, 4095)
        check_range(self, "job", 0, 255)
        classes = 1 << self.network.bits(self.network.cos)
        for name, cls in ("request_cos", REQUESTS), ("response_cos", RESPONSES):
            check_choice(self, name, range(cls, classes, 2))
        check_range(self, "request_user_bits", 0, 3 * (self.encapsulation == "esun"))
        if self.folds:  # the default ids are XPU ids plus 1
            check_range(self, "peers", 2, (1 << FOLDED_BITS) - 1)

    @property
    def folds(self) -> bool:
        """Whether the transport header is folded into the network header, and hides its PSN."""
        return bool(self.network.opaque)

    @property
    def acks_delivery(self) -> bool:
        """Whether an ACK says only that a packet has arrived, and its answers follow apart."""
        return self.ack == "delivery"

    @property
    def hurries_nacks(self) -> bool:
        """Whether a NACK may overtake responses. Otherwise it waits behind them, in a slot."""
        return self.retransmit or self.acks_delivery

    @property
    def ack_bits(self) -> int:
        """The low bits of a cumulative ACK that ride on a request."""
        return FOLDED_BITS if self.folds else 16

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
