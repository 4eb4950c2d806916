"""The ``podlink`` command: parses the arguments, runs a subcommand and reports how it went."""

import errno
import importlib
import io
import json
import os
import pkgutil
import signal
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import NoReturn

from podlink_flow import __version__, plugins
from podlink_flow.errors import InputError, RunError

from . import commands
from .commands import Outcome
from .console import showing_progress

FAILED, BAD_INPUT = 1, 2


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def build_parser() -> ArgumentParser:
    """The parser of the whole command, with a subcommand for each module of ``commands``."""
    parser = _Parser(
        prog="podlink",
        description="Simulate pods of accelerators, and export the cores that link them.",
        epilog="Start with `podlink demo`.",
    )
    parser.add_argument("--version", action="version", version=f"podlink {__version__}")
    _add_shared_options(parser, "early_plugins")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = subparsers.add_parser(
            found.name, help=summary, description=summary, allow_abbrev=False
        )
        for own in [command, *(module.add_arguments(command) or ())]:
            _add_shared_options(own, "plugins")
            own.set_defaults(execute=module.execute, parser=own)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line ``argv`` and returns its exit status."""
    argv = sys.argv[1:] if argv is None else list(argv)
    as_json = "--json" in argv  # known before parsing, since parsing can fail
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Amaranth would otherwise follow an error with a warning for each part it left unbuilt.
    warnings.filterwarnings("ignore", ".* created but never used")
    try:
        outcome = _execute(_parse(argv))
        _print(outcome, as_json)
        return 0 if outcome.ok else FAILED
    except BrokenPipeError:
        _close_stdout()
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT, as_json)
    except Exception as error:
        if os.environ.get("PODLINK_DEBUG"):
            raise
        return _fail(*_explain(plugins.blame(error) or error), as_json)


def _add_shared_options(parser: ArgumentParser, plugins_name: str) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--plugin",
        dest=plugins_name,
        type=Path,
        action="append",
        default=[],
        metavar="FILE.py",
        help="first run this file, which registers schedulers; may be repeated",
    )


def _parse(argv: Sequence[str]) -> Namespace:
    """An unknown option points to the help of its own command."""
    args, unknown = build_parser().parse_known_args(argv)
    if unknown:
        args.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def _execute(args: Namespace) -> Outcome:
    # Standard output is for the outcome alone, whatever a plugin or a library prints.
    with redirect_stdout(sys.stderr), showing_progress():
        for path in args.early_plugins + args.plugins:
            plugins.load(path)
        return args.execute(args)


def _print(outcome: Outcome, as_json: bool) -> None:
    if as_json:
        print(json.dumps(outcome.data, default=os.fspath, allow_nan=False))
    elif isinstance(outcome.text, str):
        print(outcome.text.rstrip("\n"))
    else:
        for line in outcome.text:
            print(line)
    sys.stdout.flush()


def _explain(error: Exception) -> tuple[str, int]:
    """The message and the exit status for an error."""
    if isinstance(error, InputError):
        return str(error), BAD_INPUT
    if isinstance(error, RunError):
        return str(error), FAILED
    if isinstance(error, MemoryError):
        return "out of memory", FAILED
    if isinstance(error, OSError) and error.strerror:
        if error.filename is None or error.errno in (errno.ENOSPC, errno.EDQUOT):
            return error.strerror, FAILED
        return f"{error.filename}: {error.strerror}", BAD_INPUT
    advice = "please report it, with the traceback that PODLINK_DEBUG=1 shows"
    return f"internal error ({type(error).__name__}: {error}); {advice}", FAILED


def _fail(message: str, status: int, as_json: bool) -> int:
    with suppress(OSError):
        print(f"podlink: {message}", file=sys.stderr)
    try:
        if as_json:
            print(json.dumps({"ok": False, "error": message}))
        sys.stdout.flush()
    except OSError:
        _close_stdout()
    return status


def _close_stdout() -> None:
    """Keeps the interpreter from complaining at exit about output that it cannot write."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
