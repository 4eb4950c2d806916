"""``podlink measure``: runs traffic on a board through its serial console."""

from .result import Measurement, XpuResult
from .session import measure

__all__ = ["Measurement", "XpuResult", "measure"]
