"""Everything that the console can say, for its printer."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Value

from . import protocol

_HELP = "error; try r, q, c, or p, o, s, l, n or x and a number"


def messages(
    identity: str,
    token: Value,
    settings: Any,
    results: Mapping[int, Any],
    counters: Mapping[str, Mapping[str, Value]],
) -> dict[str, list[Any]]:
    """The messages by name. ``results`` are by XPU, and ``counters`` by part."""
    report = _line("run", {name: settings[name] for name in protocol.SETTING_LETTERS})
    for xpu, figures in results.items():
        report += _line(f"xpu{xpu}", {name: figures[name] for name in protocol.RESULTS})
    progress = {f"xpu{xpu}": figures.completed for xpu, figures in results.items()}
    counts = [
        part for name, values in counters.items() for part in _line(f"counters {name}", values)
    ]
    plain = {
        "greeting": identity,
        "help": _HELP,
        "ok": protocol.OK,
        "started": protocol.RUNNING,
        "waiting": protocol.WAITING,
        "self-test": protocol.SELF_TESTING,
        "stuck": protocol.STUCK,
        "passed": protocol.PASSED,
        "failed": protocol.FAILED,
        "stopped": protocol.STOPPED,
    }
    return {name: [f"{text}\n"] for name, text in plain.items()} | {
        "identity": _line(identity, {"token": token}),
        "running": _line(protocol.RUNNING, progress),
        "report": report,
        "counters": [*counts, f"{protocol.OK}\n"],
    }


def _line(head: str, values: Mapping[str, Any]) -> list[Any]:
    return [head, *(part for name, value in values.items() for part in (f" {name}=", value)), "\n"]
