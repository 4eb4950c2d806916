"""The bridge between AXI4 and the transaction port."""

from .bridge import AxiBridge
from .config import AxiBridgeConfig

__all__ = ["AxiBridge", "AxiBridgeConfig"]
