"""Install Verilator and Yosys, or print the folder that holds them."""

from argparse import ArgumentParser, Namespace

from . import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=("install", "path"),
        help="install: into the user's cache, unless suitable ones are on PATH; "
        "path: print their folder, to put on PATH",
    )


def execute(args: Namespace) -> Outcome:
    from podlink_flow import tools
    from podlink_flow.install import install, tools_path

    if args.action == "install":
        install()
    folder = tools_path()
    versions = {name: tools.version(folder / name) for name in tools.TOOLS}
    summary = " and ".join(f"{name} {version}" for name, version in versions.items())
    text = f"{summary} are in {folder}" if args.action == "install" else str(folder)
    return Outcome({"ok": True, "path": folder, "versions": versions}, text)
