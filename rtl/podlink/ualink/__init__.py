"""UALink: the data link layer."""

from .dl.config import UalinkDlConfig
from .dl.core import UalinkDl
from .dl.ports import TL_FLIT, DownReason, LinkState

__all__ = ["TL_FLIT", "DownReason", "LinkState", "UalinkDl", "UalinkDlConfig"]
