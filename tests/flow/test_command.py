"""The frame that every subcommand shares."""

import errno
import json
import os
import signal
import subprocess
import sys

import pytest

from podlink_cli.commands import Outcome, gen
from podlink_flow import progress
from podlink_flow.errors import InputError, RunError

COMMAND = [sys.executable, "-m", "podlink_cli"]


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (InputError("width is odd"), 2, "width is odd"),
        (RunError("the pod is stuck"), 1, "the pod is stuck"),
        (PermissionError(errno.EACCES, "Permission denied", "a.log"), 2, "a.log: Permission"),
        (OSError(errno.ENOSPC, "No space left", "a.log"), 1, "No space left"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (KeyError("slip"), 1, "PODLINK_DEBUG=1"),
    ],
)
def test_an_error_is_one_line_and_a_status(podlink, monkeypatch, error, status, words):
    def execute(args):
        raise error

    monkeypatch.setattr(gen, "execute", execute)
    got, out, err = podlink("gen")
    assert (got, out, err.count("\n")) == (status, "", 1)
    assert words in err
    got, out, _ = podlink("gen", "--json")
    assert got == status
    assert json.loads(out) == {"ok": False, "error": err.removeprefix("podlink: ").strip()}


@pytest.mark.parametrize("arguments", [("gen", "--json"), ("--json", "gen")])
def test_json_is_all_that_reaches_stdout(podlink, monkeypatch, arguments):
    def execute(args):
        print("chatter")
        progress.step("compiling 100%")
        for n in range(1000):
            progress.update(f"cycle {n}")
        return Outcome({"answer": 42}, "forty-two", ok=False)

    monkeypatch.setattr(gen, "execute", execute)
    status, out, err = podlink(*arguments)
    assert (status, json.loads(out)) == (1, {"answer": 42})
    assert err.startswith("chatter\ncompiling 100%\n")
    assert err.count("cycle") < 10


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "COMMAND"),
        (("generate",), "gen"),
        (("gen", "crc32", "--set", "width"), "KEY=VALUE"),
        (("gen", "crc32", "--colour"), "--colour"),
        (("synth", "crc32", "--target", "ice40"), "ecp5"),
        (("synth", "crc32", "--seed", "-4"), "seed must be"),
        (("tools", "remove"), "install"),
    ],
)
def test_bad_arguments_exit_with_2(podlink, arguments, words):
    status, out, err = podlink(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_help_imports_nothing_heavy():
    code = "import sys, podlink_cli.main as m; m.build_parser(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "podlink_cli.commands.gen" in modules
    assert not {"amaranth", "cocotb", "numpy", "rattler"} & set(modules)


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "gen", "crc32", "--list"], stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_ctrl_c_ends_an_export_without_a_traceback(tmp_path):
    arguments = ["gen", "crossbar", "--set", "ports=16", "--set", "width=512", "-o", tmp_path]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "generating podlink_crossbar\n"
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "podlink: interrupted\n"
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())
