"""Run a bundled pod of four XPUs, and explain the result."""

from argparse import ArgumentParser, Namespace

from . import Outcome
from .run import add_run_options, output_files


def add_arguments(parser: ArgumentParser) -> None:
    add_run_options(parser)


def execute(args: Namespace) -> Outcome:
    from podlink_sim.pod import demo
    from podlink_sim.pod.report import explanation

    result = demo(dict(args.settings), **output_files(args))
    return Outcome(result.as_dict(), explanation(result), result.ok)
