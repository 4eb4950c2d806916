"""The node's parameters, and those of its cores."""

from dataclasses import dataclass

from podlink.ethernet.rgmii import Ksz9031ManagerConfig
from podlink.lib.config import check_power_of_two, check_range
from podlink.memory import MemoryTargetConfig
from podlink.memory.traffic import TrafficGeneratorConfig
from podlink.suet import SuetPortConfig

from ...design import DesignConfig
from .hello import WIDTH
from .session import PATIENCE

MAX_ID = 63
MAX_FRAME_BYTES = 1518

MAX_OUTSTANDING = 16
BUFFER_BYTES = 8192
"""What stands in for credits: each class's receive buffer holds all that any peer can send.

A peer has at most ``MAX_OUTSTANDING`` commands in flight. At worst each is a write with a frame of
its own, which makes 4,896 bytes. Responses are shorter, and the generator takes them at once.
"""


@dataclass(frozen=True, kw_only=True)
class NodeConfig(DesignConfig):
    id: int = 0  # this XPU's number, from 0 to 63; the two nodes need different ones
    peer: int = -1  # the other node's id; -1 pairs 0 with 1, 2 with 3, and so on
    outstanding: int = MAX_OUTSTANDING  # transactions in flight: 4, 8 or 16
    max_commands: int = 4  # per request packet; at most 5 fit a frame of 1,518 bytes
    scheduler: str = "round-robin"  # or "weighted", "oldest-first", or a plugin's name
    timeout_us: int = 1000  # of silence, after which the connection is opened anew; 100 to 100,000
    phy_reset_us: int = 10_000  # how long the PHY is held in reset; it gets a tenth more to settle
    mdc_khz: int = 2_500  # the most that the PHY's management clock runs at
    rx_clock_skew: int = 15  # the PHY's delay of the receive clock: 0 to 31, in steps of 60 ps
    tx_clock_skew: int = 15  # the same for the transmit clock, which leaves the FPGA 2 ns late

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "clock_mhz", 25, 125)  # enough for the wire, and within node.lpf
        check_range(self, "id", 0, MAX_ID)
        check_range(self, "peer", -1, MAX_ID)
        if self.peer == self.id:
            raise ValueError(f"peer must differ from id, and both are {self.id}")
        check_power_of_two(self, "outstanding", 4, MAX_OUTSTANDING)
        check_range(self, "max_commands", 1, 5)
        check_range(self, "timeout_us", 100, 100_000)
        check_range(self, "phy_reset_us", 10, 1_000_000)
        _ = self.port, self.phy  # which check the rest

    @property
    def peer_id(self) -> int:
        return self.id ^ 1 if self.peer < 0 else self.peer

    @property
    def timeout_cycles(self) -> int:
        return self.timeout_us * self.clock_mhz

    @property
    def hello_cycles(self) -> int:
        """From one hello to the next."""
        return self.timeout_cycles // PATIENCE

    @property
    def port(self) -> SuetPortConfig:
        return SuetPortConfig(
            width=WIDTH,
            peers=max(self.id, self.peer_id) + 1,
            request_slots=self.outstanding,
            response_slots=MAX_OUTSTANDING,
            max_commands=self.max_commands,
            max_frame_bytes=MAX_FRAME_BYTES,
            flow_control="none",
            fcs_stages=2,  # the smallest, and fast enough
            buffer_bytes=BUFFER_BYTES,
            scheduler=self.scheduler,
        )

    @property
    def phy(self) -> Ksz9031ManagerConfig:
        return Ksz9031ManagerConfig(
            clock_mhz=self.clock_mhz,
            reset_us=self.phy_reset_us,
            settle_us=self.phy_reset_us // 10,
            mdc_khz=self.mdc_khz,
            rx_clock_skew=self.rx_clock_skew,
            tx_clock_skew=self.tx_clock_skew,
        )

    @property
    def traffic(self) -> TrafficGeneratorConfig:
        return TrafficGeneratorConfig(width=WIDTH, xpus=2, outstanding=self.outstanding)

    @property
    def memory(self) -> MemoryTargetConfig:
        return MemoryTargetConfig(width=WIDTH, size_bytes=self.traffic.memory_bytes)
