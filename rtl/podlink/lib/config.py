"""Checks that core configurations share. Each error names the field, the rule and the value."""

from collections.abc import Collection

WIDTHS = (64, 128, 256, 512)
"""Datapath widths of the protocol cores, in bits."""


def check_range(config: object, field: str, low: int, high: int) -> None:
    """Requires an integer from ``low`` to ``high``, both included."""
    value = getattr(config, field)
    if type(value) is not int or not low <= value <= high:
        raise ValueError(f"{field} must be a whole number from {low} to {high}, not {value!r}")


def check_choice(config: object, field: str, choices: Collection[object]) -> None:
    """Requires one of ``choices``."""
    value = getattr(config, field)
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        allowed = ", ".join(str(choice) for choice in choices)
        raise ValueError(f"{field} must be one of {allowed}, not {value!r}")


def check_power_of_two(config: object, field: str, low: int, high: int) -> None:
    """Requires a power of two from ``low`` to ``high``, both included."""
    value = getattr(config, field)
    if type(value) is not int or not low <= value <= high or value & (value - 1):
        raise ValueError(f"{field} must be a power of two from {low} to {high}, not {value!r}")
