"""Measures a core in plain gates and RAM bits, for no particular process."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from amaranth.lib import wiring

from . import progress, rams, yosys
from .export import to_verilog

_TOP = "podlink_core"
SCRIPT = (
    "read_verilog core.v",
    "read_verilog -lib rams.v",
    f"synth -flatten -noabc -noshare -nofsm -top {_TOP}",
    "dffunmap",  # enables and synchronous resets become gates
    "abc -g AND,NAND,OR,NOR,ANDNOT,ORNOT,XOR,XNOR,MUX -script +strash;dretime;map",
    "opt_clean",
    "tee -q -o cells.json stat -json",
)


@dataclass(frozen=True)
class GateCount:
    gates: int  # inverters, gates of two inputs, and multiplexers of two
    flip_flops: int
    ram_bits: int
    rams: int
    cells: dict[str, int]  # the gates and flip-flops, by the type that Yosys gives them


def count_gates(component: wiring.Component, directory: Path | None = None) -> GateCount:
    """Synthesises the export with external RAMs. The files stay in ``directory``, if given."""
    progress.step(f"counting the gates of {type(component).__name__}")
    return gates_in(export(component), directory)


def export(component: wiring.Component) -> str:
    """The Verilog that :func:`gates_in` takes."""
    return to_verilog(component, _TOP, external_rams=True)


def gates_in(verilog: str, directory: Path | None = None) -> GateCount:
    """The half of :func:`count_gates` that may run in any thread."""
    kinds = rams.rams_in(verilog, _TOP)
    with TemporaryDirectory(prefix="podlink-") as temporary:
        folder = directory or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "core.v").write_text(verilog)
        (folder / "rams.v").write_text(rams.models(kinds, _TOP))
        yosys.run(SCRIPT, folder)
        found = json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"]
    cells = {name.strip("$_"): count for name, count in found.items() if name.startswith("$_")}
    flip_flops = sum(count for name, count in cells.items() if "DFF" in name)
    left = {kind: found.get(kind.module(_TOP), 0) for kind in kinds}  # unused ones are gone
    return GateCount(
        gates=sum(cells.values()) - flip_flops,
        flip_flops=flip_flops,
        ram_bits=sum(kind.words * kind.width * count for kind, count in left.items()),
        rams=sum(left.values()),
        cells=cells,
    )
