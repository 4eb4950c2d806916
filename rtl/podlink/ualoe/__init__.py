"""UALink over Ethernet, in podlink's own mapping. Only this package imports both families."""

from .port import UaloePort, UaloePortConfig
from .station import UaloeStation, UaloeStationConfig

__all__ = ["UaloePort", "UaloePortConfig", "UaloeStation", "UaloeStationConfig"]
