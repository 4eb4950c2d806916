"""DL messages, which travel in alternate sectors (6.4)."""

from .exchange import REPORTS, Messages

__all__ = ["REPORTS", "Messages"]
