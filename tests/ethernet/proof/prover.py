"""Puts a claim about a design to Yosys and ABC."""

import re
import subprocess

from amaranth.back import rtlil
from amaranth.hdl import Cat, ClockDomain, ClockSignal, Fragment, Module, ResetSignal, Signal

from podlink_flow import tools

# Initial values are removed before any pass can rely on them: only reset sets the state.
_TO_GATES = """\
read_rtlil top.il
hierarchy -top top
proc -norom
flatten
memory_collect
memory_map
setattr -unset init w:* w:started %d
opt -keepdc -nodffe -nosdff
techmap
setundef -undriven -zero
opt -fast -keepdc -nodffe -nosdff
dffunmap
aigmap
opt_clean
write_aiger -zinit top.aig
"""


class Claim:
    """That the values of ``facts(m, design)`` are true in every cycle after a reset.

    The design's inputs are free, and so is whatever the reset leaves alone.
    """

    def __init__(self, design, facts, folder):
        self.folder = folder
        m = Module()
        m.domains.sync = ClockDomain()
        m.domains.boot = boot = ClockDomain(reset_less=True)
        m.submodules.design = Fragment.get(design, None)
        clock, started, broken = (Signal(name=name) for name in ("clock", "started", "broken"))
        m.d.boot += started.eq(1)
        m.d.comb += [boot.clk.eq(clock), ClockSignal().eq(clock), ResetSignal().eq(~started)]
        m.d.comb += broken.eq(started & ~Cat(facts(m, design)).all())
        ports = [clock, broken, *(port for _, _, port in design.signature.flatten(design))]
        (folder / "top.il").write_text(rtlil.convert(m, name="top", ports=ports, emit_src=False))
        (folder / "top.ys").write_text(_TO_GATES)
        self._run("yosys", "-q", "top.ys")

    def fails_within(self, cycles):
        """Whether some run of that many cycles breaks the claim."""
        return self._ask(f"bmc3 -g -F {cycles}", "was asserted in frame", "No output asserted")

    def is_inductive(self, cycles):
        """Whether the claim holds at first, and after any ``cycles`` in which it has held."""
        step = self._ask(f"ind -F {cycles + 1}", "are equivalent", "are UNDECIDED")
        return step and not self.fails_within(cycles + 1)

    def holds(self):
        """Property-directed reachability finds its own invariant, or else a run that fails."""
        return self._ask("pdr", "Property proved", "was asserted in frame")

    def _ask(self, command, yes, no):
        log = self._run("yosys-abc", "-c", f"read top.aig; strash; dc2; {command}")
        verdict = re.search(f"{yes}|{no}", log)
        assert verdict, log
        return verdict[0] == yes

    def _run(self, tool, *arguments):
        command = [tools.find("yosys").resolve().with_name(tool), *arguments]
        run = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=600)
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout
