"""Joins the Ethernet link to a gigabit PHY: an RGMII MAC, MDIO, and the PHY's set-up."""

from .ksz9031 import Ksz9031Manager, Ksz9031ManagerConfig
from .mac import RgmiiMac, RgmiiMacConfig
from .mdio import Mdio

__all__ = ["Ksz9031Manager", "Ksz9031ManagerConfig", "Mdio", "RgmiiMac", "RgmiiMacConfig"]
