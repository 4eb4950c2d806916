"""Place and route a core on an FPGA, and report its area and clock rate."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from podlink_boards.targets import TARGETS
from podlink_flow import catalogue

from . import Outcome, add_set_option


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("core", metavar="CORE", help=", ".join(catalogue.CORES))
    add_set_option(parser, "width=64")
    parser.add_argument(
        "--target",
        choices=[*TARGETS, "generic"],
        default="ecp5",
        help="the kind of FPGA, or generic for gates and RAM bits",
    )
    parser.add_argument(
        "--seed",
        type=int,
        action="append",
        metavar="N",
        help="the placer's seed, by default 1; repeat it for the median of several",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="keep the netlist and the logs there"
    )


def execute(args: Namespace) -> Outcome:
    from podlink_boards.synth import median_run, synth_seeds

    component = catalogue.build(args.core, dict(args.settings))
    if args.target == "generic":
        return _generic(args, component)
    runs = synth_seeds(component, args.target, args.seed or [1], args.output)
    result = median_run(runs)
    lines = [f"{args.core} on {result.part}, seed {result.seed}"]
    for name, resource in TARGETS[args.target].resources.items():
        lines.append(f"  {resource.label:<12}{getattr(result, name):>8,} of {resource.available:,}")
    lines.append(f"  {'Fmax':<12}{result.fmax_mhz:>8.1f} MHz")
    if len(runs) > 1:
        lines[-1] += ", the median of " + ", ".join(f"{run.fmax_mhz:.1f}" for run in runs)
    rates = [{"seed": run.seed, "fmax_mhz": run.fmax_mhz} for run in runs]
    data = {"ok": True, "core": args.core, **asdict(result), "runs": rates}
    return Outcome(data, [*lines, "", "Critical path:", result.critical_path])


def _generic(args: Namespace, component: Any) -> Outcome:
    from podlink_flow.gates import count_gates

    count = count_gates(component, args.output)
    lines = [
        f"{args.core} in generic gates",
        f"  gates       {count.gates:>10,}",
        f"  flip-flops  {count.flip_flops:>10,}",
        f"  RAM bits    {count.ram_bits:>10,} in {count.rams} RAMs",
    ]
    return Outcome({"ok": True, "core": args.core, **asdict(count)}, lines)
