"""Measures a core's area and clock rate, with Yosys and nextpnr."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from amaranth.back.rtlil import convert  # pyright: ignore[reportMissingImports]
from amaranth.lib import wiring

from podlink_flow import progress, yosys
from podlink_flow.errors import InputError, RunError
from podlink_flow.export import to_verilog
from podlink_flow.ports import flat_ports

from . import toolchain
from .harness import Harness
from .targets import NEXTPNR_OPTIONS, TARGETS, YOSYS_OPTIONS, Target, constraint_file
from .timing import critical_path

_TOP = "podlink_core"

# Yosys takes minutes to unroll the loops that clear the RAMs for a simulator. They cost no cells.
_CLEARING = re.compile(r"(?ms)^  initial begin : clear_memory_\d+$.*?^  end\n")


@dataclass(frozen=True)
class Synthesis:
    """The area of a core alone, and the clock rate that it reaches between registers."""

    part: str
    seed: int
    luts: int  # with those that serve as carry chains and as RAM
    flip_flops: int
    block_rams: int
    multipliers: int
    cells: Mapping[str, int]  # by the type that Yosys gives them
    fmax_mhz: float
    critical_path: str


def synth(
    component: wiring.Component, target: str = "ecp5", seed: int = 1, directory: Path | None = None
) -> Synthesis:
    """Places and routes the exported Verilog of ``component``.

    The netlist and the tools' logs stay in ``directory`` if one is given. Raises ``RunError``,
    naming the resource, if the core does not fit.
    """
    return synth_seeds(component, target, [seed], directory)[0]


def synth_seeds(
    component: wiring.Component,
    target: str = "ecp5",
    seeds: Sequence[int] = (1, 2, 3),
    directory: Path | None = None,
) -> list[Synthesis]:
    """Like :func:`synth`, but synthesises once and then places and routes with each of ``seeds``.

    nextpnr's log and report in ``directory`` are those of the last seed.
    """
    if target not in TARGETS:
        raise InputError(f"target must be one of {', '.join(TARGETS)}, not {target!r}")
    if not seeds:
        raise InputError("seeds must hold at least one seed")
    for seed in seeds:
        toolchain.check_seed(seed)
    device = TARGETS[target]
    with TemporaryDirectory(prefix="podlink-") as temporary:
        folder = directory or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        cells = _synthesise(component, device, folder)
        return [_place_and_route(device, cells, seed, folder) for seed in seeds]


def median_run(runs: Sequence[Synthesis]) -> Synthesis:
    """The run with the median clock rate; of two in the middle, the slower."""
    return sorted(runs, key=lambda run: run.fmax_mhz)[(len(runs) - 1) // 2]


def _synthesise(component: wiring.Component, device: Target, folder: Path) -> dict[str, int]:
    """Writes the netlist of the core in its harness, and returns the core's cells."""
    progress.step("synthesising")
    (folder / "core.v").write_text(_CLEARING.sub("", to_verilog(component, _TOP)))
    harness = Harness(_TOP, flat_ports(component))
    (folder / "harness.il").write_text(convert(harness, name="harness", emit_src=False))

    flow = " ".join([f"synth_{device.family}", *YOSYS_OPTIONS[device.family], "-top harness"])
    count = "tee -q -o cells.json stat -json"
    rams = device.resources["block_rams"]
    script = [
        "read_verilog core.v",
        "read_rtlil harness.il",
        # Nothing is then optimised across the core's boundary, and its cells count apart.
        f"setattr -mod -set keep_hierarchy 1 {_TOP}",
        # Block RAMs are known early, so a core with too many stops before the slow passes.
        f"{flow} -run :map_ffram",
        count,
        f"select -assert-max {rams.available} " + " ".join(f"t:{cell}" for cell in rams.cost),
        f"{flow} -run map_ffram: -json netlist.json",
        count,
    ]
    (folder / "cells.json").unlink(missing_ok=True)
    try:
        yosys.run(script, folder)
    finally:
        if (folder / "cells.json").exists():
            _check_fit(device, _cells(folder, _TOP), _cells(folder, "harness"))
    return _cells(folder, _TOP)


def _cells(folder: Path, module: str) -> dict[str, int]:
    modules = json.loads((folder / "cells.json").read_text())["modules"]
    counts = modules[f"\\{module}"]["num_cells_by_type"]
    return {cell: count for cell, count in counts.items() if not cell.startswith("$")}


def _check_fit(device: Target, core: Mapping[str, int], harness: Mapping[str, int]) -> None:
    for resource in device.resources.values():
        used, extra = resource.used_by(core), resource.used_by(harness)
        if used + extra > resource.available:
            raise RunError(
                f"the core does not fit: it needs {used:,} {resource.label}"
                + f" and its harness {extra:,}" * (extra > 0)
                + f", and {device.part} has {resource.available:,}"
            ) from None


def _place_and_route(
    device: Target, cells: Mapping[str, int], seed: int, folder: Path
) -> Synthesis:
    progress.step(f"placing and routing on {device.part}, seed {seed}")
    shutil.copyfile(constraint_file(device.constraints), folder / device.constraints)
    options = [*device.options, device.constraints, "--json", "netlist.json"]
    options += NEXTPNR_OPTIONS[device.family]
    report = toolchain.nextpnr(device.family, options, folder, seed)
    if not report["fmax"]:
        raise RunError("nextpnr found no path between registers")
    return Synthesis(
        part=device.part,
        seed=seed,
        **{name: resource.used_by(cells) for name, resource in device.resources.items()},
        cells=cells,
        fmax_mhz=round(min(clock["achieved"] for clock in report["fmax"].values()), 2),
        critical_path=critical_path(report),
    )
