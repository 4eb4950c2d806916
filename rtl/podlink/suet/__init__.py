"""SUE-T: reads, writes and atomics over Ethernet."""

from .config import SuetEndpointConfig
from .endpoint import SuetEndpoint
from .port import SuetPort, SuetPortConfig

__all__ = ["SuetEndpoint", "SuetEndpointConfig", "SuetPort", "SuetPortConfig"]
