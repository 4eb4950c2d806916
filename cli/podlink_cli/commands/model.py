"""Work out bandwidth, buffers, latency and collective time, with no simulation."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from fractions import Fraction
from inspect import signature

from . import Outcome, add_scenario

_LARGEST = 10**15
_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter")


def add_arguments(parser: ArgumentParser) -> list[ArgumentParser]:
    topics = parser.add_subparsers(title="topics", dest="topic", metavar="TOPIC", required=True)

    def topic(name: str, summary: str) -> ArgumentParser:
        return topics.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    add_scenario(topic("pod", "a scenario's latency and goodput, and what limits them"))
    add_scenario(topic("size", "the least buffers and outstanding requests for full rate"))

    own = topic("link", "from lanes and coding to bandwidth, or back")
    _add(own, "--lanes", _whole(1), "of a link, each way")
    given = own.add_mutually_exclusive_group(required=True)
    given.add_argument("--gbaud", type=_positive, metavar="X", help="a lane's symbol rate")
    given.add_argument("--gbps", type=_positive, metavar="X", help="or the link's rate, to find it")
    _add(own, "--bits-per-symbol", _positive, "1 for NRZ, 2 for PAM4", 1)
    _add(own, "--coding", _share, "the data's share of the line's bits, such as 128/130", 1)
    _add(own, "--links", _whole(1), "of an XPU", 1)

    own = topic("flight", "the data and the requests that a round trip holds")
    _add_rate(own)
    _add(own, "--round-trip-ns", _positive, "of a request, or of a credit")
    _add(own, "--size", _whole(1), "bytes per request", 256)
    own.add_argument("--buffer-bytes", type=_whole(1), metavar="N", help="the credit that there is")

    own = topic("headers", "the data's share of a packet")
    _add(own, "--header", _whole(0), "bytes of each packet")
    _add(own, "--size", _whole(1), "bytes per store", 256)
    _add(own, "--per-packet", _whole(1), "stores in a packet", 1)
    _add(own, "--command", _whole(0), "bytes ahead of each store", 0)

    own = topic("collective", "the time of a collective on a ring, alone and beside compute")
    own.add_argument("name", choices=_COLLECTIVES, nargs="?", default=_COLLECTIVES[0])
    _add(own, "--xpus", _whole(2), "in the ring")
    _add(own, "--bytes", _whole(1), "of each XPU's whole buffer")
    _add_rate(own)
    _add(own, "--step-latency-ns", _any, "added to each step", 0)
    _add(own, "--compute-ms", _any, "of the work that goes with it", 0)

    own = topic("nvlink", "NVLink's generations 1 to 6, from public figures")
    _add(own, "--size", _whole(1), "bytes per write", 256)
    _add(own, "--round-trip-ns", _positive, "none is published, so it is assumed", 1000)
    _add(own, "--bytes", _whole(1), "of an all-reduce over each generation's domain", 10**9)
    return list(topics.choices.values())


def execute(args: Namespace) -> Outcome:
    from podlink_sim.model import report, topics
    from podlink_sim.pod import load_scenario

    work = getattr(topics, args.topic)
    if "scenario" in args:
        args.scenario = load_scenario(args.scenario, dict(args.settings))
    figures = work(**{name: getattr(args, name) for name in signature(work).parameters})
    return Outcome({"ok": True, "model": True, **figures}, report.describe(figures))


def _add(
    parser: ArgumentParser, option: str, kind: Callable, purpose: str, default: int | None = None
) -> None:
    purpose += "" if default is None else f" (default: {default:,})"
    required = default is None
    parser.add_argument(
        option, type=kind, default=default, required=required, metavar="N", help=purpose
    )


def _add_rate(parser: ArgumentParser) -> None:
    _add(parser, "--gbps", _positive, "one way; 8 times the rate in GB/s")


def _number(allowed: str, holds: Callable[[float], bool]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(Fraction(text)) if "/" in text else float(text)
        except (ValueError, ArithmeticError):
            value = math.nan
        if not (abs(value) <= _LARGEST and holds(value)):
            raise ArgumentTypeError(f"expected {allowed}, not {text[:40]!r}")
        return value

    return parse


def _whole(least: int) -> Callable[[str], int]:
    parse = _number(f"a whole number from {least} to 1e15", lambda n: n >= least and n.is_integer())
    return lambda text: int(parse(text))


_positive = _number("a number from 1e-6 to 1e15", lambda n: n >= 1e-6)
_any = _number("a number from 0 to 1e15", lambda n: n >= 0)
_share = _number("a share from 1e-6 to 1, such as 0.8 or 8/10", lambda n: 1e-6 <= n <= 1)
