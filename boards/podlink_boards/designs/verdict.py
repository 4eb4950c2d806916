"""Judges traffic that never ends, and says so on the LEDs and the serial port."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from podlink.lib.stream import fire, forward

from ..design import DesignConfig
from ..serial import Printer, UartTransmitter

TOTAL_BITS = 48
"""The width of a count of traffic, which then lasts for months."""


class Verdict(wiring.Component):
    """Prints ``title``, and then after each round a line with the verdict and the ``totals``.

    The first round has at least ``first_round`` cycles. Each is twice as long as the last, up to
    about a second. A pulse on ``error`` is a failure, and so is a round in which one of the
    ``flows`` bits of ``progress`` was never high. A failure stands until reset.
    """

    error: Signal
    progress: Signal
    passed: Signal
    failed: Signal
    tx: Signal

    def __init__(
        self,
        config: DesignConfig,
        title: str,
        totals: Mapping[str, Any],
        *,
        flows: int,
        first_round: int,
    ) -> None:
        self.config, self.title, self.totals, self.first_round = config, title, totals, first_round
        members = {"error": In(1), "progress": In(flows), "passed": Out(1), "failed": Out(1)}
        super().__init__(members | {"tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        errors, stalls = Signal(16), Signal(16)  # both stop at their highest value
        totals = [part for name, value in self.totals.items() for part in (f" {name}=", value)]
        m.submodules.printer = printer = Printer(
            {
                "title": [f"{self.title}\n"],
                "pass": ["PASS", *totals, "\n"],
                "fail": ["FAIL errors=", errors, " stalls=", stalls, *totals, "\n"],
            }
        )
        m.submodules.uart = uart = UartTransmitter(self.config.divisor)
        forward(m, printer.o, uart.i)
        m.d.comb += self.tx.eq(uart.tx)

        def fail(tally: Signal) -> None:
            m.d.sync += [self.failed.eq(1), self.passed.eq(0)]
            with m.If(~tally.all()):
                m.d.sync += tally.eq(tally + 1)

        shortest = ceil_log2(self.first_round)
        timer = Signal(max(shortest + 1, self.config.clock_hz.bit_length()))
        length = Signal(len(timer) - shortest, init=1)  # one-hot, in units of the shortest round
        moved = Signal.like(self.progress)
        m.d.sync += [timer.eq(timer + 1), moved.eq(moved | self.progress)]
        with m.FSM():
            with m.State("title"):
                m.d.comb += [printer.i.valid.eq(1), printer.i.payload.eq(printer.index["title"])]
                with m.If(fire(printer.i)):
                    m.next = "round"
            with m.State("round"), m.If((timer[shortest:] & length).any()):
                m.d.sync += [timer.eq(0), moved.eq(0), self.passed.eq(~self.failed)]
                with m.If(~length[-1]):
                    m.d.sync += length.eq(length << 1)
                with m.If(~moved.all()):
                    fail(stalls)
                m.next = "report"
            with m.State("report"):
                m.d.comb += [printer.i.valid.eq(1), printer.i.payload.eq(printer.index["pass"])]
                with m.If(self.failed):
                    m.d.comb += printer.i.payload.eq(printer.index["fail"])
                m.d.sync += timer.eq(0)
                with m.If(fire(printer.i)):
                    m.next = "round"
        with m.If(self.error):
            fail(errors)
        return m
