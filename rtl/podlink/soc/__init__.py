"""What a chip puts around an endpoint: AXI4, registers, rails and a clock crossing."""

from .axi import AxiBridge, AxiBridgeConfig
from .crossing import PortCrossing, PortCrossingConfig
from .rails import Rails, RailsConfig

__all__ = [
    "AxiBridge",
    "AxiBridgeConfig",
    "PortCrossing",
    "PortCrossingConfig",
    "Rails",
    "RailsConfig",
]
