"""A bench must not pass unless its tests did."""

import os

import cocotb
import pytest

from podlink.lib.fifo import Fifo
from podlink_flow import verilator
from podlink_sim.cocotb.runner import run_bench, start


@cocotb.test()
async def passes(dut):
    await start(dut)
    assert dut.level.value == 0


@cocotb.test()
async def fails(dut):
    await start(dut)
    assert dut.level.value == 1, "on purpose"


@cocotb.test()
async def skips(dut):
    pytest.skip()


@cocotb.test()
async def quits(dut):
    os._exit(0)


@cocotb.test()
async def looks_inside(dut):
    await start(dut)
    assert dut.core.tail.value == 0


@pytest.mark.parametrize(
    ("module", "tests", "words", "under_pytest"),
    [
        (__name__, "passes|fails", "1 of 2 cocotb tests failed.*\nfails: on purpose", True),
        (__name__, "passes|fails", "1 of 2 cocotb tests failed", False),
        (__name__, "misspelt", "no cocotb test", True),
        (__name__, "skips", "no cocotb test", False),
        (__name__, "passes|quits", "no cocotb test", False),
        ("no_such_module", None, "no cocotb test", False),
    ],
)
def test_a_bench_fails(tmp_path, monkeypatch, module, tests, words, under_pytest):
    (tmp_path / "results.xml").write_text("<testsuites><testcase name='stale'/></testsuites>")
    if not under_pytest:
        monkeypatch.delenv("PYTEST_CURRENT_TEST")
    with pytest.raises(AssertionError, match=words):
        run_bench(Fifo(8, 2), module, tmp_path, tests=tests)


def test_a_model_is_built_again_only_if_its_verilog_differs(tmp_path, monkeypatch):
    run_bench(Fifo(8, 2), __name__, tmp_path, tests="passes")
    first = (tmp_path / "dut").readlink()
    run_bench(Fifo(8, 4), __name__, tmp_path, tests="passes")
    assert (tmp_path / "dut").readlink() != first
    monkeypatch.delattr(verilator, "verilate")
    run_bench(Fifo(8, 2), __name__, tmp_path / "elsewhere", tests="passes")


def test_internals_can_be_seen(tmp_path):
    run_bench(Fifo(8, 2), __name__, tmp_path, tests="looks_inside", internals=True)
