"""Simulate one pod."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from . import Outcome, add_set_option


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "scenario",
        type=Path,
        nargs="?",
        metavar="SCENARIO.toml",
        help="the pod and its workload, in the keys of docs/scenarios.md; each has a default",
    )
    add_run_options(parser)


def add_run_options(parser: ArgumentParser) -> None:
    """Adds the options that ``run`` and ``demo`` share."""
    add_set_option(parser, "link.delay_ns=50")
    files = {
        "--pcap": "write each Ethernet frame that an XPU sent",
        "--flits": "write each TL flit of a UALink pod as text",
        "--log": "write a line of CSV for each transaction",
        "--waves": "write every signal as VCD; this grows quickly, so keep the run short",
    }
    for option, purpose in files.items():
        parser.add_argument(option, type=Path, metavar="FILE", help=purpose)


def output_files(args: Namespace) -> dict[str, Path | None]:
    """The files that those options name."""
    return {name: getattr(args, name) for name in ("pcap", "flits", "log", "waves")}


def execute(args: Namespace) -> Outcome:
    from podlink_sim.pod import run
    from podlink_sim.pod.report import report

    result = run(args.scenario, dict(args.settings), **output_files(args))
    return Outcome(result.as_dict(), report(result), result.ok)
