"""Registers on AXI4-Lite. One description gives the logic, the manual, a C header and SystemRDL."""

from .managed import Managed
from .model import Access, Page, Register, register_addresses

__all__ = ["Access", "Managed", "Page", "Register", "register_addresses"]
