"""Joins the Ethernet link to a gigabit PHY: an RGMII MAC, and the PHY's set-up."""

from .ksz9031 import Ksz9031Manager, Ksz9031ManagerConfig
from .mac import RgmiiMac, RgmiiMacConfig

__all__ = ["Ksz9031Manager", "Ksz9031ManagerConfig", "RgmiiMac", "RgmiiMacConfig"]
