"""Runs nextpnr, for cores in a harness and for whole boards alike."""

import json
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from podlink_flow import tools
from podlink_flow.errors import InputError, RunError

MAX_SEED = 2**31 - 1


def check_seed(seed: int) -> None:
    """Raises ``InputError`` unless nextpnr takes ``seed``."""
    if type(seed) is not int or not 1 <= seed <= MAX_SEED:
        raise InputError(f"seed must be a whole number from 1 to {MAX_SEED}, not {seed!r}")


def find_package(family: str) -> str:
    """The Python package of nextpnr for ``family``. Raises ``RunError`` if it is missing."""
    package = f"yowasp_nextpnr_{family}"
    if not find_spec(package):
        advice = f"run `pip install {package.replace('_', '-')}`"
        raise RunError(f"nextpnr-{family} is not installed; {advice}")
    return package


def run_packaged(family: str, program: str, arguments: Sequence[str], folder: Path) -> None:
    """Runs a program of the nextpnr package for ``family``, such as ``ecppack``, in ``folder``.

    Name files relative to ``folder``: the program is sandboxed, and has a /tmp of its own.
    """
    package = find_package(family)
    # The package's own scripts are on PATH only in an activated environment.
    entry = f"run_{program.replace('-', '_')}"
    launcher = f"import sys, {package} as y; sys.exit(y.{entry}(sys.argv[1:]))"
    tools.run([sys.executable, "-P", "-c", launcher, *arguments], folder, name=program)


def nextpnr(family: str, options: Sequence[str], folder: Path, seed: int = 1) -> dict[str, Any]:
    """Places and routes in ``folder``, and returns the report. Missed timing is no error here.

    ``options`` name the device, the netlist, the constraints and any output. nextpnr.log and
    report.json stay in ``folder``. Raises ``RunError``, naming the cell, if the design is too big.
    """
    log, report = folder / "nextpnr.log", folder / "report.json"
    log.unlink(missing_ok=True)
    options = [*options, "--seed", str(seed), "--timing-allow-fail"]
    options += ["--report", report.name, "--quiet", "--log", log.name]
    try:
        run_packaged(family, f"nextpnr-{family}", options, folder)
    except RunError:
        _check_placement(log)
        raise
    return json.loads(report.read_text())


def _check_placement(log: Path) -> None:
    """Names the resource if nextpnr ran out of one, which packing can cause after Yosys fitted."""
    text = log.read_text(errors="replace") if log.exists() else ""
    for cell, used, available in re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", text):
        if int(used) > int(available):
            raise RunError(
                f"the design does not fit: it needs {int(used):,} {cell} cells, "
                f"and the device has {int(available):,}"
            ) from None
