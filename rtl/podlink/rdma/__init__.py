"""RDMA writes over RoCEv2: descriptors, pull DMA, spraying and selective acknowledgement."""

from .config import RdmaEngineConfig
from .engine import RdmaEngine
from .port import RdmaPort, RdmaPortConfig

__all__ = ["RdmaEngine", "RdmaEngineConfig", "RdmaPort", "RdmaPortConfig"]
