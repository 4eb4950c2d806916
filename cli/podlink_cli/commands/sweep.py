"""Run a grid over any scenario keys into one CSV file."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from podlink_flow.errors import InputError

from . import Outcome, add_jobs_option, add_scenario, key_and_value


def add_arguments(parser: ArgumentParser) -> None:
    add_scenario(parser)
    parser.add_argument(
        "--over",
        type=key_and_value,
        action="append",
        required=True,
        metavar="KEY=VALUES",
        help="vary a key, as in --over link.delay_ns=10,50 or --over seed=1..8; may be repeated",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE.csv",
        help="a row for each point; those that it has already are not run again",
    )
    add_jobs_option(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead")


def execute(args: Namespace) -> Outcome:
    from podlink_sim.sweep import sweep

    keys = [key for key, _ in args.over]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"--over: {twice[0]} is given twice; put commas between its values")
    where = {"jobs": args.jobs, "scheduler": args.scheduler}
    done = sweep(args.scenario, dict(args.over), args.output, dict(args.settings), **where)
    text = f"{done.output} has all {done.points:,} points"
    text += f", {done.kept:,} of them from before" * (done.kept > 0)
    text += f", beside {done.others:,} rows of other scenarios" * (done.others > 0)
    text += f"; {done.failed:,} failed, and the column `error` says why" * (done.failed > 0)
    return Outcome(asdict(done), text, done.ok)
