"""Runs Yosys."""

from collections.abc import Sequence
from pathlib import Path

from . import progress, tools
from .errors import RunError


def run(script: Sequence[str], folder: Path) -> None:
    """Runs the commands of ``script`` in ``folder``, and leaves synth.ys and yosys.log there.

    With the odd netlist, Yosys 0.69 fails an assertion of its own as it reads ABC's result back.
    It then runs once more, without ABC's last optimisation.
    """
    try:
        _run_once(script, folder)
    except RunError as error:
        if "ERROR: Assert" not in str(error):
            raise
        progress.step("Yosys failed an assertion; synthesising again without `&mfs`")
        _run_once(["scratchpad -set abc9.nomfs 1", *script], folder)


def _run_once(script: Sequence[str], folder: Path) -> None:
    program = tools.find("yosys")
    (folder / "synth.ys").write_text("".join(f"{command}\n" for command in script))
    tools.run([program, "-q", "-l", "yosys.log", "synth.ys"], folder)
