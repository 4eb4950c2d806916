"""What `podlink measure` does with bad settings, bad ports and boards that misbehave.

The board here is a script. test_console.py and test_pod.py run the command against the RTL.
"""

import json
import os
import random
import re
import select
import termios
import threading
import tty
from contextlib import contextmanager

import pytest
import serial

from podlink_boards.console.protocol import STUCK
from podlink_boards.measure import measure
from podlink_cli.main import main
from podlink_flow.errors import InputError, RunError

IDENTITY = "podlink pod protocol=1 width=64 clock_hz=50000000"
RUN = "run pattern=0 op=0 size=256 load=100 count=10000 seed=1"
XPU = (
    "xpu0 completed=10000 failed=0 status=0 mismatches=0 bytes=2560000 cycles=512000 "
    "latency_min=100 latency_max=300 latency_sum=2000000"
)
IDLE_XPU = re.sub(r"=\d+", "=0", XPU)
UNPLUG = object()


def report(*lines):
    return "\r\n".join(["running", *lines])


SOUND = {
    "!": "error",
    "i": IDENTITY + " token={}",
    "r": report(RUN, XPU, "PASS"),
    "c": "counters port0 requests_sent=7\r\nok",
}


@contextmanager
def board(answers, otherwise="ok"):
    """A pseudo-terminal whose far end answers each command by its letter."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    done = threading.Event()

    def serve():
        typed = b""
        with open(ours, "r+b", buffering=0) as port:
            while not done.is_set():
                if select.select([port], [], [], 0.01)[0]:
                    *commands, typed = (typed + port.read(256)).split(b"\r")
                    for command in map(bytes.decode, commands):
                        answer = answers.get(command[:1], otherwise)
                        if answer is UNPLUG:
                            return
                        if isinstance(answer, str):
                            answer = answer.replace("{}", command[1:]).encode("latin-1") + b"\r\n"
                        port.write(answer)

    (thread := threading.Thread(target=serve)).start()
    try:
        yield os.ttyname(theirs)
    finally:
        done.set()
        thread.join()
        os.close(theirs)


def test_a_run_as_text_and_as_json(capsys):
    with board(SOUND) as port:
        assert main(["measure", "--port", port, "--json"]) == 0
        result = json.loads(capsys.readouterr().out)
        assert main(["measure", "--port", port]) == 0
    assert result["goodput_gbps"] == pytest.approx(2.0)
    assert result["latency_ns"] == {"min": 2000, "mean": 4000, "max": 6000}
    assert result["counters"] == {"port0": {"requests_sent": 7}}
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["0", "10,000", "2.000", "100", "200.0", "300"] in lines
    assert lines[-1] == ["PASS"]


@pytest.mark.parametrize(
    "options",
    [
        "--size 0",
        "--size 257",
        "--size x",
        "--size 16 --op atomic",
        "--size 7 --op mixed",
        "--load 0",
        "--load 1.5",
        "--load nan",
        "--load 0.125",
        "--count 1000001",
        "--seed -1",
        "--pattern ring",
        "--op copy",
        "--baud 0",
        "--timeout inf",
    ],
)
def test_a_bad_setting_is_refused_before_the_port_is_opened(options, tmp_path, capsys):
    assert main(["measure", "--port", str(tmp_path / "none"), *options.split()]) == 2
    assert options.split()[0][2:] in capsys.readouterr().err


@pytest.mark.parametrize("setting", [{"size": 8.0}, {"count": True}, {"load": "1"}, {"op": ["x"]}])
def test_a_setting_of_the_wrong_type_is_refused(setting, tmp_path):
    with pytest.raises(InputError, match=f"^{next(iter(setting))} must"):
        measure(tmp_path / "none", **setting)


def test_a_port_that_cannot_be_used_is_named(tmp_path):
    (file := tmp_path / "file").write_text("keep")
    for path, cause in [
        (tmp_path / "none", "no such serial port"),
        (file, "cannot use this as a serial port"),
        (tmp_path, "Is a directory"),
    ]:
        with pytest.raises(InputError, match=f"^{re.escape(str(path))}: .*{cause}"):
            measure(path)
    assert file.read_text() == "keep"
    with board(SOUND) as port, serial.Serial(port, exclusive=True):
        with pytest.raises(InputError, match="another program"):
            measure(port)


def test_a_port_that_refuses_its_settings_is_named(monkeypatch):
    def refuse(*_):
        raise termios.error(22, "Invalid argument")

    with board(SOUND) as port:
        monkeypatch.setattr(termios, "tcsetattr", refuse)
        with pytest.raises(InputError, match=r"cannot use this as a serial port.*Invalid argument"):
            measure(port)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"", "was silent for 0.2 s"),
        (b"\xfe\x1b[2J" * 9, r"but sent '\\xfe\\x1b\[2J.* at 115200 baud"),
        ("podlink selftest ports=2", "but sent 'podlink selftest"),
    ],
)
def test_something_that_is_no_console(answer, message):
    with board({}, answer) as port, pytest.raises(RunError, match=message):
        measure(port, timeout=0.2)


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({"i": SOUND["i"].replace("protocol=1", "protocol=2")}, "speaks protocol 2"),
        ({"i": SOUND["i"].replace("50000000", "0")}, "garbled"),
        ({"s": "error"}, "refused the command 's256'"),
        ({"p": "running xpu0=4"}, "an earlier run .* does not end"),
        ({"r": "waiting for the link"}, "is down"),
        ({"r": "running", "": "running xpu0=4"}, "hangs.* after 4 transactions"),
        ({"r": report(STUCK), "": "running xpu0=0"}, "hangs.* after 0 transactions"),
        ({"r": "running", "": b""}, "was silent"),
        ({"r": report(IDENTITY)}, "was reset"),
        ({"r": report(RUN.replace("256", "250"), XPU, "PASS")}, "ran the self-test"),
        ({"r": report(RUN, XPU.replace("bytes", "bites"), "PASS")}, "garbled"),
        ({"r": report(RUN, "PASS")}, "garbled"),
        ({"r": report(RUN, XPU)}, "was silent"),
        ({"r": UNPLUG}, "lost the connection"),
    ],
)
def test_a_console_that_goes_wrong(answers, message):
    with board(SOUND | answers) as port, pytest.raises(RunError, match=message):
        measure(port, timeout=1)


@pytest.mark.parametrize(
    ("xpu", "verdict", "message"),
    [
        (XPU.replace("mismatches=0", "mismatches=3"), "FAIL", "XPU 0 had 3 wrong responses"),
        (IDLE_XPU.replace("failed=0 status=0", "failed=2 status=7"), "FAIL", "UNDELIVERABLE"),
        (XPU, "STOPPED", "the link went down"),
        (XPU.replace("completed=10000", "completed=9"), "PASS", "does not fit"),
    ],
)
def test_a_failed_run_has_status_1_and_its_figures(xpu, verdict, message, capsys):
    with board(SOUND | {"r": report(RUN, xpu, verdict)}) as port:
        assert main(["measure", "--port", port, "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert (result["ok"], len(result["xpus"])) == (False, 1)
    assert message in result["error"]


def test_a_pattern_without_a_sender_is_refused():
    with board(SOUND | {"r": report(RUN, IDLE_XPU, "PASS")}) as port:
        with pytest.raises(InputError, match="no XPU on this board sends"):
            measure(port)


def test_a_damaged_report_is_an_error_or_a_result():
    rng, errors = random.Random(1), 0
    for _ in range(60):
        text = list(SOUND["r"])
        text[rng.randrange(len("running\r\n"), len(text) - len("\r\nPASS"))] = chr(
            rng.randrange(256)
        )
        with board(SOUND | {"r": "".join(text)}) as port:
            try:
                assert list(measure(port, timeout=0.3).report())
            except RunError:
                errors += 1
    assert errors > 45
