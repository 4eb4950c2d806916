"""Checks what a measurement is asked to do, and puts it in the console's numbers."""

import math
from collections.abc import Mapping
from typing import Any

from podlink.memory.traffic import ATOMIC_BYTES, LIMITS, Mix, Pattern
from podlink_flow.errors import InputError

PATTERNS = {pattern.name.lower().replace("_", "-"): pattern.value for pattern in Pattern}
OPS = {op.name.lower(): op.value for op in Mix}


def encode(settings: Mapping[str, Any]) -> dict[str, int]:
    """The number for each setting. Raises ``InputError`` for one that the design cannot do."""
    numbers = dict(settings)
    for name, choices in (("pattern", PATTERNS), ("op", OPS)):
        if not isinstance(value := settings[name], str) or value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        numbers[name] = choices[value]
    for name in ("size", "count", "seed"):
        check_whole(name, settings[name], *LIMITS[name])

    op, size, load = settings["op"], settings["size"], settings["load"]
    if op == "atomic" and size != ATOMIC_BYTES:
        raise InputError(f"size must be {ATOMIC_BYTES} for atomics, not {size}")
    if op == "mixed" and size < ATOMIC_BYTES:
        raise InputError(f"size must be at least {ATOMIC_BYTES} for mixed ops, not {size}")
    check_number("load", load, 0.01, 1)
    numbers["load"] = round(100 * load)
    if not math.isclose(numbers["load"], 100 * load):
        raise InputError(f"load must be a multiple of 0.01, not {load!r}")
    return numbers


def check_whole(name: str, value: object, low: int, high: int) -> None:
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def check_number(name: str, value: Any, low: float, high: float) -> None:
    if type(value) not in (int, float) or not low <= value <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
