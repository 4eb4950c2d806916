"""Runs a design's traffic generators, for a person at a terminal or for ``podlink measure``."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import view
from podlink.lib.stream import forward
from podlink.memory.traffic import LIMITS, Mix, Pattern, Settings, control_signature

from ..design import DesignConfig
from ..serial import Printer, UartReceiver, UartTransmitter
from . import protocol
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

_HELP = "error; try r, q, c, or p, o, s, l, n or x and a number\n"


class Console(wiring.Component):
    """The serial console of the design ``name``. It has a ``control`` for each of ``xpus``.

    Each time ``ready`` rises, it runs the self-test and prints the report; while ``ready`` is low,
    no run starts and one under way is stopped. ``passed`` and ``failed`` show the last run's
    verdict. ``counters`` maps the name of each part to the values to print for it, by name; each
    of their bits costs logic, so pass a slice of a counter that stays small.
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
    ) -> None:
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
        m.submodules.receiver = receiver = UartReceiver(self.config.divisor)
        m.submodules.parser = parser = LineParser()
        m.submodules.printer = printer = Printer(self._messages(settings, token))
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
        results = [control.results for control in self.control]
        m.d.sync += [
            start.eq(0),
            busy.eq(Cat(control.busy for control in self.control).any()),
            faulty.eq(Cat(Cat(each.failed, each.mismatches) for each in results).any()),
            self.passed.eq(reported & ~faulty & ~stopped & self.ready),
            self.failed.eq(reported & faulty),
        ]
        test_due, wait_due = Signal(init=1), Signal(init=1)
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

    def _messages(self, settings: Any, token: Signal) -> dict[str, list[Any]]:
        report = _line("run", {name: settings[name] for name in protocol.SETTING_LETTERS})
        progress = {}
        for xpu, control in zip(self._xpus, self.control, strict=True):
            report += _line(f"xpu{xpu}", {n: control.results[n] for n in protocol.RESULTS})
            progress[f"xpu{xpu}"] = control.results.completed
        counters = [
            part
            for name, values in self._counters.items()
            for part in _line(f"counters {name}", values)
        ]
        plain = {
            "greeting": self._identity,
            "ok": protocol.OK,
            "started": protocol.RUNNING,
            "waiting": protocol.WAITING,
            "self-test": protocol.SELF_TESTING,
            "passed": protocol.PASSED,
            "failed": protocol.FAILED,
            "stopped": protocol.STOPPED,
        }
        return {name: [f"{text}\n"] for name, text in plain.items()} | {
            "help": [_HELP],
            "identity": _line(self._identity, {"token": token}),
            "running": _line(protocol.RUNNING, progress),
            "report": report,
            "counters": [*counters, f"{protocol.OK}\n"],
        }


def _line(head: str, values: Mapping[str, Any]) -> list[Any]:
    return [head, *(part for name, value in values.items() for part in (f" {name}=", value)), "\n"]


def _code(letter: str, *, has_number: bool = False) -> int:
    return ord(letter) | has_number << 7


def _within(number: Value, low: int, high: int) -> Value:
    """``low`` is 0 or 1. The high bits are tested apart, which spares a long carry chain."""
    bits = high.bit_length()
    return (number[bits:] == 0) & (number[:bits] <= high) & ((number != 0) | (low == 0))
