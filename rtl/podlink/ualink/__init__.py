"""UALink: the data link and transaction layers."""

from .dl.config import UalinkDlConfig
from .dl.core import UalinkDl
from .dl.ports import TL_FLIT, DownReason, LinkState
from .switch.config import UalinkSwitchConfig
from .switch.core import UalinkSwitch
from .tl.config import UalinkTlConfig
from .tl.core import UalinkTl
from .tl.ports import TlRole, TlState

__all__ = [
    "TL_FLIT",
    "DownReason",
    "LinkState",
    "TlRole",
    "TlState",
    "UalinkDl",
    "UalinkDlConfig",
    "UalinkSwitch",
    "UalinkSwitchConfig",
    "UalinkTl",
    "UalinkTlConfig",
]
