"""The `pod` design as it is built for a board, from its pins."""

import cocotb
import pytest

from podlink_boards.boards import make_design
from podlink_flow.errors import InputError
from podlink_sim.cocotb import bench_parameters

from .bench import Board, run_top, simulated
from .measuring import podlink_measure, read_report

XPUS = ("xpu0", "xpu1", "xpu2")
SWEEPS = 16  # transactions with which a sender fills its blocks and reads them back
FAULTS = {
    "memory": lambda part: part("memory1").rsp_o.p.data[13].eq(1),
    "cable": lambda part: part("port2").phy_i.p.data[40].eq(1),
}
board_test = cocotb.test(timeout_time=20, timeout_unit="ms")


async def self_test(dut, fault=None):
    board = Board(dut, bench_parameters())
    if fault:
        dut[f"fault_{fault}"].value = 1
    await board.power_up()
    assert (await board.terminal.read_line()).startswith("podlink pod ")
    return board, *await read_report(board.terminal)


@board_test
async def it_passes_and_can_be_measured(dut):
    board, verdict, lines = await self_test(dut)
    assert (verdict, board.lit()) == ("PASS", {"passed", "link"})
    assert [lines[xpu]["completed"] for xpu in XPUS] == [100] * 3
    status, result = await podlink_measure(board.terminal, "--pattern", "incast", "--count", 30)
    assert (status, [xpu["completed"] for xpu in result["xpus"]]) == (0, [0, 30, 30])
    served = sum(result["counters"][f"memory{n}"]["served"] for n in range(3))
    assert served == 3 * (100 + SWEEPS) + 2 * (30 + SWEEPS)


@board_test
async def senders_compete(dut):
    board, *_ = await self_test(dut)
    _, pair = await podlink_measure(board.terminal, "--pattern", "pair", "--count", 200)
    _, incast = await podlink_measure(board.terminal, "--pattern", "incast", "--count", 200)
    assert (pair["completed"], incast["completed"]) == (200, 400)
    assert 0.45 < incast["goodput_gbps"] / pair["goodput_gbps"] < 0.7
    assert incast["latency_cycles"]["mean"] > 1.2 * pair["latency_cycles"]["mean"]


@board_test
async def full_load_loses_nothing(dut):
    board, *_ = await self_test(dut)
    for commands in ("p3 o1 s256 n300", "p0 o0 s256 n300", "p4 o3 s8 n500"):
        for command in commands.split():
            await board.terminal.write(f"{command}\r")
            assert await board.terminal.read_line() == "ok"
        await board.terminal.write("r\r")
        assert (await read_report(board.terminal))[0] == "PASS"


@board_test
async def a_stuck_bit_in_a_memory_fails_it(dut):
    board, verdict, lines = await self_test(dut, "memory")
    assert (verdict, board.lit()) == ("FAIL", {"failed", "link"})
    assert [lines[xpu]["mismatches"] > 0 for xpu in XPUS] == [True, False, True]


@board_test
async def a_stuck_bit_in_a_cable_fails_a_measurement(dut):
    board, verdict, _ = await self_test(dut)
    assert verdict == "PASS"
    dut.fault_cable.value = 1
    status, result = await podlink_measure(board.terminal, "--count", 20)
    assert (status, result["ok"], board.lit()) == (1, False, {"failed", "link"})
    assert "UNDELIVERABLE" in result["error"]
    assert result["counters"]["port2"]["bad_fcs"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flow_control", "tests"),
    [
        ("none", "it_passes|in_a_memory"),
        ("none", "compete|full_load|in_a_cable"),
        ("credits", "compete"),
    ],
)
def test_pod(flow_control, tests, tmp_path):
    top = simulated("ulx3s_85f", "pod", {"flow_control": flow_control}, FAULTS)
    run_top(top, __name__, tmp_path, tests=tests)


@pytest.mark.parametrize(
    "setting", [{"outstanding": 16}, {"buffer_bytes": 1024}, {"width": 32}, {"scheduler": "none"}]
)
def test_bad_parameters_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        make_design("pod", setting)
