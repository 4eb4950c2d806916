"""The serial console of the designs that carry transactions. docs/measure.md has its protocol."""

from .console import SELF_TEST, Console
from .protocol import PROTOCOL

__all__ = ["PROTOCOL", "SELF_TEST", "Console"]
