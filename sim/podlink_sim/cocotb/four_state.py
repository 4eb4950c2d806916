"""Builds an export for Icarus Verilog as silicon would wake up: all unknown until it is reset."""

import re
import shutil
from pathlib import Path
from typing import Any

from amaranth.lib import wiring
from cocotb.handle import ValueObjectBase
from cocotb.triggers import Timer

from podlink_flow import rams, tools
from podlink_flow.errors import RunError
from podlink_flow.export import to_verilog

_INITIAL_VALUE = re.compile(r"(?m)^(  reg .*?) = [^;]*;$")
_PORT = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")  # as no inner wire of a top module is named
_INITIAL_BLOCK = re.compile(r"(?ms)^  initial begin.*?^  end\n")


def without_initial_values(verilog: str) -> str:
    """An export, with none left on any register or memory."""
    return _INITIAL_BLOCK.sub("", _INITIAL_VALUE.sub(r"\1;", verilog))


async def power_up(dut: Any) -> None:
    """Drives the inputs that a bench has left floating, and raises every reset."""
    await Timer(1, "ps")
    for pin in (each for each in dut if _PORT.fullmatch(each._name)):
        if pin._name.endswith("rst"):
            pin.value = 1
        elif isinstance(pin, ValueObjectBase) and "Z" in str(pin.value):
            pin.value = 0
    await Timer(1, "ps")


def build_for_icarus(
    component: wiring.Component | Path, top: str, directory: Path, *, waves: bool = False
) -> None:
    """Writes ``sim.vvp``. The RAMs are external, and give X where their data is undefined."""
    if not shutil.which("iverilog"):
        raise RunError("a four-state bench needs Icarus Verilog, and iverilog is not on the PATH")
    if isinstance(component, Path):
        verilog = component.read_text()
    else:
        verilog = to_verilog(component, top, external_rams=True)
        verilog += rams.models(rams.rams_in(verilog, top), top)
    verilog = without_initial_values(verilog)
    verilog += f"module waves; initial $dumpvars(0, {top}); endmodule\n"
    (directory / "unknown.v").write_text(f"`timescale 1ns/1ps\n{verilog}")
    command = ["iverilog", "-g2005", "-DPODLINK_RAM_X", "-s", top, *["-swaves"] * waves]
    tools.run([*command, "-o", "sim.vvp", "unknown.v"], directory, name="Icarus Verilog")
