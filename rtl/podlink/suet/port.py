"""A whole SUE-T port: the endpoint, the ESUN engine and the Ethernet link."""

from dataclasses import dataclass

from amaranth.hdl import Signal

from ..esun.port import Port, PortConfig
from ..lib.stream import Stream
from .config import SuetEndpointConfig
from .encapsulation import largest_frame_bytes
from .endpoint import SuetEndpoint


@dataclass(frozen=True, kw_only=True)
class SuetPortConfig(PortConfig, SuetEndpointConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        needed = largest_frame_bytes(self, self.max_commands)
        needed += 4 * self.max_commands * self.acks_delivery  # an answer has an extension
        if needed > self.max_frame_bytes:
            raise ValueError(
                f"max_frame_bytes must be at least {needed} for max_commands = "
                f"{self.max_commands}, not {self.max_frame_bytes}; raise it, or lower max_commands"
            )


class SuetPort(Port):
    """The transaction port on one side, a PHY's streams on the other."""

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    xpu: Signal
    timeout: Signal
    connect_i: Stream

    def __init__(self, config: SuetPortConfig) -> None:
        super().__init__(config, SuetEndpoint(config.of(SuetEndpointConfig)))
