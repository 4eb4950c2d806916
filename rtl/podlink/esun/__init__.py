"""ESUN: the header engine and the switch."""

from .engine import EsunEngine, EsunEngineConfig
from .header import EsunHeader, FrameHeader

__all__ = ["EsunEngine", "EsunEngineConfig", "EsunHeader", "FrameHeader"]
