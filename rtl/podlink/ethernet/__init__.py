"""The Ethernet link: framing, FCS and credit-based flow control."""

from .config import CUT_THROUGH_BEATS, FLOW_CONTROLS, STOP_SLACK, EthernetLinkConfig
from .format import FCS, POISON
from .link import EthernetLink

__all__ = [
    "CUT_THROUGH_BEATS",
    "FCS",
    "FLOW_CONTROLS",
    "POISON",
    "STOP_SLACK",
    "EthernetLink",
    "EthernetLinkConfig",
]
