"""Proves with SymbiYosys that a small crossbar neither loses, doubles nor interleaves."""

import re
import subprocess
import sysconfig
from pathlib import Path

from amaranth.back import rtlil

from podlink.crossbar import CrossbarConfig, egress, matcher
from podlink_flow import tools

from .checked import Checked, Covers, Induction

# Five beats are the fewest with which a queue needs its RAM of links.
CONFIG = CrossbarConfig(ports=2, width=8, buffer_beats=5, park_cycles=1)

# Initial values are removed before any pass can rely on them: only reset sets the state.
SCRIPT = """\
[options]
mode bmc
depth {cycles}
aigsmt none

[engines]
abc bmc3 -g

[script]
read_rtlil top.il
hierarchy -top top
proc -norom
flatten
memory_collect
memory_map
setattr -unset init
prep -top top

[files]
top.il
"""


def check(design, cycles, folder):
    """Returns SymbiYosys's verdict on the first ``cycles`` of ``design``: PASS or FAIL."""
    (folder / "top.il").write_text(rtlil.convert(design, name="top", emit_src=False))
    (folder / "proof.sby").write_text(SCRIPT.format(cycles=cycles))
    yosys = tools.find("yosys").resolve()
    sby = Path(sysconfig.get_path("scripts")) / "yowasp-sby"
    command = [sby, "-f", "--yosys", yosys, "--abc", yosys.with_name("yosys-abc"), "proof.sby"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    verdict = re.search(r"DONE \((PASS|FAIL)", run.stdout)
    assert verdict, run.stdout + run.stderr
    return verdict[1]


def test_promises_hold_for_ever(tmp_path):
    assert check(Induction(CONFIG), 2, tmp_path) == "PASS"


def test_hard_states_are_reachable(tmp_path):
    assert check(Covers(CONFIG), 24, tmp_path) == "FAIL"


def test_proof_fails_if_an_output_can_overflow(tmp_path, monkeypatch):
    monkeypatch.setattr(egress, "ROOM_LAG", egress.ROOM_LAG - 1)
    assert check(Induction(CONFIG), 2, tmp_path) == "FAIL"


def test_promises_catch_interleaving(tmp_path, monkeypatch):
    grant = matcher.Matcher._grant

    def never_locked(self, m, n, continuing, beginning, locked, served):
        return grant(self, m, n, continuing, beginning, continuing.any(), served)

    monkeypatch.setattr(matcher.Matcher, "_grant", never_locked)
    assert check(Checked(CONFIG), 12, tmp_path) == "FAIL"


def test_promises_catch_a_doubled_beat(tmp_path, monkeypatch):
    blend = matcher.blend

    def never_looks_ahead(mask, where_set, elsewhere):
        is_outlook = getattr(mask, "name", "").startswith("resting")
        return where_set if is_outlook else blend(mask, where_set, elsewhere)

    monkeypatch.setattr(matcher, "blend", never_looks_ahead)
    assert check(Checked(CONFIG), 12, tmp_path) == "FAIL"
