"""Turns a component into one self-contained Verilog file with flat ports."""

import os
import re
from pathlib import Path

from amaranth.back import verilog
from amaranth.hdl import ClockDomain, Module, Signal
from amaranth.lib import wiring

from .ports import flat_ports

# How Amaranth and Yosys write Verilog trips these; none points at a fault in a design.
LINT_WAIVERS = (
    "UNUSEDSIGNAL",
    "PROCASSINIT",
    "DECLFILENAME",
    "WIDTHEXPAND",
    "WIDTHTRUNC",
    "CASEINCOMPLETE",
    "VARHIDDEN",
)


def to_verilog(component: wiring.Component, top: str) -> str:
    """The Verilog of ``component``. Every module's name starts with ``top``."""
    m = Module()
    m.domains.sync = domain = ClockDomain()
    m.submodules.core = component
    pins = [domain.clk, domain.rst]
    for port in flat_ports(component):
        pins.append(pin := Signal(port.width, name=port.name))
        m.d.comb += port.value.eq(pin) if port.is_input else pin.eq(port.value)

    os.environ["AMARANTH_USE_YOSYS"] = "builtin"  # the same text on every machine
    text = verilog.convert(m, name=top, ports=pins, emit_src=False)
    return re.sub(rf"\\({re.escape(top)}\.\S+) ", lambda name: re.sub(r"\W", "__", name[1]), text)


def write_verilog(component: wiring.Component, top: str, directory: Path) -> tuple[Path, Path]:
    """Writes ``top.v`` and its Verilator lint waiver ``top.vlt``, and returns both paths."""
    directory.mkdir(parents=True, exist_ok=True)
    source, waiver = directory / f"{top}.v", directory / f"{top}.vlt"
    source.write_text(to_verilog(component, top))
    rules = [f'lint_off -rule {rule} -file "*{top}.v"\n' for rule in LINT_WAIVERS]
    waiver.write_text("`verilator_config\n" + "".join(rules))
    return source, waiver
