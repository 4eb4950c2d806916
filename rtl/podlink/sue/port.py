"""Whole SUE ports: an endpoint, the header engine and the Ethernet link."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Signal

from ..esun import EsunEngineConfig
from ..esun.port import Port, PortConfig
from ..lib.stream import Stream
from .config import SueConfig, SueEndpointConfig
from .endpoint import SueEndpoint
from .transactor import SueTransactor, SueTransactorConfig


@dataclass(frozen=True, kw_only=True)
class SueLinkConfig(PortConfig, SueConfig):
    """What every whole SUE port has. Its config lists this as a base, ahead of its own."""

    encapsulation: str = SueConfig.encapsulation

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_frame_bytes < self.largest_frame_bytes:
            raise ValueError(
                f"max_frame_bytes must be at least {self.largest_frame_bytes}, for a PDU of "
                f"{self.pdu_bytes} bytes, not {self.max_frame_bytes}"
            )

    def engine(self) -> EsunEngineConfig:
        network = self.network
        return self.of(
            EsunEngineConfig, encapsulation=network.name, ethertype=network.ethertype, shim=False
        )


@dataclass(frozen=True, kw_only=True)
class SueStreamPortConfig(SueLinkConfig, SueEndpointConfig):
    pass


@dataclass(frozen=True, kw_only=True)
class SuePortConfig(SueLinkConfig, SueTransactorConfig):
    pass


class SueStreamPort(Port):
    """A :class:`SueEndpoint`'s command streams on one side, a PHY's streams on the other."""

    cmd_i: Any
    cmd_o: Any
    xpu: Signal

    def __init__(self, config: SueStreamPortConfig) -> None:
        super().__init__(config, SueEndpoint(config.of(SueEndpointConfig)))


class SuePort(Port):
    """The transaction port on one side, a PHY's streams on the other."""

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    xpu: Signal
    timeout: Signal

    def __init__(self, config: SuePortConfig) -> None:
        super().__init__(config, SueTransactor(config.of(SueTransactorConfig)))
