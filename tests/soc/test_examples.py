"""The examples of docs/integration.md, run as it says."""

import subprocess
import sys
from pathlib import Path

import pytest

from podlink_flow.gen import gen

from ..programs import needs, output_of

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_amaranth_soc(tmp_path):
    out = output_of(sys.executable, EXAMPLES / "amaranth_soc.py", cwd=tmp_path)
    assert [line.split()[-1] for line in out.splitlines() if "counter" in line] == [
        *("100", "121", "142")
    ]


@needs("iverilog")
def test_the_verilog_testbench_under_fusesoc(tmp_path):
    gen("axi_endpoint", tmp_path / "endpoint", {"width": 64})
    roots = ["--cores-root", "endpoint", "--cores-root", EXAMPLES / "verilog"]
    command = ["-m", "fusesoc.main", *roots, "run", "--target", "sim", "podlink:examples:two_chips"]
    assert "PASSED" in output_of(sys.executable, *command, cwd=tmp_path)


@needs("iverilog")
def test_the_phy_attachments_come_up(tmp_path):
    sources = gen("suet_port", tmp_path, {"width": 64})[0], gen("ualink_dl", tmp_path)[0]
    example = EXAMPLES / "verilog" / "phy_attachment.v"
    output_of("iverilog", "-g2012", "-s", "loopback", example, *sources, cwd=tmp_path)
    assert "PASSED" in output_of("vvp", "a.out", cwd=tmp_path)


@pytest.mark.slow
@needs("riscv64-unknown-elf-gcc")
def test_the_litex_socs(tmp_path):
    pytest.importorskip("litex")
    script = EXAMPLES / "litex" / "soc.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert (done.returncode, "PASSED" in done.stdout) == (0, True), done.stderr[-2000:]
