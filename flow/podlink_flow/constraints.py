"""Timing constraints for an export."""

from collections.abc import Sequence
from itertools import permutations

from .ports import Pin


def sdc(top: str, pins: Sequence[Pin]) -> str:
    """For the core alone. The periods are Tcl variables, which may be set before it is read."""
    clocks = [pin.name for pin in pins if pin.is_clock]
    lines = [f"# Constraints for {top} as the top of a synthesis run. Periods are in ns.", ""]
    for clock in clocks:
        lines += [
            f"if {{![info exists {clock}_period]}} {{set {clock}_period 1.0}}",
            f"create_clock -name {clock} -period ${clock}_period [get_ports {clock}]",
        ]
    lines += ["", "# The core and its neighbours have half a cycle each."]
    for clock in clocks:
        for is_input, command in ((True, "set_input_delay"), (False, "set_output_delay")):
            names = [
                pin.name + "[*]" * (pin.width > 1)
                for pin in pins
                if (pin.clock, pin.is_input, pin.is_clock) == (clock, is_input, False)
            ]
            if names:
                ports = "".join(f"\n    {name}" for name in names)
                delay = f"[expr {{${clock}_period / 2.0}}]"
                lines.append(f"{command} -clock {clock} {delay} [get_ports {{{ports}\n}}]")
    if len(clocks) > 1:
        lines += ["", _WHY]
    for source, sink in permutations(clocks, 2):
        path = f"-from [get_clocks {source}] -to [get_clocks {sink}]"
        shorter = f"[expr {{min(${source}_period, ${sink}_period)}}]"
        lines += [
            f"set_max_delay -ignore_clock_latency {shorter} {path}",
            f"set_false_path -hold {path}",
        ]
    for pin in pins:
        if pin.is_reset and pin.clock != clocks[0]:
            lines += ["", "# The other side watches this reset as a level, through a synchroniser."]
            lines.append(
                f"set_false_path -from [get_ports {pin.name}] -to [get_clocks {clocks[0]}]"
            )
    return "\n".join([*lines, ""])


def xdc(top: str, pins: Sequence[Pin]) -> str:
    """For each instance of a core with several clocks, in a design that defines those clocks."""
    clocks = [pin.name for pin in pins if pin.is_clock]
    lines = [f"# Read this with: read_xdc -ref {top} {top}.xdc", _WHY, ""]
    lines += [f"set {clock} [get_clocks -of_objects [get_ports {clock}]]" for clock in clocks]
    for source, sink in permutations(clocks, 2):
        both = f"[get_clocks -of_objects [get_ports {{{source} {sink}}}]]"
        shorter = f"[get_property -min PERIOD {both}]"
        path = f"-from ${source} -through [get_nets -hierarchical] -to ${sink}"
        lines.append(f"set_max_delay -datapath_only {path} {shorter}")
    return "\n".join([*lines, ""])


_WHY = (
    "# Between the clocks run Gray-coded pointers, whose bits must arrive within a period of\n"
    "# each other. So these paths have a maximum delay. Do not make them false paths."
)
