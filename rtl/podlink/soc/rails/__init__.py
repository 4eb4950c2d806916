"""Spreads an XPU's transactions over several endpoints."""

from .config import RailsConfig
from .rails import Rails

__all__ = ["Rails", "RailsConfig"]
