"""The cut-through crossbar under every switch."""

from .config import CrossbarConfig
from .crossbar import Crossbar

__all__ = ["Crossbar", "CrossbarConfig"]
