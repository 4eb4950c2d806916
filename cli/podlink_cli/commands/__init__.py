"""The subcommands, one to a module, and what they share.

The first line of a module's docstring is its help. It defines ``add_arguments(parser)`` and
``execute(args) -> Outcome``, which calls the Python function that does the work. Import that inside
``execute``, so that ``--help`` stays quick. If it has subcommands, ``add_arguments`` returns them.

The frame adds ``--json`` and ``--plugin``, loads the plugins, prints the outcome, and turns
``InputError`` and ``RunError`` into a message and an exit status.
"""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from podlink_flow.catalogue import Core


@dataclass(frozen=True)
class Outcome:
    """What a command has to say."""

    data: Mapping[str, object]  # printed with --json
    text: str | Iterable[str]  # printed without it; lines may come one by one
    ok: bool = True  # otherwise the exit status is 1


def add_set_option(parser: ArgumentParser, example: str) -> None:
    """Adds ``--set KEY=VALUE``. ``dict(args.settings)`` then maps each key to its text."""
    parser.add_argument(
        "--set",
        dest="settings",
        type=key_and_value,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"change a setting, as in --set {example}; may be repeated",
    )


def add_scenario(parser: ArgumentParser) -> None:
    """Adds the file ``args.scenario``, which may be None, and ``--set``."""
    parser.add_argument(
        "scenario",
        type=Path,
        nargs="?",
        metavar="SCENARIO.toml",
        help="the pod and its workload, in the keys of docs/scenarios.md; each has a default",
    )
    add_set_option(parser, "link.delay_ns=50")


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="runs at once (default: one for each core)"
    )


def describe(cores: Mapping[str, Core]) -> tuple[dict[str, object], str]:
    """Each core's summary and parameters for ``--list``, as data and as text."""
    data: dict[str, object] = {}
    paragraphs = []
    for name, core in cores.items():
        parameters = core.parameters()
        data[name] = {
            "summary": core.summary,
            "parameters": {key: asdict(parameter) for key, parameter in parameters.items()},
        }
        lines = [f"{name}: {core.summary}"]
        for key, parameter in parameters.items():
            setting = f"{key}={parameter.default_text}"
            lines.append(f"  {setting:<26} {parameter.meaning}".rstrip())
        paragraphs.append("\n".join(lines))
    return data, "\n\n".join(paragraphs)


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key.strip(), value.strip()
