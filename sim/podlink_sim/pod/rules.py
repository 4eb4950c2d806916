"""What a key of a scenario may hold."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from podlink_flow.errors import InputError

from .text import quote


class BadKeyError(InputError):
    """A value is not allowed. ``keys`` names those involved, the likeliest culprit first."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


@dataclass(frozen=True)
class Rule:
    """The values of one key."""

    kind: type
    allowed: Callable[[], str]  # in words
    holds: Callable[[Any], bool]
    later: Callable[[Any], bool] = lambda value: False  # it is defined, but not in this copy
    optional: bool = False  # it may be None

    def check(self, key: str, value: Any) -> None:
        """Raises ``BadKeyError`` unless ``value`` is allowed."""
        if value is None and self.optional:
            return
        typed = type(value) is self.kind or (self.kind is float and type(value) is int)
        typed |= self.kind is Path and isinstance(value, Path)
        if typed and self.later(value):
            problem = f"{key} = {quote(value)} is not built into this copy; it must be"
            raise BadKeyError(f"{problem} {self.allowed()}", key)
        if not typed or not self.holds(value):
            raise BadKeyError(f"{key} must be {self.allowed()}, not {quote(value)}", key)


def _key(default: Any, rule: Rule) -> Any:
    return field(default=default, metadata={"rule": rule})


def whole(default: int, low: int, high: int) -> Any:
    """A whole number from ``low`` to ``high``."""
    words = f"a whole number from {low} to {high}" if low < high else str(low)
    return _key(default, Rule(int, lambda: words, lambda n: low <= n <= high))


def number(default: float, low: float, high: float) -> Any:
    """Any number from ``low`` to ``high``."""
    words = f"a number from {low:.10g} to {high:.10g}"
    return _key(default, Rule(float, lambda: words, lambda n: low <= n <= high))


def choice(default: Any, choices: Collection[Any], *, later: Collection[Any] = ()) -> Any:
    """One of ``choices``, which may grow after this call. Those in ``later`` are not built."""

    def words() -> str:
        names = [quote(name) for name in choices]
        return names[0] if len(names) == 1 else "one of " + ", ".join(names)

    def unbuilt(value: Any) -> bool:
        return value in later and value not in choices

    return _key(default, Rule(type(default), words, choices.__contains__, unbuilt))


def optional(key: Any) -> Any:
    """As ``key``, but None unless it is given."""
    return _key(None, replace(key.metadata["rule"], optional=True))


def file() -> Any:
    """The name of a file."""
    return _key(None, Rule(Path, lambda: "the name of a file", lambda path: "\0" not in str(path)))
