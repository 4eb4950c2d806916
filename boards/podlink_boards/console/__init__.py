"""The serial console of the designs that carry transactions. docs/measure.md has its protocol."""

from .console import SELF_TEST, Console

__all__ = ["SELF_TEST", "Console"]
