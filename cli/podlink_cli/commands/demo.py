"""Run a bundled pod of four XPUs, and explain the result."""

from argparse import ArgumentParser, Namespace

from . import Outcome, add_set_option
from .run import add_file_options, output_files


def add_arguments(parser: ArgumentParser) -> None:
    add_set_option(parser, "link.delay_ns=50")
    add_file_options(parser)


def execute(args: Namespace) -> Outcome:
    from podlink_sim.pod import demo
    from podlink_sim.pod.report import explanation

    result = demo(dict(args.settings), **output_files(args))
    return Outcome(result.as_dict(), explanation(result), result.ok)
