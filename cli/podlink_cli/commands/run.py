"""Simulate one pod."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from . import Outcome, add_scenario


def add_arguments(parser: ArgumentParser) -> None:
    add_scenario(parser)
    add_file_options(parser)


def add_file_options(parser: ArgumentParser) -> None:
    """Adds the options that ``run`` and ``demo`` share."""
    files = {
        "--pcap": "write each Ethernet frame that an XPU sent",
        "--flits": "write each TL flit of a UALink pod as text",
        "--log": "write a line of CSV for each transaction",
        "--waves": "write every signal as VCD; this grows quickly, so keep the run short",
    }
    for option, purpose in files.items():
        parser.add_argument(option, type=Path, metavar="FILE", help=purpose)


def output_files(args: Namespace) -> dict[str, Any]:
    """The files that those options name."""
    return {name: getattr(args, name) for name in ("pcap", "flits", "log", "waves")}


def execute(args: Namespace) -> Outcome:
    from podlink_sim.pod import run
    from podlink_sim.pod.report import report

    result = run(args.scenario, dict(args.settings), **output_files(args))
    return Outcome(result.as_dict(), report(result), result.ok)
