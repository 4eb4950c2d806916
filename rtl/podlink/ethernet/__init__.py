"""The Ethernet link: framing, FCS, link-level retry and flow control."""

from .config import CUT_THROUGH_BEATS, FLOW_CONTROLS, STOP_SLACK, EthernetLinkConfig
from .format import FCS, POISON
from .link import EthernetLink
from .pfc_headroom import PfcSettings, headroom_bytes, pfc_settings
from .retry import DEFAULT_LIMITS

__all__ = [
    "CUT_THROUGH_BEATS",
    "DEFAULT_LIMITS",
    "FCS",
    "FLOW_CONTROLS",
    "POISON",
    "STOP_SLACK",
    "EthernetLink",
    "EthernetLinkConfig",
    "PfcSettings",
    "headroom_bytes",
    "pfc_settings",
]
