"""Talks to a simulated board's console, by hand or through `podlink measure`."""

import json
import os
import select
import subprocess
import sys
import tty

import cocotb
from cocotb.triggers import Timer

VERDICTS = ("PASS", "FAIL", "STOPPED")


async def read_report(terminal):
    """The next report: its verdict, and the numbers of each line by the line's first word."""
    lines = {}
    while (line := await terminal.read_line()) not in VERDICTS:
        head, *words = line.split()
        lines[head] = {k: int(v) for k, _, v in (word.partition("=") for word in words) if v}
    return line, lines


async def podlink_measure(terminal, *options, as_json=True):
    """Runs the command on a pseudo-terminal that leads to `terminal`: its status and output."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    command = [sys.executable, "-m", "podlink_cli", "measure", "--port", os.ttyname(theirs)]
    command += ["--timeout", "120", *map(str, options), *["--json"] * as_json]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        # The board stands still until the command has started.
        while process.poll() is None and not select.select([ours], [], [], 0.1)[0]:
            pass
        while process.poll() is None:
            if select.select([ours], [], [], 0)[0]:
                await terminal.write(os.read(ours, 256))
            await Timer(20 * terminal.bit_ps, "ps")
            while not terminal.received.empty():
                os.write(ours, bytes([terminal.received.get_nowait()]))
    finally:
        process.kill()
        output = process.communicate()[0]
        os.close(ours)
        os.close(theirs)
    cocotb.log.info("podlink measure %s\n%s", " ".join(map(str, options)), output)
    return process.returncode, json.loads(output) if as_json else output
