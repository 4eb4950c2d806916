"""Reads the critical path out of nextpnr's report."""

from collections.abc import Mapping
from typing import Any


def critical_path(report: Mapping[str, Any], clock: str | None = None) -> str:
    """The slowest path between registers, or those of the net ``clock``: a line for each net."""
    paths = [
        p["path"]
        for p in report["critical_paths"]
        if all(
            end != "<async>" and clock in (None, end.split()[-1]) for end in (p["from"], p["to"])
        )
    ]
    path = max(paths, key=lambda steps: sum(step["delay"] for step in steps))
    lines = [" total  logic   wire  (ns)"]
    total = logic = wires = 0.0
    for step in path:
        total += step["delay"]
        if step["type"] == "routing":
            lines.append(f"{total:6.2f} {logic:6.2f} {step['delay']:6.2f}  {_short(step['net'])}")
            logic, wires = 0.0, wires + step["delay"]
        else:
            logic += step["delay"]
    end = path[-1]["to"]
    lines.append(f"{total:6.2f} {logic:6.2f} {'':6}  into {_short(end['cell'])}, pin {end['port']}")
    lines.append(f"{total - wires:.2f} ns of logic and {wires:.2f} ns of wire")
    return "\n".join(lines)


def _short(name: str, limit: int = 96) -> str:
    """Yosys names a cell or net after a signal nearby, and then after the cells on the way."""
    return name if len(name) <= limit else name[: limit - 3] + "..."
