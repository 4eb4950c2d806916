"""Runs a design's traffic generators, for a person at a terminal or for ``podlink measure``."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import view
from podlink.lib.stream import forward
from podlink.memory.traffic import LIMITS, Mix, Pattern, Settings, control_signature

from ..design import DesignConfig
from ..serial import Printer, UartReceiver, UartTransmitter
from . import protocol
from .messages import messages
from .parser import NUMBER_BITS, LineParser

SELF_TEST = {
    "pattern": Pattern.UNIFORM,
    "op": Mix.MIXED,
    "size": 250,
    "load": 100,
    "count": 100,
    "seed": 1,
}
"""The settings of the self-test."""


class Console(wiring.Component):
    """The serial console of the design ``name``. It has a ``control`` for each of ``xpus``.

    Each time ``ready`` rises, it runs the self-test and prints the report; while ``ready`` is low,
    no run starts and one under way is stopped. ``passed`` and ``failed`` show the last run's
    verdict. ``counters`` maps the name of each part to the values to print for it, by name; each
    of their bits costs logic, so pass a slice of a counter that stays small.

    A run that completes nothing for ``patience`` cycles, by default a second, is stuck. The console
    says so once, and shows ``failed`` for as long as that lasts.
    """

    rx: Signal
    tx: Signal
    ready: Signal
    control: Any
    passed: Signal
    failed: Signal

    def __init__(
        self,
        config: DesignConfig,
        *,
        name: str,
        width: int,
        xpus: Sequence[int],
        counters: Mapping[str, Mapping[str, Value]],
        patience: int | None = None,
    ) -> None:
        self._patience = patience or config.clock_hz
        self.config, self._xpus, self._counters = config, xpus, counters
        self._identity = (
            f"podlink {name} protocol={protocol.PROTOCOL} width={width} clock_hz={config.clock_hz}"
        )
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "ready": In(1),
                "control": Out(control_signature()).array(len(xpus)),
                "passed": Out(1),
                "failed": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings = view(Settings, reset_less=True)
        token = Signal(NUMBER_BITS, reset_less=True)
        results = [control.results for control in self.control]
        by_xpu = dict(zip(self._xpus, results, strict=True))
        texts = messages(self._identity, token, settings, by_xpu, self._counters)
        m.submodules.receiver = receiver = UartReceiver(self.config.divisor)
        m.submodules.parser = parser = LineParser()
        m.submodules.printer = printer = Printer(texts)
        m.submodules.transmitter = transmitter = UartTransmitter(self.config.divisor)
        forward(m, receiver.o, parser.i)
        forward(m, printer.o, transmitter.i)
        m.d.comb += [
            receiver.rx.eq(self.rx),
            parser.lost.eq(receiver.dropped),
            self.tx.eq(transmitter.tx),
        ]

        start = Signal()
        running = Signal()  # from a start until its report
        busy = Signal()
        stopped = Signal()
        faulty = Signal()
        reported = Signal()  # the results are those of a run that has ended
        for control in self.control:
            m.d.comb += [
                control.settings.eq(settings),
                control.start.eq(start),
                control.stop.eq(stopped),
            ]
        stuck = self._watch(m, busy, results)
        m.d.sync += [
            start.eq(0),
            busy.eq(Cat(control.busy for control in self.control).any()),
            faulty.eq(Cat(Cat(each.failed, each.mismatches) for each in results).any()),
            self.passed.eq(reported & ~faulty & ~stopped & self.ready),
            self.failed.eq(reported & faulty | stuck),
        ]
        test_due, wait_due = Signal(init=1), Signal(init=1)
        stuck_due = Signal()
        with m.If(~stuck):
            m.d.sync += stuck_due.eq(1)
        with m.If(self.ready):
            m.d.sync += wait_due.eq(1)
        with m.Else():
            m.d.sync += [test_due.eq(1), stopped.eq(stopped | busy)]

        def say(message: str) -> None:
            m.d.comb += [printer.i.valid.eq(1), printer.i.payload.eq(printer.index[message])]

        def run(message: str) -> None:
            m.d.sync += [start.eq(1), running.eq(1), stopped.eq(0), reported.eq(0)]
            say(message)

        def report() -> None:
            say("report")
            m.next = "verdict"

        def obey(command: Any) -> None:
            """Answers a command that is well formed."""
            with m.Switch(Cat(command.letter, command.has_number)):
                for name, letter in protocol.SETTING_LETTERS.items():
                    low, high = LIMITS[name]
                    with m.Case(_code(letter, has_number=True)):
                        with m.If(running):
                            say("running")
                        with m.Elif(_within(command.number, low, high)):
                            m.d.sync += Value.cast(settings[name]).eq(command.number)
                            m.d.sync += reported.eq(0)
                            say("ok")
                with m.Case(_code(protocol.IDENTIFY), _code(protocol.IDENTIFY, has_number=True)):
                    m.d.sync += token.eq(command.number)
                    say("identity")
                with m.Case(_code(protocol.COUNTERS)):
                    say("counters")
                with m.Case(_code(protocol.STOP)):
                    m.d.sync += stopped.eq(stopped | busy)
                    say("ok")
                with m.Case(_code(protocol.RUN), 0):
                    with m.If(running):
                        say("running")
                    with m.Elif(~self.ready):
                        say("waiting")
                    with m.Elif(command.letter != 0):
                        run("started")
                    with m.Elif(reported):
                        report()
                    with m.Else():
                        say("ok")

        # A message takes far longer to print than ``busy`` takes to follow ``start``.
        with m.If(printer.i.ready), m.FSM():
            with m.State("greet"):
                say("greeting")
                m.next = "serve"
            with m.State("serve"):
                with m.If(running & ~busy):
                    m.d.sync += [running.eq(0), reported.eq(1)]
                    report()
                with m.Elif(stuck & stuck_due):
                    m.d.sync += stuck_due.eq(0)
                    say("stuck")
                with m.Elif(~running & ~self.ready & wait_due):
                    m.d.sync += wait_due.eq(0)
                    say("waiting")
                with m.Elif(~running & self.ready & test_due):
                    m.d.sync += [test_due.eq(0), settings.eq(Settings.const(SELF_TEST))]
                    run("self-test")
                with m.Elif(parser.o.valid):
                    m.d.comb += parser.o.ready.eq(1)
                    say("help")
                    with m.If(~parser.o.p.bad):
                        obey(parser.o.p)
            with m.State("verdict"):
                with m.If(faulty):
                    say("failed")
                with m.Elif(stopped):
                    say("stopped")
                with m.Else():
                    say("passed")
                m.next = "serve"
        return m

    def _watch(self, m: Module, busy: Signal, results: Sequence[Any]) -> Value:
        """Whether a run is stuck."""
        parities = Cat(each.completed[0] for each in results)
        before = Signal(len(parities), reset_less=True)
        left = Signal(signed(self._patience.bit_length() + 1), init=self._patience)
        stuck: Any = left[-1]
        m.d.sync += before.eq(parities)
        with m.If(~busy | (parities != before)):
            m.d.sync += left.eq(self._patience)
        with m.Elif(~stuck):
            m.d.sync += left.eq(left - 1)
        return stuck


def _code(letter: str, *, has_number: bool = False) -> int:
    return ord(letter) | has_number << 7


def _within(number: Value, low: int, high: int) -> Value:
    """``low`` is 0 or 1. The high bits are tested apart, which spares a long carry chain."""
    bits = high.bit_length()
    return (number[bits:] == 0) & (number[:bits] <= high) & ((number != 0) | (low == 0))
