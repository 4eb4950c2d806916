"""SUE and SUE Lite: opaque commands on virtual channels, and the transaction port on top."""

from .config import SueEndpointConfig
from .endpoint import SueEndpoint
from .port import SuePort, SuePortConfig, SueStreamPort, SueStreamPortConfig
from .transactor import SueTransactor, SueTransactorConfig

__all__ = [
    "SueEndpoint",
    "SueEndpointConfig",
    "SuePort",
    "SuePortConfig",
    "SueStreamPort",
    "SueStreamPortConfig",
    "SueTransactor",
    "SueTransactorConfig",
]
