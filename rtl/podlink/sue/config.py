"""The SUE endpoint's parameters."""

from dataclasses import dataclass
from types import SimpleNamespace

from amaranth.lib import data

from ..esun.encapsulations import Encapsulation, network_of
from ..esun.station import StationConfig
from ..ethernet.format import FCS_BYTES, MIN_FRAME_BYTES
from ..lib.bits import index_bits
from ..lib.config import check_choice, check_power_of_two, check_range
from ..transport import SCHEDULERS
from ..transport.commands import Hold, PackerConfig
from . import wire


@dataclass(frozen=True, kw_only=True)
class SueConfig(StationConfig):
    """What every SUE core has, whatever its commands mean."""

    encapsulation: str = ""  # "esun", "ufh16", "ufh32" or "udp"; empty: "esun", or Lite's "ufh16"
    lite: bool = False  # SUE Lite: no reliability header, no R-CRC, no partitions, 1 KB packets
    slots: int = 128  # for each channel, commands queued or unacknowledged, to all peers together
    buffer_bytes: int = 32768  # receive buffer of each channel
    max_commands: int = 16  # per packet that is sent, up to 256
    window: int = 0  # a channel's packets in flight, beyond 4 for each peer; 0: as the slots allow
    scheduler: str = "round-robin"  # or "weighted", "oldest-first", or a plugin's name
    even_weight: int = 1  # packets per turn of channels 0 and 2, under the weighted scheduler
    odd_weight: int = 1  # and of channels 1 and 3
    ack_delay: int = 100  # cycles that an ACK waits for a packet to ride on

    def __post_init__(self) -> None:
        check_choice(self, "lite", (False, True))
        if self.lite and self.encapsulation not in ("", "ufh16"):
            raise ValueError(f"encapsulation must be ufh16 with lite, not {self.encapsulation!r}")
        super().__post_init__()
        if not self.lite:
            check_range(self, "peers", 2, 1 << wire.XPU_BITS)
        check_power_of_two(self, "slots", 4, 1024)
        check_range(self, "buffer_bytes", self.pdu_bytes, 1 << 18)
        check_range(self, "max_commands", 1, 256)
        check_range(self, "window", 0, 1024)
        check_choice(self, "scheduler", SCHEDULERS)
        check_range(self, "even_weight", 1, 255)
        check_range(self, "odd_weight", 1, 255)
        check_range(self, "ack_delay", 1, 4095)

    @property
    def network(self) -> Encapsulation:
        name = self.encapsulation or ("ufh16" if self.lite else "esun")
        ethertype = self.ethertype or wire.LITE_ETHERTYPE * self.lite
        return network_of(SimpleNamespace(encapsulation=name, ethertype=ethertype)).without_shim()

    @property
    def lanes(self) -> int:
        """Bytes per beat."""
        return self.width // 8

    @property
    def header_bytes(self) -> int:
        """What stands between the network header and the commands."""
        return 0 if self.lite else wire.HEADER_BYTES

    @property
    def trailer_bytes(self) -> int:
        """What stands between the commands, or their padding, and the FCS."""
        return 0 if self.lite else wire.CRC_BYTES

    @property
    def pdu_bytes(self) -> int:
        """The most that follows the network header."""
        return wire.LITE_PDU_BYTES if self.lite else wire.PDU_BYTES

    @property
    def least_pdu_bytes(self) -> int:
        """What follows the network header in a shortest frame without a tag."""
        return MIN_FRAME_BYTES - FCS_BYTES - self.network.header_bytes()

    @property
    def largest_frame_bytes(self) -> int:
        """With its FCS."""
        return self.network.header_bytes(self.tagged) + self.pdu_bytes + FCS_BYTES


@dataclass(frozen=True, kw_only=True)
class SueEndpointConfig(SueConfig):
    channels: int = wire.CHANNELS  # virtual channels, each a traffic class: 1 to 4
    control_bytes: int = 18  # the longest control of a command; even, up to 30
    aligned: bool = False  # data begins in the lane that a byte of the control names, not in 0
    lane_byte: int = 0  # which byte that is

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "channels", 1, wire.CHANNELS)
        check_choice(self, "control_bytes", range(2, wire.MAX_CONTROL_BYTES + 1, wire.WORD_BYTES))
        check_choice(self, "aligned", (False, True))
        check_range(self, "lane_byte", 0, self.control_bytes - 1)

    @property
    def classes(self) -> int:
        """For the engine and the link."""
        return self.channels

    @property
    def channel_bits(self) -> int:
        return index_bits(self.channels)

    @property
    def control_words(self) -> int:
        return self.control_bytes // wire.WORD_BYTES

    @property
    def packer(self) -> PackerConfig:
        control = {"bytes": 8 * self.control_bytes, "words": range(self.control_words + 1)}
        window = 0 if self.lite else self.window
        return PackerConfig(
            width=self.width,
            peers=self.peers,
            slots=(self.slots,) * self.channels,
            weights=((self.even_weight, self.odd_weight) * 2)[: self.channels],
            windows=(window,) * self.channels,
            control=data.StructLayout(control),
            max_commands=self.max_commands,
            max_bytes=self.pdu_bytes - self.header_bytes - self.trailer_bytes,
            overhead_bytes=wire.WORD_BYTES + self.control_bytes + 1,  # 1 for the rounding
            scheduler=self.scheduler,
            holds=() if self.lite else (Hold(discards=True),) * self.channels,
            number_bits=wire.PSN_BITS,
        )
