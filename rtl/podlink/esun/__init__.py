"""ESUN: the header engine and the switch."""

from .engine import EsunEngine, EsunEngineConfig
from .header import EsunHeader, FrameHeader
from .linked import LinkedSwitch, LinkedSwitchConfig
from .switch import EsunSwitch, EsunSwitchConfig

__all__ = [
    "EsunEngine",
    "EsunEngineConfig",
    "EsunHeader",
    "EsunSwitch",
    "EsunSwitchConfig",
    "FrameHeader",
    "LinkedSwitch",
    "LinkedSwitchConfig",
]
