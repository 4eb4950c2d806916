"""What a chip puts around an endpoint: AXI4, registers, rails and a clock crossing."""

from .axi import AxiBridge, AxiBridgeConfig

__all__ = ["AxiBridge", "AxiBridgeConfig"]
