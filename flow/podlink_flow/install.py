"""``podlink tools install`` and ``podlink tools path`` as functions.

Each tool gets a conda-forge environment of its own in the cache, and a launcher in
:func:`tools.bin_dir`. The launcher is written last, so an interrupted install leaves nothing that
could be mistaken for a tool.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

from . import conda, progress, tools
from .cache import cache_dir, locked
from .errors import RunError

# What the packages ask for and podlink does not use: the user's own compiler, make, Python and
# Perl serve Verilator, and Yosys draws no graphs here. They are most of the download.
_UNWANTED = r"(gxx|clangxx)\w*(-\w+)?|make|flex|perl|python(_abi)?|graphviz"

# Verilator's makefile names the programs of the environment in which it was built.
_MAKE_PROGRAMS = {"AR": "ar", "CXX": "c++", "LINK": "c++", "PERL": "perl", "PYTHON3": "python3"}


def install() -> dict[str, Path]:
    """Brings each of ``tools.TOOLS``, unless a suitable one is there, and returns their paths."""
    if not all(_is_linked(name) for name in tools.TOOLS):
        with locked(cache_dir() / "tools.lock"):
            tools.version.cache_clear()  # another process may have done the work meanwhile
            for name in tools.TOOLS:
                if tools.locate(name) is None:
                    _install(name)
            shutil.rmtree(_downloads(), ignore_errors=True)
    folder = tools_path()
    return {name: folder / name for name in tools.TOOLS}


def tools_path() -> Path:
    """The one folder that holds the tools. Those that serve from PATH are linked into it."""
    for name in tools.TOOLS:
        if not _is_linked(name):
            program = tools.find(name)
            with locked(cache_dir() / "tools.lock"):
                draft = _draft(name)
                draft.symlink_to(program)
                draft.replace(tools.bin_dir() / name)
    return tools.bin_dir()


def _is_linked(name: str) -> bool:
    return tools.locate(name) == tools.bin_dir() / name


def _downloads() -> Path:
    return cache_dir() / "conda" / "downloads"


def _install(name: str) -> None:
    version = tools.TOOLS[name].version
    progress.step(f"installing {name} {version} from conda-forge")
    prefix = cache_dir() / "conda" / f"{name}-{version}"
    (tools.bin_dir() / name).unlink(missing_ok=True)
    shutil.rmtree(prefix, ignore_errors=True)
    conda.create(prefix, f"{name} =={version}", _downloads(), unwanted=_UNWANTED)

    launchers = _verilator(prefix) if name == "verilator" else _yosys(prefix)
    for program, script in sorted(launchers.items(), key=lambda item: item[0] == name):
        draft = _draft(program)
        draft.write_text(f"#!/bin/sh\n{script}\n")
        draft.chmod(0o755)
        draft.replace(tools.bin_dir() / program)
    tools.version.cache_clear()
    try:
        tools.run([tools.bin_dir() / name, "--version"])
    except RunError as error:
        raise RunError(f"conda-forge's {name} does not run on this system. {error}") from None


def _verilator(prefix: Path) -> dict[str, str]:
    """Points Verilator's makefile at the user's programs, and returns its launchers."""
    root = prefix / "share" / "verilator"
    makefile = root / "include" / "verilated.mk"
    text = makefile.read_text()
    for variable, program in _MAKE_PROGRAMS.items():
        text = re.sub(rf"(?m)^{variable} = .*$", f"{variable} = {program}", text)
    makefile.unlink()  # it may be a hard link to the download
    makefile.write_text(text)

    # This is what Verilator's own wrapper does, which needs Perl and is slow to start.
    wrapper = _quote(prefix / "bin" / "verilator")
    verilator = [
        f"export VERILATOR_ROOT={_quote(root)}",
        f'case "$1" in "" | -help | --help) exec perl {wrapper} "$@" ;; esac',
        "ulimit -s unlimited 2>/dev/null",
        _launcher(prefix, "verilator_bin"),
    ]
    coverage = _launcher(prefix, "verilator_coverage_bin_dbg")
    return {"verilator": "\n".join(verilator), "verilator_coverage": coverage}


def _yosys(prefix: Path) -> dict[str, str]:
    return {program: _launcher(prefix, program) for program in ("yosys", "yosys-abc")}


def _launcher(prefix: Path, program: str) -> str:
    return f'exec {_quote(prefix / "bin" / program)} "$@"'


def _quote(path: Path) -> str:
    return shlex.quote(os.fspath(path))


def _draft(name: str) -> Path:
    """A free name from which a file can be moved into the tools' folder in one step."""
    tools.bin_dir().mkdir(parents=True, exist_ok=True)
    draft = tools.bin_dir() / f".{name}.new"
    draft.unlink(missing_ok=True)
    return draft
