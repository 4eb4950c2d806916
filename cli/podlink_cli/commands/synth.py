"""Place and route a core on an FPGA, and report its area and clock rate."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from podlink_boards.targets import TARGETS
from podlink_flow import catalogue

from . import Outcome, add_set_option


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("core", metavar="CORE", help=", ".join(catalogue.CORES))
    add_set_option(parser, "width=64")
    parser.add_argument("--target", choices=TARGETS, default="ecp5", help="the kind of FPGA")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the placer's seed")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="keep the netlist and the logs there"
    )


def execute(args: Namespace) -> Outcome:
    from podlink_boards.synth import synth

    component = catalogue.build(args.core, dict(args.settings))
    result = synth(component, args.target, args.seed, args.output)
    lines = [f"{args.core} on {result.part}, seed {args.seed}"]
    for name, resource in TARGETS[args.target].resources.items():
        lines.append(f"  {resource.label:<12}{getattr(result, name):>8,} of {resource.available:,}")
    lines += [f"  {'Fmax':<12}{result.fmax_mhz:>8.1f} MHz", "", "Critical path:"]
    data = {"ok": True, "core": args.core, "seed": args.seed, **asdict(result)}
    return Outcome(data, [*lines, result.critical_path])
