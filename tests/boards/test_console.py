"""The console and `podlink measure`, on two generators that are wired straight to memories."""

import random

import cocotb
from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from cocotb.simtime import get_sim_time
from cocotb.triggers import RisingEdge, Timer

from podlink.lib.stream import forward
from podlink.memory import MemoryTarget, MemoryTargetConfig, Status
from podlink.memory.traffic import LIMITS, TrafficGenerator, TrafficGeneratorConfig
from podlink_boards.boards import find_board
from podlink_boards.console import Console
from podlink_boards.console.protocol import SETTING_LETTERS
from podlink_boards.design import Design, DesignConfig
from podlink_boards.simulation import SimulatedBoard
from podlink_sim.cocotb import bench_parameters

from .bench import FAST_BAUD, Board, run_top
from .measuring import podlink_measure, read_report

BANNER = "podlink direct protocol=1 width=64 clock_hz=50000000"
PATIENCE = 10_000
board_test = cocotb.test(timeout_time=200, timeout_unit="ms")


class Direct(Design):
    def elaborate(self, platform):
        m = Module()
        traffic = TrafficGeneratorConfig(width=64, xpus=2)
        memories = [MemoryTarget(MemoryTargetConfig(width=64, size_bytes=2048)) for _ in range(2)]
        counters = {f"memory{n}": {"served": memories[n].counters.served} for n in range(2)}
        m.submodules.console = console = Console(
            self.config, name="direct", width=64, xpus=(0, 1), counters=counters, patience=PATIENCE
        )
        for n, memory in enumerate(reversed(memories)):
            m.submodules[f"memory{1 - n}"] = memory
            m.submodules[f"generator{n}"] = generator = TrafficGenerator(traffic)
            m.d.comb += generator.xpu.eq(n)
            forward(m, generator.req_o, memory.req_i)
            forward(m, memory.rsp_o, generator.rsp_i)
            wiring.connect(m, console.control[n], generator.control)
        self.up = Signal()
        m.d.comb += [self.up.eq(1), console.ready.eq(self.up), self.leds.link.eq(self.up)]
        m.d.comb += [console.rx.eq(self.uart_rx), self.uart_tx.eq(console.tx)]
        m.d.comb += [self.leds.passed.eq(console.passed), self.leds.failed.eq(console.failed)]
        return m


async def powered(dut):
    board = Board(dut, bench_parameters())
    await board.power_up()
    assert await board.terminal.read_line() == BANNER
    assert dut.esp32_gpio0.value == 1
    assert await board.terminal.read_line() == "self-test"
    assert (await read_report(board.terminal))[0] == "PASS"
    return board


async def answer(board, text):
    await board.terminal.write(text)
    return await board.terminal.read_line()


@board_test
async def settings_are_taken_only_within_their_limits(dut):
    board = await powered(dut)
    chosen = {"pattern": 2, "op": 1, "size": 17, "load": 50, "count": 3, "seed": 65535}
    for name, letter in SETTING_LETTERS.items():
        low, high = LIMITS[name]
        for value in (low, high, chosen[name]):
            assert await answer(board, f"{letter} {value}\r\n") == "ok"
        for value in (high + 1, *[0] * low):
            assert (await answer(board, f"{letter}{value}\n")).startswith("error")
    for line in ["s", "8", "8s", "ss8", "S8", "s8!", "r1", "z", f"s{2**20 + 8}", "s\0008", "\xf38"]:
        assert (await answer(board, line.encode("latin-1") + b"\r")).startswith("error"), line
    assert await answer(board, "r\r") == "running"
    verdict, lines = await read_report(board.terminal)
    assert (verdict, lines["run"], lines["xpu1"]["bytes"]) == ("PASS", chosen, 3 * 17)
    await board.terminal.write("\r")
    assert await read_report(board.terminal) == (verdict, lines)


@board_test
async def only_the_line_that_lost_a_byte_is_refused(dut):
    board = await powered(dut)
    await board.terminal.write("\r" + "s9\r" * 5 + "n1000000")  # the report holds these up
    assert (await read_report(board.terminal))[0] == "PASS"
    assert [await board.terminal.read_line() for _ in range(5)] == ["ok"] * 5
    assert (await answer(board, "\r")).startswith("error")
    assert await answer(board, "n7\r") == "ok"


@board_test
async def noise_leaves_the_console_working(dut):
    board = await powered(dut)
    await board.terminal.write(random.randbytes(300) + b"c\r" * 20 + b"s1")
    status, result = await podlink_measure(board.terminal, "--count", 5)
    assert (status, result["completed"]) == (0, 10)


@board_test
async def a_run_can_be_watched_and_stopped(dut):
    board = await powered(dut)
    assert await answer(board, "n1000000\r") == "ok"
    assert await answer(board, "r\r") == "running"
    for command in ("\r", "s8\r", "r\r"):
        assert (await answer(board, command)).startswith("running xpu0=")
    assert board.lit() == {"link"}
    assert await answer(board, "q\r") == "ok"
    verdict, lines = await read_report(board.terminal)
    assert (verdict, lines["run"]["size"], board.lit()) == ("STOPPED", 250, {"link"})


@board_test
async def a_stuck_run_says_so_once_and_shows_a_failure(dut):
    board = await powered(dut)
    for command in ("o0\r", "l1\r", "n6\r"):  # a slow run outlasts the patience, and is not stuck
        assert await answer(board, command) == "ok"
    assert await answer(board, "r\r") == "running"
    assert (await board.terminal.read_line()).startswith("run ")
    verdict, lines = await read_report(board.terminal)
    assert verdict == "PASS"
    assert lines["xpu0"]["cycles"] > PATIENCE

    await Timer(1, "us")
    dut.fault_deaf.value = 1
    await board.power_up()
    start = get_sim_time("ns")
    await RisingEdge(dut.led_1)
    assert PATIENCE < (get_sim_time("ns") - start) / 20 < 2 * PATIENCE
    for line in (BANNER, "self-test", "stuck: no transaction completes"):
        assert await board.terminal.read_line() == line
    assert await answer(board, "\r") == "running xpu0=0 xpu1=100"
    assert board.lit() == {"failed", "link"}


@board_test
async def the_self_test_runs_whenever_the_link_comes_up(dut):
    board = await powered(dut)
    assert await answer(board, "n1000000\r") == "ok"
    assert await answer(board, "r\r") == "running"
    dut.fault_down.value = 1
    assert (await read_report(board.terminal))[0] == "STOPPED"
    assert await board.terminal.read_line() == "waiting for the link"
    status, result = await podlink_measure(board.terminal)
    assert (status, board.lit()) == (1, set())
    assert "is down" in result["error"]
    dut.fault_down.value = 0
    assert await board.terminal.read_line() == "self-test"
    verdict, lines = await read_report(board.terminal)
    assert (verdict, lines["xpu0"]["completed"], board.lit()) == ("PASS", 100, {"passed", "link"})


@board_test
async def measure_takes_over_from_a_run_and_reports_exact_figures(dut):
    board = await powered(dut)
    await board.terminal.write("n1000000\rr\r")
    options = ("--pattern", "pair", "--size", 64, "--load", 0.25, "--count", 50)
    status, result = await podlink_measure(board.terminal, *options)
    assert (status, result["ok"], result["completed"]) == (0, True, 50)
    assert result["cycles"] == 49 * 32 + 11
    assert abs(result["goodput_gbps"] - 50 * 64 * 8 / result["cycles"] / 20) < 1e-9
    assert result["latency_cycles"] == {"min": 10, "mean": 10, "max": 10}
    assert result["latency_ns"] == {"min": 200, "mean": 200, "max": 200}
    assert result["counters"].keys() == {"memory0", "memory1"}


@board_test
async def measure_names_a_failure(dut):
    board = await powered(dut)
    dut.fault_refuse.value = 1
    await Timer(1, "us")
    status, text = await podlink_measure(board.terminal, "--count", 5, as_json=False)
    assert (status, board.lit()) == (1, {"failed", "link"})
    assert text.splitlines()[-1].startswith("FAIL: XPU 0 had ")
    assert text.endswith("failed transactions, the first as DENIED\n")


def test_console(tmp_path):
    faults = {
        "down": lambda part: part("").up.eq(0),
        "deaf": lambda part: part("generator0").rsp_i.valid.eq(0),
        "refuse": lambda part: part("memory1").rsp_o.p.status.eq(Status.DENIED),
    }
    design = Direct(DesignConfig(baud=FAST_BAUD))
    run_top(SimulatedBoard(find_board("ulx3s_85f").platform(), design, faults), __name__, tmp_path)
