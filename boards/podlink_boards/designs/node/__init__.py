"""One XPU on a board's gigabit Ethernet port. Two of them and a cable make a pod."""

from .config import NodeConfig
from .node import Node

__all__ = ["Node", "NodeConfig"]
