"""The conversation with a design's console."""

import os
import random
import re
import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress

from podlink.memory.traffic import ATOMIC_BYTES, LIMITS
from podlink_flow.errors import InputError, RunError
from podlink_flow.progress import update

from ..console import protocol
from .line import SerialLine
from .result import Measurement, XpuResult
from .settings import check_number, check_whole, encode

_VERDICTS = (protocol.PASSED, protocol.FAILED, protocol.STOPPED)


def measure(
    port: str | os.PathLike[str],
    *,
    pattern: str = "uniform",
    op: str = "write",
    size: int | None = None,
    load: float = 1.0,
    count: int = 10_000,
    seed: int = 1,
    baud: int = 115_200,
    timeout: float = 5.0,
) -> Measurement:
    """Runs traffic on the board at the serial device ``port``, and returns what it measured.

    ``size`` is 256 by default, and 8 for atomics. ``timeout`` is the seconds that the board may
    take over an answer, and that a run may go without progress.

    Raises ``InputError`` for a bad setting or a port that cannot be opened, and ``RunError`` if the
    board does not answer as it should. A run that fails is returned, with ``ok`` false.
    """
    if size is None:
        size = ATOMIC_BYTES if op == "atomic" else LIMITS["size"][1]
    settings = dict(pattern=pattern, op=op, size=size, load=load, count=count, seed=seed)
    numbers = encode(settings)
    check_whole("baud", baud, 300, 100_000_000)
    check_number("timeout", timeout, 0.1, 3600)

    with closing(SerialLine(os.fspath(port), baud, timeout)) as line:
        design, identity = _identify(line)
        _configure(line, numbers)
        try:
            xpus, verdict = _run(line, numbers)
        except KeyboardInterrupt:
            with suppress(RunError):
                line.send(protocol.STOP)
            raise
        counters = _counters(line)

    complaints = [complaint for xpu in xpus for complaint in xpu.complaints()]
    if verdict == protocol.STOPPED:
        complaints.append("the link went down during the run")
    elif not complaints:
        if verdict != protocol.PASSED or any(xpu.completed not in (0, count) for xpu in xpus):
            complaints.append("the board's verdict does not fit its figures")
        elif not any(xpu.completed for xpu in xpus):
            raise InputError(f"no XPU on this board sends in the pattern {pattern}; try uniform")
    return Measurement(
        design=design,
        width=identity["width"],
        clock_mhz=identity["clock_hz"] / 1e6,
        settings=settings,
        xpus=xpus,
        counters=counters,
        error="; ".join(complaints) or None,
    )


def _greet(line: SerialLine) -> str:
    """The console's identity line. A token tells it from any that an earlier user asked for.

    A console that is still answering that user may drop the question, so it is repeated.
    """
    deadline = line.deadline()
    token, text = random.SystemRandom().randrange(500_000), None
    while text is None or not text.endswith(f" token={token}"):
        if text is None:
            token += 1
            line.send(f"!\r{protocol.IDENTIFY}{token}")  # ! spoils a command left half typed
        text = line.read(deadline, _quiet(line))
    return text


def _quiet(line: SerialLine) -> float:
    """The seconds of silence after which the console is asked again."""
    return min(1.0, line.timeout / 4)


def _identify(line: SerialLine) -> tuple[str, dict[str, int]]:
    """The design's name and numbers."""
    text = _greet(line)
    if not (found := re.match(r"podlink ([\w-]+) protocol=(\d+) ", text, re.ASCII)):
        raise line.garbled(text)
    if found[2] != str(protocol.PROTOCOL):
        raise RunError(
            f"{line.device} speaks protocol {found[2]}, and this podlink {protocol.PROTOCOL}; "
            "build the bitstream again"
        )
    identity = _fields(line, text, skip=2, names=("protocol", "width", "clock_hz", "token"))
    if not identity["clock_hz"]:
        raise line.garbled(text)
    return found[1], identity


def _configure(line: SerialLine, numbers: Mapping[str, int]) -> None:
    """Stops any run that is under way, and makes the settings."""
    deadline = time.monotonic() + line.timeout
    _ask(line, protocol.STOP, protocol.OK)
    for name, letter in protocol.SETTING_LETTERS.items():
        while _ask(line, f"{letter}{numbers[name]}", protocol.OK, protocol.RUNNING) != protocol.OK:
            if time.monotonic() > deadline:
                raise RunError(f"an earlier run on {line.device} does not end; reset the board")


def _run(line: SerialLine, numbers: Mapping[str, int]) -> tuple[tuple[XpuResult, ...], str]:
    """Each XPU's results, and the verdict."""
    if _ask(line, protocol.RUN, protocol.RUNNING, protocol.WAITING) == protocol.WAITING:
        raise RunError(f"the link on {line.device} is down; check the cable and the other board")
    if _fields(line, _await_report(line), names=numbers) != numbers:
        raise RunError(f"the link on {line.device} came up afresh, which ran the self-test; retry")
    xpus = []
    while (text := line.expect()) not in _VERDICTS or not xpus:
        if not (found := re.match(r"xpu(\d{1,5}) ", text, re.ASCII)) or len(xpus) > 256:
            raise line.garbled(text)
        xpus.append(XpuResult(xpu=int(found[1]), **_fields(line, text, names=protocol.RESULTS)))
    return tuple(xpus), text


def _await_report(line: SerialLine) -> str:
    """The first line of the report. The run may take any time, as long as it makes progress."""
    progress, moved_at = None, time.monotonic()
    while True:
        text = line.read(line.deadline(), _quiet(line))
        if text is None or text == protocol.STUCK:
            text = _ask(line, "", protocol.RUNNING, "run ", "podlink ", protocol.SELF_TESTING)
        if text.startswith("run "):
            return text
        if "podlink " in text or text == protocol.SELF_TESTING:
            raise RunError(f"the board on {line.device} was reset during the run")
        if not text.startswith(protocol.RUNNING):
            raise line.garbled(text)
        if (completed := sum(_fields(line, text).values())) != progress:
            progress, moved_at = completed, time.monotonic()
            update(f"{completed:,} transactions")
        elif time.monotonic() - moved_at > line.timeout:
            raise RunError(
                f"the run on {line.device} hangs: nothing has completed for {line.timeout:g} s, "
                f"after {completed:,} transactions; reset the board"
            )


def _counters(line: SerialLine) -> dict[str, dict[str, int]]:
    counters = {}
    text = _ask(line, protocol.COUNTERS, "counters ", protocol.OK)
    while text != protocol.OK:
        found = re.match(r"counters (\w+) ", text, re.ASCII)
        if not found or found[1] in counters:
            raise line.garbled(text)
        counters[found[1]] = _fields(line, text, skip=2)
        text = line.expect()
    return counters


def _ask(line: SerialLine, command: str, *answers: str) -> str:
    """The first line to start with one of ``answers``. Others may be news that nobody asked for."""
    line.send(command)
    text = line.expect(*answers, "error")
    if text.startswith("error"):
        raise RunError(f"{line.device} refused the command {command!r}; the line may be noisy")
    return text


def _fields(
    line: SerialLine, text: str, *, skip: int = 1, names: Collection[str] | None = None
) -> dict[str, int]:
    """The ``name=number`` words of ``text`` after its first ``skip``, which must be ``names``."""
    words = [re.fullmatch(r"(\w+)=(\d{1,20})", word, re.ASCII) for word in text.split()[skip:]]
    fields = {word[1]: int(word[2]) for word in words if word}
    if len(fields) != len(words) or (names is not None and fields.keys() != set(names)):
        raise line.garbled(text)
    return fields
