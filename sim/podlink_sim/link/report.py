"""Puts the result of a link's run into words."""

import textwrap

from podlink.ualink import UalinkDlConfig
from podlink.ualink.dl.config import MAX_REPLAY_FLITS

from .result import Direction, LinkResult
from .settings import LinkSettings
from .sizing import FLIT_BYTES_STORED, FULL_RATE

_WIDTH = 92
_LABEL = 14


def report(result: LinkResult) -> str:
    """The report of ``podlink link``."""
    settings = result.settings
    rows = [
        ("wire", _wire(settings)),
        ("a to b", _direction(result.a_to_b, settings)),
        ("b to a", _direction(result.b_to_a, settings)),
        ("latency", _latency(result)),
        ("damage", _damage(result)),
        ("replays", f"{result.replays:,}, of {result.replayed_flits:,} DL flits in all"),
        ("buffer", _buffer(result)),
        ("limit", _limit(result)),
        ("counters", ", ".join(f"{name}={n:,}" for name, n in result.counters.items() if n)),
        ("time", f"{result.cycles:,} cycles, at {result.cycles_per_second:,.0f} a second"),
        ("result", _verdict(result)),
    ]
    lines = [_wrap(text, label.ljust(_LABEL), " " * _LABEL) for label, text in rows if text]
    return "\n".join([*lines, "", *map(_wrap, result.notes)])


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=rest)


def _wire(settings: LinkSettings) -> str:
    delay = settings.delay_cycles
    text = f"{settings.gbps:g} Gb/s, {delay:,} cycles ({settings.ns(delay):.5g} ns) each way, "
    if not settings.bit_error_rate:
        return text + "no errors"
    bursts = f" in bursts of {settings.burst:,} bits" * (settings.burst > 1)
    return text + f"bit error rate {settings.bit_error_rate:g}{bursts}"


def _direction(way: Direction, settings: LinkSettings) -> str:
    text = f"{way.delivered:,} of {way.sent:,} TL flits"
    if not way.delivered:
        return text
    share = f"{100 * way.rate / FULL_RATE:.1f}% of the format's rate"
    return f"{text}; {way.rate:.4f} a cycle, {way.rate * settings.gbps:.4g} Gb/s, {share}"


def _latency(result: LinkResult) -> str:
    if not result.delivered:
        return ""
    cycles = ", ".join(f"{name} {n:,}" for name, n in vars(result.latency_cycles).items())
    return f"{cycles} cycles; p50 is {result.latency_ns.p50:.5g} ns"


def _damage(result: LinkResult) -> str:
    share = 100 * result.damaged_flits / max(result.dl_flits, 1)
    flits = f"{result.damaged_flits:,} of {result.dl_flits:,} DL flits ({share:.3g}%)"
    return f"{result.bit_errors:,} bits, in {flits}"


def _buffer(result: LinkResult) -> str:
    needed, size = result.replay_flits_needed, result.replay_flits
    if needed > MAX_REPLAY_FLITS:
        text = f"the sequence numbers allow at most {MAX_REPLAY_FLITS} flits, "
        text += f"and this round trip holds {needed}"
    else:
        text = f"this round trip needs replay_flits={needed} ({needed * FLIT_BYTES_STORED:,} bytes)"
    text += f"; the cores had {size}"
    if size < needed:
        text += f", which allows about {100 * size / needed:.0f}% of the format's rate"
        text += " at the worst phase"
    return text


def _limit(result: LinkResult) -> str:
    limit, round_trip = result.replay_limit, result.replay_flits_needed
    text = f"a request is repeated after {limit} flit times"
    if limit != UalinkDlConfig(replay_flits=result.replay_flits).replay_limit:
        text += f"; your cores need settings_replay_limit={limit} to match"
    if limit <= round_trip:
        text += f"; within the round trip of {round_trip}, that starts needless replays"
    return text


def _verdict(result: LinkResult) -> str:
    if result.ok:
        return "ok: every TL flit arrived once, in order, and every bit is right"
    return "FAILED: " + "; ".join(result.problems)
