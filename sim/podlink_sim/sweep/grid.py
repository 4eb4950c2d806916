"""The points of a sweep: each combination of the values that some keys take."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

from podlink_flow import plugins
from podlink_flow.cache import digest
from podlink_flow.errors import InputError

from ..pod.scenario import RULES, Scenario
from ..pod.scenario_file import Setting, check_each, override, read_settings, to_scenario

MAX_POINTS = 10_000

_OPTION = "--over"
_RANGE = re.compile(r"\s*(\d{1,20})\s*\.\.\s*(\d{1,20})\s*")


@dataclass(frozen=True, kw_only=True)
class Point:
    name: str  # the same for the same run, in any sweep
    values: dict[str, Any]  # of every key
    scenario: Scenario | InputError  # or why its keys cannot work together


@dataclass(frozen=True)
class Grid:
    keys: list[str]  # that vary; the last one varies fastest
    points: list[Point]


def make_grid(
    path: Path | None, settings: Mapping[str, object] | None, over: Mapping[str, Iterable[object]]
) -> Grid:
    """Raises ``InputError`` for a value that no scenario allows, and if no point can run."""
    base, axes = read_settings(path, settings), _axes(over, path)
    if (size := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise InputError(f"a sweep has at most {MAX_POINTS:,} points, and this grid has {size:,}")
    check_each(setting for key, setting in base.items() if key not in axes)
    points = list(_points(base, axes, path))
    if all(isinstance(point.scenario, InputError) for point in points):
        raise InputError(f"no point of the grid can run: {points[0].scenario}")
    return Grid(list(axes), points)


def _axes(over: Mapping[str, Iterable[object]], path: Path | None) -> dict[str, list[Setting]]:
    axes: dict[str, list[Setting]] = {}
    for key, values in over.items():
        listed = list(islice(_split(values) if isinstance(values, str) else values, MAX_POINTS + 1))
        if not 0 < len(listed) <= MAX_POINTS:
            raise InputError(
                f"{_OPTION}: {key} must have from 1 to {MAX_POINTS:,} values, which is the most "
                "points that a sweep has"
            )
        own = [override(key, value, path, _OPTION) for value in listed]
        check_each(own)
        if own[0].key in axes:
            raise InputError(f"{_OPTION}: {own[0].key} is given twice")
        axes[own[0].key] = list({setting.value: setting for setting in own}.values())
    return axes


def _split(text: str) -> Iterator[object]:
    """Values between commas. ``1..4`` stands for 1, 2, 3 and 4, and ``4..1`` for those reversed."""
    for item in filter(str.strip, text.split(",")):
        if found := _RANGE.fullmatch(item):
            first, last = map(int, found.groups())
            yield from range(first, last + 1) if first <= last else range(first, last - 1, -1)
        else:
            yield item


def _points(
    base: Mapping[str, Setting], axes: Mapping[str, Sequence[Setting]], path: Path | None
) -> Iterator[Point]:
    default, content = Scenario(), cache(_content)
    defaults = {key: default[key] for key in RULES}
    for chosen in product(*axes.values()):
        given = {**base, **{setting.key: setting for setting in chosen}}
        values = defaults | {key: setting.value for key, setting in given.items()}
        try:
            scenario = to_scenario(given, path)
        except InputError as error:
            scenario = error
        # Defaults are left out, so that a name outlasts the keys that later versions add.
        changed = {key: value for key, value in sorted(values.items()) if value != defaults[key]}
        words = [
            f"{key}={content(value) if isinstance(value, Path) else RULES[key].kind(value)}"
            for key, value in changed.items()
        ]
        name = "p" + digest(*words, plugins.fingerprint())  # no spreadsheet takes it for a number
        yield Point(name=name, values=values, scenario=scenario)


def _content(trace: Path) -> str:
    """A trace counts by its name and its bytes."""
    try:
        if trace.exists() and not trace.is_file():
            raise InputError(f"a sweep reads its trace many times, so {trace} must be a plain file")
        with trace.open("rb") as file:
            return trace.name + hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read the trace {trace}: {error.strerror}") from None
