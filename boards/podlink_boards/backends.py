"""Runs the tools on a project: Yosys and nextpnr, Vivado, or those of any other platform."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from podlink_flow import progress, tools, yosys
from podlink_flow.errors import RunError

from . import toolchain
from .crossings import CrossingTiming, check_crossings
from .families import Family
from .project import Project
from .targets import NEXTPNR_OPTIONS, YOSYS_OPTIONS
from .timing import critical_path

RESOURCES = ("luts", "flip_flops", "block_rams")


@dataclass(frozen=True)
class ClockTiming:
    needed_mhz: float
    fmax_mhz: float


@dataclass(frozen=True)
class ToolReport:
    """What the tools report. It is empty where podlink cannot read their reports."""

    area: Mapping[str, int] = field(default_factory=dict)  # by the names of RESOURCES
    clocks: Mapping[str, ClockTiming] = field(default_factory=dict)
    crossings: Mapping[str, CrossingTiming] = field(default_factory=dict)
    timing_met: bool | None = None
    critical_path: str = ""


def locate(tool: str) -> str | None:
    """The program that Amaranth would run: ``OPENOCD`` names that of openocd, or else PATH."""
    return shutil.which(os.environ.get(variable(tool), tool))


def variable(tool: str) -> str:
    return tool.upper().replace("-", "_")


def run_open_tools(project: Project, family: Family, device: str, seed: int) -> ToolReport:
    """Builds with the Yosys and nextpnr that podlink installs."""
    _, (_, *options), (packer, *pack_options) = project.commands
    toolchain.find_package(family.name)
    progress.step("synthesising")
    cells = _synthesise(project, family, device)

    progress.step(f"placing and routing on {device}, seed {seed}")
    at = options.index("--log")
    options = [option for option in options[:at] + options[at + 2 :] if option != "--quiet"]
    options += NEXTPNR_OPTIONS.get(family.name, ())
    report = toolchain.nextpnr(family.name, options, project.folder, seed)
    toolchain.run_packaged(family.name, packer, pack_options, project.folder)

    rates = report["fmax"]
    domains = _domains(project, rates)
    lpf = project.file(".lpf")
    crossings = check_crossings(lpf.read_text() if lpf.exists() else "", report, domains)
    return ToolReport(
        area={resource: family.count(resource, cells) for resource in RESOURCES},
        clocks={
            domains[net]: ClockTiming(round(rate["constraint"], 2), round(rate["achieved"], 2))
            for net, rate in rates.items()
        },
        crossings=crossings,
        timing_met=all(rate["achieved"] >= rate["constraint"] for rate in rates.values())
        and all(crossing.met for crossing in crossings.values()),
        critical_path=critical_path(
            report, min(rates, key=lambda net: rates[net]["achieved"] / rates[net]["constraint"])
        ),
    )


def _synthesise(project: Project, family: Family, device: str) -> dict[str, int]:
    """Runs the project's script. It stops before the slow passes if the RAMs do not fit."""
    counts, available = project.folder / "cells.json", family.block_rams_of(device)
    count = f"tee -q -o {counts.name} stat -json"
    rams = " ".join(f"t:{cell}" for cell in family.costs["block_rams"])
    script = []
    for line in project.file(".ys").read_text().splitlines():
        if line.strip().startswith("synth_"):
            line = " ".join([line, *YOSYS_OPTIONS.get(family.name, ())])
            script += [f"{line} -run :map_ffram", count]
            script += [f"select -assert-max {available} {rams}"] if available else []
            line += " -run map_ffram:"
        script.append(line)

    def cells() -> dict[str, int]:
        return json.loads(counts.read_text())["design"]["num_cells_by_type"]

    counts.unlink(missing_ok=True)
    try:
        yosys.run([*script, count], project.folder)
    except RunError:
        if counts.exists() and available and (n := family.count("block_rams", cells())) > available:
            raise RunError(
                f"the design does not fit: it needs {n} block RAMs, and {device} has {available}"
            ) from None
        raise
    return cells()


def _domains(project: Project, nets: Iterable[str]) -> dict[str, str]:
    """The domain that each of nextpnr's clock nets drives. It knows a net by any of its aliases."""
    wires = json.loads(project.file(".json").read_text())["modules"][project.name]["netnames"]
    clocks = {name: wires[name]["bits"] for name in wires if re.fullmatch(r"\w+_clock", name)}
    domains = {}
    for net in nets:
        alias = re.sub(r"^\$glbnet\$|_?\$(glb|TRELLIS|SB_IO).*", "", net)
        bits = wires.get(alias, {}).get("bits")
        named = (name.removesuffix("_clock") for name in clocks if clocks[name] == bits)
        domains[net] = next(named, alias)
    return domains


def missing_tools(project: Project, platform: Any) -> list[str]:
    """The tools that :func:`run_script` would not find."""
    if platform._toolchain_env_var in os.environ:  # it names a script that sets PATH
        return []
    return sorted({tool for tool, *_ in project.commands if not locate(tool)})


def run_script(project: Project, platform: Any) -> None:
    """Builds with the platform's own tools, by the script that Amaranth wrote."""
    progress.step(f"building with {platform.toolchain}")
    tools.run(["sh", f"build_{project.name}.sh"], project.folder, name=platform.toolchain)


def read_vivado_reports(project: Project, clock_mhz: float) -> ToolReport:
    """The area and the slack. The rate counts the worst slack of all against ``sync``."""

    def numbers(report: str, pattern: str) -> list[float]:
        path = project.file(report)
        found = re.search(pattern, path.read_text(errors="replace") if path.exists() else "")
        if not found:
            raise RunError(f"Vivado has ended, but its figures are not in {path}")
        return [float(number) for number in found[1].split()]

    def used(row: str) -> float:
        return numbers("_utilization_place.rpt", rf"\| (?:{row})\*? +\| +([\d.]+)")[0]

    area = {
        "luts": used("Slice LUTs|CLB LUTs"),
        "flip_flops": used("Slice Registers|CLB Registers"),
        "block_rams": 2 * used("Block RAM Tile"),  # of 18 kbit
    }
    # Setup, hold and pulse width each have four columns, the first of which is the worst slack.
    summary = numbers("_timing.rpt", r"WNS\(ns\).*\n[ -]+\n((?: +-?[\d.]+){12})")
    fmax = 1000 / (1000 / clock_mhz - summary[0])
    return ToolReport(
        area={resource: int(n) for resource, n in area.items()},
        clocks={"sync": ClockTiming(clock_mhz, round(fmax, 2))},
        timing_met=min(summary[::4]) >= 0,
    )
