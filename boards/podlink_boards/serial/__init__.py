"""A design's serial port, and text to send on it."""

from .printer import Printer
from .uart import MIN_DIVISOR, UartReceiver, UartTransmitter

__all__ = ["MIN_DIVISOR", "Printer", "UartReceiver", "UartTransmitter"]
