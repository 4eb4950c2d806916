"""Finds and runs the external tools."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .cache import cache_dir
from .errors import RunError

__all__ = ["TOOLS", "activate", "bin_dir", "cache_dir", "compiler", "find", "locate", "run"]


@dataclass(frozen=True)
class Tool:
    """A program that ``podlink tools install`` brings."""

    version: str  # what is installed
    oldest: str  # the oldest that serves, if it is on PATH already


TOOLS = {
    "verilator": Tool(version="5.052", oldest="5.036"),
    "yosys": Tool(version="0.69", oldest="0.60"),
}


def bin_dir() -> Path:
    """The folder of the installed tools. It holds nothing else, so it is safe on PATH."""
    return cache_dir() / "tools" / "bin"


def locate(name: str) -> Path | None:
    """The installed copy of one of ``TOOLS``, or else the first on PATH that is new enough."""
    oldest = _numbers(TOOLS[name].oldest)
    return next((path for path in _copies(name) if _numbers(version(path)) >= oldest), None)


def find(name: str) -> Path:
    """Like :func:`locate`, but raises ``RunError`` with advice if there is none."""
    if path := locate(name):
        return path
    problem = f"{name} is not installed"
    if others := _copies(name):
        problem = f"{others[0]} does not run"
        if found := version(others[0]):
            problem = f"{others[0]} is {found}, and podlink needs {TOOLS[name].oldest} or later"
    raise RunError(f"{problem}; run `podlink tools install`")


@cache
def version(program: Path) -> str:
    """The version number that ``program`` prints, or nothing if it does not run."""
    try:
        output = run([program, "--version"])
    except RunError:
        return ""
    return found[0] if (found := re.search(r"\d+\.\d+", output)) else ""


def compiler() -> list[str]:
    """The command of the user's C++ compiler: ``CXX``, or else the first of the usual names."""
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    problem = f"CXX is {chosen[0]}, which is not on PATH" if chosen else "found no C++ compiler"
    raise RunError(f"{problem}; install g++ or clang++")


def activate() -> None:
    """Puts the installed tools first on this process's PATH, for programs that look there."""
    others = [folder for folder in os.get_exec_path() if folder != str(bin_dir())]
    os.environ["PATH"] = os.pathsep.join([str(bin_dir()), *others])


def run(command: Sequence[str | Path], directory: Path | None = None, *, name: str = "") -> str:
    """Runs a program in ``directory`` and returns all that it printed.

    Raises ``RunError`` if it fails, with its ``name`` and the lines that tell why.
    """
    name = name or Path(command[0]).name
    # An outer make's job server, or the root of another Verilator, would mislead the tools.
    stale = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "VERILATOR_ROOT")
    try:
        done = subprocess.run(
            command,
            cwd=directory,
            env={key: value for key, value in os.environ.items() if key not in stale},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise RunError(f"cannot run {name}: {error.strerror}") from None
    if done.returncode:
        raise RunError(f"{name} failed with status {done.returncode}:\n{_gist(done.stdout)}")
    return done.stdout


def _gist(output: str, limit: int = 20) -> str:
    """The lines from the first error on, or else the last ones."""
    lines = output.splitlines()
    errors = (n for n, line in enumerate(lines) if re.search(r"(?i)%error|\berror:", line))
    first = next(errors, max(0, len(lines) - limit))
    return "\n".join(line[:300] for line in lines[first : first + limit])


def _copies(name: str) -> list[Path]:
    found = (shutil.which(name, path=folder) for folder in [bin_dir(), *os.get_exec_path()])
    return [Path(path).absolute() for path in found if path]


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", text))
