"""Run two UALink data link layers over a noisy wire, and size their replay buffer."""

import re
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import suppress

from podlink_flow.errors import InputError

from . import Outcome

_NUMBERS = {
    "delay": ("CYCLES", "the wire's delay each way (default 0)"),
    "delay_ns": ("NS", "the same as a time"),
    "gbps": ("RATE", "the line rate, which turns cycles into time (default 400)"),
    "bit_error_rate": ("P", "the share of bits that the wire inverts (default 0)"),
    "burst": ("BITS", "errors come in runs of this many bits (default 1)"),
    "flits": ("N", "TL flits to send from a to b (default 100000)"),
    "load": ("SHARE", "TL flits per cycle that a is offered (default 1)"),
    "return_load": ("SHARE", "and that b is offered meanwhile (default: the same)"),
    "replay_flits": ("N", "the replay buffer (default: one that covers the round trip)"),
    "replay_limit": ("N", "flit times before a replay request is repeated (default: to suit)"),
    "interleave": ("N", "flits in an FEC interleave group (default 4)"),
    "seed": ("N", "for the traffic and the errors (default 1)"),
}
_SWITCHES = {
    "fec_marks": "the PHY marks each damaged flit as uncorrectable",
    "control_flits": "the PHY takes one flit time in 1,024 for a control flit",
}


def add_arguments(parser: ArgumentParser) -> None:
    for name, (metavar, purpose) in _NUMBERS.items():
        parser.add_argument(
            _option(name), type=_number, default=SUPPRESS, metavar=metavar, help=purpose
        )
    for name, purpose in _SWITCHES.items():
        parser.add_argument(_option(name), action="store_true", help=purpose)


def execute(args: Namespace) -> Outcome:
    from podlink_sim.link import LinkSettings, run_link
    from podlink_sim.link.report import report
    from podlink_sim.pod.rules import BadKeyError

    given = {name: value for name, value in vars(args).items() if name in _NUMBERS | _SWITCHES}
    try:
        settings = LinkSettings(**given)
    except BadKeyError as error:
        keys = rf"\b({'|'.join(error.keys)})\b"
        message = re.sub(keys, lambda key: _option(key[0]), str(error), count=len(error.keys))
        raise InputError(message) from None
    result = run_link(settings)
    return Outcome(result.as_dict(), report(result), result.ok)


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _number(text: str) -> int | float | str:
    """The value of ``text``. If it has none, the settings will say what they allow."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return int(value) if (value := float(text)).is_integer() and abs(value) < 1e15 else value
    return text
