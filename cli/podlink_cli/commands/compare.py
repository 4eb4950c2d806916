"""Run every fabric under equal conditions; print a table, and write a page of plots."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from . import Outcome, add_jobs_option, add_scenario


def add_arguments(parser: ArgumentParser) -> None:
    add_scenario(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("compare.html"),
        metavar="FILE.html",
        help="the page (default: compare.html)",
    )
    for option, purpose in (
        ("--fabrics", "only these, as in esun,ualink,rdma"),
        ("--only", "only these plots, of load, size, errors, trip, rails and area"),
    ):
        parser.add_argument(option, type=lambda text: text.split(","), metavar="A,B", help=purpose)
    parser.add_argument("--svg", type=Path, metavar="DIR", help="write each plot there too")
    add_jobs_option(parser)


def execute(args: Namespace) -> Outcome:
    from podlink_sim.compare import compare
    from podlink_sim.compare.report import report

    options = {name: getattr(args, name) for name in ("output", "fabrics", "only", "svg", "jobs")}
    comparison = compare(args.scenario, dict(args.settings), **options)
    return Outcome(comparison.as_dict(), report(comparison), comparison.ok)
