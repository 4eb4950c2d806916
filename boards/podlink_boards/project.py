"""Writes what the tools read: the netlist, the scripts, and the constraints."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from podlink_flow.netlist import converting

from .design import Design
from .targets import constraint_file
from .top import Top


@dataclass(frozen=True)
class Project:
    """A folder that holds the top module ``name``, and the commands that build it there."""

    folder: Path
    name: str
    commands: Sequence[Sequence[str]]

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.name}{suffix}"


def write_project(platform: Any, design: Design, folder: Path, pins: str | None = None) -> Project:
    """Writes Amaranth's build plan for ``design`` on ``platform`` into ``folder``.

    ``pins`` names a file of constraints/ that has the board's oscillator and pins. The platform
    then supplies only what the file leaves out.
    """
    name = "podlink_" + re.sub(r"\W", "", type(design).__name__.lower(), flags=re.ASCII)
    if pins:
        _leave_out(platform, constraint_file(pins).read_text())
    plan = converting(lambda: platform.prepare(Top(design), name, emit_src=False))
    for file in [pins, *design.CONSTRAINTS]:
        if file and (target := name + Path(file).suffix) in plan.files:
            text = constraint_file(file).read_text()
            plan.files[target] += f"\n\n# From podlink's constraints/{file}:\n{text}"
    folder.mkdir(parents=True, exist_ok=True)
    plan.extract(folder)
    return Project(folder, name, json.loads(plan.files[f"build_{name}.json"])["commands"])


def _leave_out(platform: Any, constraints: str) -> None:
    """Keeps ``platform`` from constraining what ``constraints`` does."""
    lines = re.sub(r"#.*", "", constraints).splitlines()

    def named_with(*keywords: str) -> set[str]:
        words = (set(re.findall(r"\w+(?:\[\d+\])?", line)) for line in lines)
        return {word for line in words if line.intersection(keywords) for word in line}

    placed = named_with("LOCATE", "set_io", "PACKAGE_PIN")
    timed = named_with("FREQUENCY", "set_frequency", "create_clock")
    pins, clocks = platform.iter_port_constraints_bits, platform.iter_port_clock_constraints

    def other_pins() -> Iterator[Any]:
        return (pin for pin in pins() if pin[0] not in placed)

    def other_clocks() -> Iterator[Any]:
        return (clock for clock in clocks() if clock[0].name not in timed)

    platform.iter_port_constraints_bits = other_pins
    platform.iter_port_clock_constraints = other_clocks
