"""What a chip puts around an endpoint: AXI4, registers, rails and a clock crossing."""

from .axi import AxiBridge, AxiBridgeConfig
from .crossing import PortCrossing, PortCrossingConfig
from .endpoint import AxiEndpoint, AxiEndpointConfig
from .rails import Rails, RailsConfig
from .registers import Managed, register_addresses

__all__ = [
    "AxiBridge",
    "AxiBridgeConfig",
    "AxiEndpoint",
    "AxiEndpointConfig",
    "Managed",
    "PortCrossing",
    "PortCrossingConfig",
    "Rails",
    "RailsConfig",
    "register_addresses",
]
