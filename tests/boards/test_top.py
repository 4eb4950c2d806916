"""The top, the serial port and the printer, with a design that does little else."""

import random
from typing import ClassVar

import cocotb
import pytest
from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import io
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, RisingEdge, Timer

from podlink_boards.boards import find_board
from podlink_boards.design import Design, DesignConfig
from podlink_boards.pll import PllOutput
from podlink_boards.serial import Printer, UartReceiver, UartTransmitter
from podlink_boards.simulation import SimulatedBoard
from podlink_sim.cocotb import bench_parameters

from .bench import FAST_BAUD, Board, run_top


class Decimal(Design):
    """After each fourth byte, prints the last four as a number."""

    def elaborate(self, platform):
        m = Module()
        self.word, count, dropped = Signal(32), Signal(2), Signal(4)
        m.submodules.rx = rx = UartReceiver(self.config.divisor)
        m.submodules.tx = tx = UartTransmitter(self.config.divisor)
        m.submodules.printer = printer = Printer(
            {"hello": ["hello\n"], "word": ["word ", self.word, ", dropped ", dropped, "\n"]}
        )
        greeted, due = Signal(), Signal(init=1)
        m.d.comb += [rx.rx.eq(self.uart_rx), self.uart_tx.eq(tx.tx), rx.o.ready.eq(1)]
        m.d.comb += [tx.i.valid.eq(printer.o.valid), tx.i.payload.eq(printer.o.payload)]
        m.d.comb += [printer.o.ready.eq(tx.i.ready), printer.i.valid.eq(due)]
        m.d.comb += [printer.i.payload.eq(greeted), self.leds.eq(self.word)]
        m.d.sync += dropped.eq(dropped + rx.dropped)
        with m.If(printer.i.ready):
            m.d.sync += [due.eq(0), greeted.eq(1)]
        with m.If(rx.o.valid):
            m.d.sync += [self.word.eq(Cat(rx.o.payload, self.word)), count.eq(count + 1)]
            m.d.sync += due.eq(count == 3)
        return m


class DecimalWithDdr(Decimal):
    """Also sends back what arrives on the Ethernet port's data pins."""

    RESOURCES: ClassVar = ("eth_rgmii",)

    def pll_outputs(self):
        return super().pll_outputs() | {"tx": PllOutput(125), "late": PllOutput(125, phase=90)}

    def attach(self, m, platform, clocks):
        eth = platform.request("eth_rgmii", dir="-")
        clocks.from_pin("rx", eth.rx_clk, 125)
        m.submodules.rxd = rxd = io.DDRBuffer("i", eth.rx_data, i_domain="rx")
        m.submodules.txd = txd = io.DDRBuffer("o", eth.tx_data, o_domain="rx")
        m.submodules.mdio = mdio = io.Buffer("io", eth.mdio)
        m.d.comb += [txd.o.eq(rxd.i), mdio.o.eq(1), mdio.oe.eq(self.leds.link)]


async def greeted(dut):
    board = Board(dut, bench_parameters())
    await board.power_up()
    assert await board.terminal.read_line() == "hello"
    return board


async def printed(board, word):
    await board.terminal.write(word.to_bytes(4, "big"))
    return await board.terminal.read_line()


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def numbers_are_printed_in_decimal(dut):
    board = await greeted(dut)
    for word in [0, 9, 10, 10**9, 2**32 - 1, *(random.getrandbits(n) for n in range(2, 33, 3))]:
        assert await printed(board, word) == f"word {word}, dropped 0"
        assert board.lit() == {
            n for i, n in enumerate(["passed", "failed", "link"]) if word >> i & 1
        }


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def a_glitch_is_ignored_and_a_break_is_one_dropped_byte(dut):
    board = await greeted(dut)
    for low_ns in (20, 5000):
        dut.uart_rx.value = 0
        await Timer(low_ns, "ns")
        dut.uart_rx.value = 1
        await Timer(1, "us")
    assert await printed(board, 7) == "word 7, dropped 1"


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def a_fault_holds_while_its_input_is_high(dut):
    board = await greeted(dut)
    dut.fault_stuck.value = 1
    assert await printed(board, 1) == f"word {2**31 + 1}, dropped 0"
    dut.fault_stuck.value = 0
    assert await printed(board, 1) == "word 1, dropped 0"


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def the_reset_button_restarts_the_design(dut):
    board = await greeted(dut)
    await printed(board, 7)
    await Timer(1, "us")
    board.hold_reset(True)
    await Timer(100, "ns")
    assert board.lit() == set()
    board.hold_reset(False)
    assert await board.terminal.read_line() == "hello"


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def ddr_pins_carry_a_nibble_on_each_edge(dut):
    await greeted(dut)
    Clock(dut.eth_rgmii_rx_clk, 8, "ns").start()
    sent, seen = [random.getrandbits(4) for _ in range(60)], []
    for n, nibble in enumerate(sent):
        await (RisingEdge if n % 2 else FallingEdge)(dut.eth_rgmii_rx_clk)
        await Timer(2, "ns")
        dut.eth_rgmii_rx_data.value = nibble
        seen.append(int(dut.eth_rgmii_tx_data.value))
    assert seen[9:] == sent[:-9]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def ice40_waits_for_its_block_rams(dut):
    board = Board(dut, bench_parameters())
    for _ in range(2):
        await board.power_up()
        locked = get_sim_time("us")
        await FallingEdge(dut.uart_tx)
        assert 15 < get_sim_time("us") - locked < 15.5
        assert await board.terminal.read_line() == "hello"


@pytest.mark.parametrize(
    ("board", "design", "tests", "clocks"),
    [
        ("ecpix5_85", DecimalWithDdr, r"\.(?!ice40)\w+$", [(50, 0), (125, 0), (125, 90)]),
        ("genesys2", Decimal, "reset_button", [(50, 0)]),
        ("ice40_hx8k_b_evn", Decimal, "ice40", [(50.25, 0)]),
    ],
)
def test_top(board, design, tests, clocks, tmp_path):
    faults = {"stuck": lambda part: part("").word[31].eq(1)}
    top = SimulatedBoard(find_board(board).platform(), design(DesignConfig(baud=FAST_BAUD)), faults)
    assert [(clock.mhz, clock.phase) for clock in top.pinout.clocks.values()] == clocks
    run_top(top, __name__, tmp_path, tests=tests)
