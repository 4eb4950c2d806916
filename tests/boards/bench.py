"""Runs a board's top under cocotb, from its pins inward."""

import cocotb
from cocotb.clock import Clock
from cocotb.queue import Queue
from cocotb.triggers import FallingEdge, Timer

from podlink_boards.boards import find_board, make_design
from podlink_boards.simulation import SimulatedBoard
from podlink_sim.cocotb import run_bench

FAST_BAUD = 12_500_000  # four cycles to a bit at 50 MHz


def simulated(board, design, settings=None, faults=None):
    """The top that `podlink build --board BOARD --design DESIGN` builds, with a fast UART."""
    component = make_design(design, {"baud": FAST_BAUD, **(settings or {})})
    return SimulatedBoard(find_board(board).platform(), component, faults)


def run_top(top, module, directory, **options):
    """Runs the cocotb tests of `module`, which make a `Board(dut, bench_parameters())`."""
    run_bench(top, module, directory, parameters=top.pinout, **options)


class Terminal:
    """The far end of a serial port. It wakes only for bits, so an idle line costs no time."""

    def __init__(self, rx, tx, baud):
        self.rx, self.tx, self.bit_ps = rx, tx, round(1e12 / baud)
        self.received = Queue()
        rx.value = 1
        cocotb.start_soon(self._listen())

    async def _listen(self):
        while True:
            await FallingEdge(self.tx)
            await Timer(self.bit_ps // 2, "ps")
            byte = 0
            for bit in range(9):
                await Timer(self.bit_ps, "ps")
                byte |= int(self.tx.value) << bit
            assert byte >> 8, "a byte has no stop bit"
            self.received.put_nowait(byte & 0xFF)

    async def write(self, data):
        for byte in data.encode() if isinstance(data, str) else data:
            for bit in range(10):
                self.rx.value = (0x200 | byte << 1) >> bit & 1
                await Timer(self.bit_ps, "ps")

    async def read_line(self):
        line = bytearray()
        while not line.endswith(b"\n"):
            line.append(await self.received.get())
        cocotb.log.info("UART: %s", text := line.decode().rstrip())
        return text


class Board:
    """A `SimulatedBoard` whose ports start with `prefix`. It is dark until `power_up`."""

    def __init__(self, dut, pinout, prefix=""):
        self.dut, self.pinout, self.prefix = dut, pinout, prefix
        self.clocks_run = False
        self.terminal = Terminal(self.pin("uart_rx"), self.pin("uart_tx"), pinout.baud)
        self.pin("pll_locked").value = 0
        self.hold_reset(False)
        for port in dut._keys():
            if port.startswith(f"{prefix}fault_"):
                dut[port].value = 0

    def pin(self, name):
        return self.dut[self.prefix + name]

    def hold_reset(self, held):
        """Presses or releases the reset button, if there is one."""
        if self.pinout.reset:
            name, level = self.pinout.reset
            self.pin(name).value = level if held else 1 - level

    async def power_up(self):
        """Starts the PLL's clocks and lets it lock. A second call is a loss of lock."""
        if not self.clocks_run:
            self.clocks_run = True
            for name, clock in self.pinout.clocks.items():
                cocotb.start_soon(self._run_clock(name, clock))
        self.pin("pll_locked").value = 0
        await Timer(200, "ns")
        self.pin("pll_locked").value = 1

    async def _run_clock(self, name, clock):
        period = 2 * round(5e5 / clock.mhz)
        await Timer(1 + round(period * clock.phase / 360), "ps")
        Clock(self.pin(name), period, "ps", impl="gpi").start()

    def lit(self):
        """Which of the LEDs `passed`, `failed` and `link` are lit."""
        leds = self.pinout.leds.items()
        return {name for name, (pin, on) in leds if self.pin(pin).value == on} - {"alive"}
