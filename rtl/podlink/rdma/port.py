"""A whole RDMA port: the engine, the UDP header engine and the Ethernet link."""

from dataclasses import dataclass

from ..esun.port import Port, PortConfig
from ..ethernet.format import FCS_BYTES
from .config import RdmaEngineConfig
from .engine import RdmaEngine
from .wire import HEADER_BYTES, ICRC_BYTES, Opcode


@dataclass(frozen=True, kw_only=True)
class RdmaPortConfig(RdmaEngineConfig, PortConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        headers = self.network.header_bytes(self.tagged) + HEADER_BYTES[Opcode.WRITE_WITH_IMMEDIATE]
        if (needed := headers + self.mtu + ICRC_BYTES + FCS_BYTES) > self.max_frame_bytes:
            raise ValueError(
                f"max_frame_bytes must be at least {needed} for mtu = {self.mtu}, "
                f"not {self.max_frame_bytes}"
            )


class RdmaPort(Port):
    """Descriptors and a way to local memory on one side, a PHY's streams on the other."""

    def __init__(self, config: RdmaPortConfig) -> None:
        super().__init__(config, RdmaEngine(config.of(RdmaEngineConfig)))
