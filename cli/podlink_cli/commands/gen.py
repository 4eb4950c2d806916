"""Export a core as one Verilog file, with the files that other flows take."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from podlink_flow import catalogue
from podlink_flow.errors import InputError

from . import Outcome, add_set_option, describe


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("core", nargs="?", metavar="CORE", help=", ".join(catalogue.CORES))
    add_set_option(parser, "ports=8")
    parser.add_argument("--name", metavar="TOP", help="the top module (default: podlink_CORE)")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="required, but for --list")
    parser.add_argument(
        "--reset-low", action="store_true", help="aclk and aresetn in place of clk and rst"
    )
    parser.add_argument(
        "--registers", action="store_true", help="put settings, state and counters on AXI4-Lite"
    )
    parser.add_argument(
        "--external-rams", action="store_true", help="make each RAM a module that can be replaced"
    )
    parser.add_argument("--list", action="store_true", help="show the cores and their parameters")


def execute(args: Namespace) -> Outcome:
    if args.list:
        return _listing([args.core] if args.core else list(catalogue.CORES))
    if args.core is None:
        raise InputError(f"name a core: {', '.join(catalogue.CORES)}; --list describes them")
    catalogue.find(args.core)
    if args.output is None:
        raise InputError("give the folder to write to, as -o DIR")

    from podlink_flow.gen import gen_files

    options = {
        key: getattr(args, key) for key in ("name", "reset_low", "registers", "external_rams")
    }
    files = gen_files(args.core, args.output, dict(args.settings), **options)
    data = {"ok": True, "core": args.core, "top": files["verilog"].stem, **files}
    return Outcome(data, "\n".join(map(str, files.values())))


def _listing(names: list[str]) -> Outcome:
    cores, text = describe({name: catalogue.find(name) for name in names})
    return Outcome({"cores": cores}, text)
