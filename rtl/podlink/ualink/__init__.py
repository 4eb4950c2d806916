"""UALink: the data link and transaction layers."""

from .adapter.config import UpliAdapterConfig
from .adapter.core import UpliAdapter
from .dl.config import UalinkDlConfig
from .dl.core import UalinkDl
from .dl.ports import TL_FLIT, DownReason, LinkState
from .endpoint import UalinkEndpoint, UalinkEndpointConfig
from .switch.config import UalinkSwitchConfig
from .switch.core import UalinkSwitch
from .tl.config import UalinkTlConfig
from .tl.core import UalinkTl
from .tl.ports import TlRole, TlState
from .upli.signals import UPLI
from .upli.station import UpliStation, UpliStationConfig

__all__ = [
    "TL_FLIT",
    "UPLI",
    "DownReason",
    "LinkState",
    "TlRole",
    "TlState",
    "UalinkDl",
    "UalinkDlConfig",
    "UalinkEndpoint",
    "UalinkEndpointConfig",
    "UalinkSwitch",
    "UalinkSwitchConfig",
    "UalinkTl",
    "UalinkTlConfig",
    "UpliAdapter",
    "UpliAdapterConfig",
    "UpliStation",
    "UpliStationConfig",
]
