"""Holds the paths between two clocks to their constraints. nextpnr reports them, and no more."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from podlink_flow.errors import RunError

_STATEMENT = re.compile(r"(?im)^[ \t]*(MULTICYCLE\b.*?)[ \t]*(?:#.*)?$")
_FORM = 'MULTICYCLE FROM CLKNET "A_clock" TO CLKNET "B_clock" N NS;'
_LIMIT = re.compile(
    r'MULTICYCLE FROM CLKNET "(\w+)_clock" TO CLKNET "(\w+)_clock" (\d+(?:\.\d+)?) NS;'
)


@dataclass(frozen=True)
class CrossingTiming:
    allowed_ns: float
    delay_ns: float  # of the slowest path

    @property
    def met(self) -> bool:
        return self.delay_ns <= self.allowed_ns


def check_crossings(
    constraints: str, report: Mapping[str, Any], domains: Mapping[str, str]
) -> dict[str, CrossingTiming]:
    """Each pair of domains that ``constraints`` limits, by a name such as ``sync to rx``.

    ``domains`` has the domain of each of the report's clock nets.
    """
    delays: dict[tuple[str | None, ...], float] = {}
    for path in report["critical_paths"]:
        ends = tuple(domains.get(path[end].split()[-1]) for end in ("from", "to"))
        delays[ends] = max(delays.get(ends, 0), sum(step["delay"] for step in path["path"]))
    crossings = {}
    for statement in _STATEMENT.findall(constraints):
        if not (limit := _LIMIT.fullmatch(statement)):
            raise RunError(f"the constraint {statement} must have the form {_FORM}")
        source, sink, allowed = limit.groups()
        if (source, sink) not in delays:
            raise RunError(f"a constraint limits paths from {source} to {sink}, and there are none")
        delay = round(delays[source, sink], 2)
        crossings[f"{source} to {sink}"] = CrossingTiming(float(allowed), delay)
    return crossings
