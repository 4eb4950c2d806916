"""Builds a design's bitstream for a board, and loads it."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from amaranth.build.plat import Platform  # pyright: ignore[reportMissingImports]
from amaranth.build.run import LocalBuildProducts  # pyright: ignore[reportMissingImports]

from podlink_flow import progress
from podlink_flow.errors import InputError, RunError

from . import backends, toolchain
from .backends import ClockTiming, ToolReport
from .boards import check_design, find_board, make_design
from .crossings import CrossingTiming
from .design import Design
from .families import family_of
from .pll import has_pll
from .project import Project, write_project
from .top import check_resources

__all__ = ["Build", "build"]

_BITSTREAMS = (".bit", ".bin", ".fs", ".sof")  # by preference
_OPEN_TOOLS = {("ice40", "IceStorm"), ("ecp5", "Trellis")}


@dataclass(frozen=True)
class Build:
    """The whole top's area and timing. What the tools did not report is None."""

    part: str
    seed: int
    directory: Path
    bitstream: Path | None  # None if only a Vivado project was written
    timing_met: bool | None  # on every clock
    luts: int | None
    flip_flops: int | None
    block_rams: int | None
    fmax_mhz: float | None  # of the cores' clock
    clocks: Mapping[str, ClockTiming]
    crossings: Mapping[str, CrossingTiming]  # the paths between clocks that are constrained
    critical_path: str  # of the clock with the least margin
    programmed: bool


def build(
    board: Any,
    directory: str | PathLike[str],
    design: str | Design | None = None,
    settings: Mapping[str, object] | None = None,
    *,
    seed: int = 1,
    program: bool = False,
) -> Build:
    """Builds ``design`` in ``directory`` for ``board``: a name, or any new Amaranth platform.

    ``design`` is a name, which ``settings`` configure, or a :class:`Design`. The default is a named
    board's own, and otherwise ``selftest``. A bitstream that misses timing is written and not
    programmed; see ``timing_met``. Where Vivado is needed and missing, only its project is written.
    """
    toolchain.check_seed(seed)
    known = find_board(board) if isinstance(board, str) else None
    platform: Any = known.platform() if known else board
    if not known and not isinstance(board, Platform):
        raise InputError(f"board must be a name or an instance of a platform, not {board!r}")
    if design is None:
        design = known.designs[0] if known else "selftest"
    if isinstance(design, str):
        if isinstance(board, str):
            check_design(board, design)
        design = make_design(design, {**_defaults(platform), **(settings or {})})
    elif settings:
        raise InputError("settings apply to a design that is given by name")
    if not isinstance(design, Design):
        raise InputError(f"design must be a name or an instance of Design, not {design!r}")
    check_resources(design, platform)
    if program and known and not backends.locate(known.programmer):
        raise RunError(_not_installed(known.programmer) + ", or build without programming")

    folder = Path(directory)
    progress.step("elaborating")
    project = write_project(platform, design, folder, known.constraints if known else None)
    for suffix in (*_BITSTREAMS, ".svf"):  # a failed build must not leave an older one's
        project.file(suffix).unlink(missing_ok=True)
    measured = _run_tools(project, platform, design, seed, must_build=program)

    if programmed := program and measured.timing_met is not False:
        _program(project, platform)
    clocks = measured.clocks
    cores = clocks.get("sync") or min(clocks.values(), key=lambda c: c.fmax_mhz, default=None)
    return Build(
        part=getattr(platform, "device", type(platform).__name__),
        seed=seed,
        directory=folder,
        bitstream=next(filter(Path.exists, map(project.file, _BITSTREAMS)), None),
        timing_met=measured.timing_met,
        **{resource: measured.area.get(resource) for resource in backends.RESOURCES},
        fmax_mhz=cores and cores.fmax_mhz,
        clocks=clocks,
        crossings=measured.crossings,
        critical_path=measured.critical_path,
        programmed=programmed,
    )


def _defaults(platform: Any) -> dict[str, object]:
    """Without a PLL, the cores run at the rate of the board's oscillator."""
    if platform.default_clk is None or has_pll(platform):
        return {}
    return {"clock_mhz": round(platform.default_clk_frequency / 1e6)}


def _run_tools(
    project: Project, platform: Any, design: Design, seed: int, *, must_build: bool
) -> ToolReport:
    family = family_of(platform)
    if family and (family.name, platform.toolchain) in _OPEN_TOOLS:
        return backends.run_open_tools(project, family, platform.device, seed)
    vivado = platform.toolchain == "Vivado"
    if missing := backends.missing_tools(project, platform):
        if vivado and not must_build:
            return ToolReport()
        raise RunError(f"{_not_installed(missing[0])}. The project is in {project.folder}")
    backends.run_script(project, platform)
    if vivado:
        return backends.read_vivado_reports(project, design.config.clock_mhz)
    return ToolReport()


def _not_installed(tool: str) -> str:
    return f"{tool} is not installed; put it on PATH or name it in {backends.variable(tool)}"


def _program(project: Project, platform: Any) -> None:
    progress.step("programming")
    try:
        with _output_to_stderr():
            platform.toolchain_program(LocalBuildProducts(project.folder), project.name)
    except FileNotFoundError as error:
        problem = f"{error.filename} is missing"
    except subprocess.CalledProcessError as error:
        problem = f"{error.cmd[0]} failed with status {error.returncode}; is the board connected?"
    except NotImplementedError:
        problem = f"{type(platform).__name__} has no programmer"
    else:
        return
    raise RunError(f"the bitstream is in {project.folder}, but cannot be loaded: {problem}")


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """A platform's programmer inherits standard output, which is for results alone."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
