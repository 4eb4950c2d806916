"""The designs `selftest` and `link`, simulated as they are built."""

from pathlib import Path

import cocotb
import pytest
from cocotb.simtime import get_sim_time
from cocotb.triggers import Timer

from podlink_sim.cocotb import bench_parameters

from .bench import Board, run_top, simulated


async def powered(dut):
    board = Board(dut, bench_parameters())
    await board.power_up()
    assert (await board.terminal.read_line()).startswith("podlink ")
    return board


async def verdict(board):
    word, *fields = (await board.terminal.read_line()).split()
    return word, {key: int(value) for key, value in (field.split("=") for field in fields)}


async def fails(board, fault, cause, microseconds):
    """Forces `fault` for a while. The next line must name `cause`, and the LEDs agree."""
    board.pin(f"fault_{fault}").value = 1
    await Timer(microseconds, "us")
    board.pin(f"fault_{fault}").value = 0
    word, totals = await verdict(board)
    assert word == "FAIL"
    assert totals[cause] > 0
    assert board.lit() - {"link"} == {"failed"}
    return totals


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def selftest_passes(dut):
    start = get_sim_time("ps")
    board = await powered(dut)
    assert board.lit() == {"link"}
    word, totals = await verdict(board)
    assert word == "PASS"
    assert totals["packets"] > 1000
    Path("totals.txt").write_text(f"{totals} after {get_sim_time('ps') - start} ps")
    assert board.lit() == {"passed", "link"}


@cocotb.test(timeout_time=3, timeout_unit="ms")
@cocotb.parametrize(fault=["data", "route", "crc"])
async def selftest_fails_after_a_pass(dut, fault):
    board = await powered(dut)
    assert (await verdict(board))[0] == "PASS"
    await fails(board, fault, "errors", 2)


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def selftest_fails_if_one_input_starves(dut):
    board = Board(dut, bench_parameters())
    dut.fault_starve.value = 1
    await board.power_up()
    await board.terminal.read_line()
    assert (await fails(board, "starve", "stalls", 200))["errors"] == 0


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def link_passes_through_errors(dut):
    board = await powered(dut)
    word, totals = await verdict(board)
    assert word == "PASS"
    assert totals["flits"] > 5000
    assert totals["damaged"] > 10
    assert abs(totals["replays"] - totals["damaged"]) <= 1  # each is read as it is printed
    assert board.lit() == {"passed", "link"}


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize(fault=["data", "down"])
async def link_fails(dut, fault):
    board = await powered(dut)
    await Timer(10, "us")
    assert board.lit() == {"link"}
    await fails(board, fault, "errors", 2)


SELFTEST_FAULTS = {
    "data": lambda part: part("crossbar").o[1].p.data[3].eq(1),
    "route": lambda part: part("crossbar").i[0].p.dest.eq(1),
    "crc": lambda part: part("checker0.crc").o.p.crc[31].eq(0),
    "starve": lambda part: part("player1").pause.eq(1),
}
LINK_FAULTS = {
    "data": lambda part: part("dl").tl_o.p.data[511].eq(1),
    "down": lambda part: part("dl.states").fault.eq(1),
}


@pytest.mark.parametrize(
    ("board", "settings"),
    [
        ("ice40_hx8k_b_evn", {}),
        pytest.param("arty_a7_100", {"ports": 3, "width": 64}, marks=pytest.mark.slow),
    ],
)
def test_selftest(board, settings, tmp_path):
    top = simulated(board, "selftest", settings, SELFTEST_FAULTS)
    run_top(top, __name__, tmp_path, tests=r"\.selftest_")


@pytest.mark.parametrize(
    "board", ["ulx3s_85f", pytest.param("ecp5_5g_evn", marks=pytest.mark.slow)]
)
def test_link(board, tmp_path):
    run_top(simulated(board, "link", faults=LINK_FAULTS), __name__, tmp_path, tests=r"\.link_")
