"""Compiles Verilog into programs, with Verilator and the user's C++ compiler.

Verilator's makefiles rebuild its runtime and parse its headers anew for each model, which for most
cores takes longer than the model does. Here both are compiled once and kept in the cache.
"""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import tools
from .cache import cached, digest


def verilate(arguments: Sequence[str | Path], directory: Path) -> str:
    """Runs Verilator in ``directory``, and returns what it printed."""
    return tools.run([tools.find("verilator"), *arguments], directory)


@cache
def toolchain() -> str:
    """A hash of the versions of Verilator and the compiler. It belongs in each build's key."""
    versions = [[tools.find("verilator"), "--version"], [*tools.compiler(), "--version"]]
    return digest(*(tools.run(command) for command in versions), str(_include_dir()))


@dataclass(frozen=True)
class Runtime:
    """Verilator's runtime library and headers, for models that are compiled with these options."""

    optimize: int = 0  # the models' optimisation level
    vpi: bool = False  # they were verilated with --vpi
    trace: bool = False  # they were verilated with --trace-vcd

    def compile(self, sources: Sequence[Path], output: Path, *flags: str) -> Path:
        """Compiles ``sources`` as one unit into the object file ``output``, and returns it."""
        unit = output.with_suffix(".unit.cpp")
        unit.write_text("".join(f'#include "{source.absolute()}"\n' for source in sources))
        header = ["-include", self._header() / "runtime.h", f"-O{self.optimize}"]
        tools.run([*self._command(), *header, *flags, "-c", unit, "-o", output])
        return output

    def link(self, objects: Sequence[Path], program: Path, *flags: str) -> Path:
        """Links ``objects`` with the runtime into ``program``, and returns it."""
        library = sorted(self._library().glob("*.o"))
        system = ["-pthread", "-rdynamic", "-ldl"]
        if sys.platform == "darwin":
            system += ["-Wl,-undefined,dynamic_lookup"]  # the runtime's optional hooks
        tools.run([*tools.compiler(), *objects, *library, *flags, *system, "-o", program])
        return program

    def _command(self) -> list[str]:
        switches = {"VPI": self.vpi, "TRACE": self.trace, "TRACE_VCD": self.trace}
        return [
            *tools.compiler(),
            *("-std=gnu++17", "-w", "-pthread", "-fPIC", "-DVERILATOR=1"),
            *(f"-DVM_{name}={int(on)}" for name, on in switches.items()),
            *(f"-I{folder}" for folder in (_include_dir(), _include_dir() / "vltstd")),
        ]

    def _units(self) -> list[str]:
        units = ["verilated", "verilated_threads"]
        return (
            units + ["verilated_vpi", "verilated_dpi"] * self.vpi + ["verilated_vcd_c"] * self.trace
        )

    def _header(self) -> Path:
        command = [*self._command(), f"-O{self.optimize}", "-x", "c++-header", "runtime.h"]

        def build(folder: Path) -> None:
            includes = (f'#include "{unit}.h"\n' for unit in self._units())
            (folder / "runtime.h").write_text("".join(includes))
            tools.run([*command, "-o", "runtime.h.gch"], folder)

        return cached("runtime", digest(toolchain(), *command), build)

    def _library(self) -> Path:
        command = [*self._command(), "-O1", "-c"]

        def build(folder: Path) -> None:
            jobs = [[*command, _include_dir() / f"{unit}.cpp"] for unit in self._units()]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(lambda job: tools.run(job, folder), jobs))

        return cached("runtime", digest(toolchain(), *command), build)


@cache
def _include_dir() -> Path:
    root = tools.run([tools.find("verilator"), "--getenv", "VERILATOR_ROOT"]).strip()
    return Path(root) / "include"
