"""Puts a result into words."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

from .result import Latency, Result
from .scenario import Scenario

_WIDTH = 92
_LABEL = 14
_MECHANISMS = (
    *("link.retry", "link.flow_control", "link.short_gap", "link.ufh_bits"),
    *("transport.retransmit", "transport.ack"),
)


def report(result: Result) -> str:
    """The report of ``podlink run``."""
    rows = [
        ("pod", _pod(result.scenario)),
        ("mechanisms", _mechanisms(result.scenario)),
        ("workload", describe_workload(result.scenario)),
        ("outage", _outage(result.scenario)),
        ("transactions", _transactions(result)),
        (
            "time",
            f"{result.cycles:,} cycles, simulated at {result.cycles_per_second:,.0f} a second",
        ),
        *_rates(result),
        ("latency, ns", _latency(result.latency_ns)),
        ("in cycles", _latency(result.latency_cycles)),
        ("spent in", ", ".join(f"{name} {n}" for name, n in result.trip_cycles.items() if n)),
        ("wire", f"{result.frames:,} {result.scenario.fabric.units} from XPUs, {_faults(result)}"),
        ("recovery", _recovery(result)),
        ("congestion", _congestion(result)),
        ("counters", " ".join(f"{name}={n}" for name, n in result.counters.items())),
        ("ignored keys", _ignored(result.scenario)),
        ("result", _verdict(result)),
    ]
    indent = " " * _LABEL
    lines = [_wrap(text, label.ljust(_LABEL), indent) for label, text in rows if text]
    lines += [indent + problem for problem in result.problems]
    return "\n".join([*lines, "", *map(_wrap, result.notes)])


def explanation(result: Result) -> str:
    """The report of ``podlink demo``: the same, and what it means."""
    return "\n\n".join([_picture(result), report(result), *map(_wrap, _meaning(result))])


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _pod(scenario: Scenario) -> str:
    pod, link = scenario.pod, scenario.link
    rails = f"{pod.rails} rails, with " * (pod.rails > 1)
    if scenario.spines:
        rails = f"{scenario.switch.leaves} leaves and {scenario.spines} spines; {rails}"
    return (
        f"{pod.xpus} XPUs over {pod.fabric}, {scenario.width} bits at {pod.clock_mhz:.10g} MHz; "
        f"{rails}links of {link.gbps:.10g} Gb/s and {link.delay_ns:.10g} ns"
    )


def _mechanisms(scenario: Scenario) -> str:
    keys = (key for key in _MECHANISMS if key not in scenario.ignored)
    return " ".join(_setting(scenario, key) for key in keys)


def _ignored(scenario: Scenario) -> str:
    """Keys that are not at their defaults come first, with their values."""
    default = Scenario()
    changed = [key for key in scenario.ignored if scenario[key] != default[key]]
    others = [key for key in scenario.ignored if key not in changed]
    return ", ".join([*(f"{_setting(scenario, key)} (no effect)" for key in changed), *others])


def _setting(scenario: Scenario, key: str) -> str:
    value = scenario[key]
    return f"{key}={str(value).lower() if isinstance(value, bool) else value}"


def describe_workload(scenario: Scenario, **instead: int) -> str:
    """``instead`` names keys of the workload, and the values to show for them."""
    keys = replace(scenario.workload, **instead)
    load = f"load {keys.load:g}, seed {scenario.seed}"
    if keys.pattern == "trace":
        return f"the trace {keys.trace}, {load}"
    if scenario.is_collective:
        is_uneven = keys.pattern == "all-to-all-uneven"
        how = f"skew {keys.skew:g}" if is_uneven else keys.algorithm
        return f"{keys.pattern} of {keys.size:,} bytes per XPU, {how}, seed {scenario.seed}"
    op = "read" if keys.pattern == "pointer-chase" else keys.op
    return f"{keys.pattern}, {keys.count:,} {op} transactions per sender, size {keys.size}, {load}"


def _outage(scenario: Scenario) -> str:
    keys = scenario.outage
    if keys.xpu is None:
        return ""
    end = "on" if keys.up_ns is None else f"to {keys.up_ns:.10g} ns"
    rail = f" on rail {keys.rail}" * (scenario.pod.rails > 1)
    return f"the link of XPU {keys.xpu}{rail} is down from {keys.down_ns:.10g} ns {end}"


def _transactions(result: Result) -> str:
    text = f"{result.issued:,} issued, {result.completed:,} completed, {result.failed:,} failed"
    if result.statuses:
        text += " (" + ", ".join(f"{n:,} {name}" for name, n in result.statuses.items()) + ")"
    return text + (f", {result.unfinished:,} unfinished" if result.unfinished else "")


def _rates(result: Result) -> Iterator[tuple[str, str]]:
    goodput, share = f"{result.goodput_gbps:.4g} Gb/s per sender", f"{_share(result)} of line rate"
    if result.algorithm_gbps is None or result.bus_gbps is None:
        yield "goodput", f"{goodput}, {share}"
    else:
        yield "goodput", goodput
        algorithm, bus = result.algorithm_gbps / 8, result.bus_gbps / 8
        yield "bandwidth", f"algorithm {algorithm:.4g} GB/s; bus {bus:.4g} GB/s, {share}"


def _share(result: Result) -> str:
    return f"{100 * result.efficiency:.3g}%"


def _latency(latency: Latency) -> str:
    if not latency.max:
        return ""
    return ", ".join(f"{name} {round(value, 1):.10g}" for name, value in vars(latency).items())


def _faults(result: Result) -> str:
    return (
        f"{result.bit_errors:,} bit errors, {result.drops:,} drops, "
        f"{result.link_replays:,} link replays, {result.retransmits:,} retransmits"
    )


def _recovery(result: Result) -> str:
    sentences = {
        "a link replay resends all that the far end of one cable has yet to acknowledge": (
            result.link_replays
        ),
        "a drop is a packet that a core discarded and no link resent": result.drops,
        "a retransmit is a packet that its endpoint sent again, across the whole pod": (
            result.retransmits
        ),
    }
    return "; ".join(sentence for sentence, count in sentences.items() if count)


def _congestion(result: Result) -> str:
    if not result.scenario.switch.ecn_bytes or not result.scenario.uses("switch.ecn_bytes"):
        return ""
    return (
        f"the switch set the ECN mark of {result.ecn_marks:,} frames, and {result.ecn_echoes:,} "
        "echoes reached their senders, which count them and do not slow down"
    )


def _verdict(result: Result) -> str:
    if result.ok:
        order = "" if result.scenario.fabric.posts else " and in order"
        return f"ok: 0 mismatches; each ran once{order}, and every byte is right"
    if result.mismatches:
        return f"FAILED: {result.mismatches:,} mismatches with the reference memory"
    if result.problems:
        return "FAILED: the run ended early"
    failure = f"FAILED: {result.failed:,} transactions ended with an error, with 0 mismatches"
    if result.scenario.outage.xpu is not None:
        return f"{failure}; the scenario has an outage"
    if result.counters.get("drop_denied_request"):
        return f"{failure}; the switch denies routes between virtual pods"
    if result.counters.get("drop_overflow") and result.scenario.link.flow_control == "none":
        return f"{failure}; buffers overflow without flow control"
    if result.link_replays:
        return f"{failure}; replays could not keep up with the bit errors"
    if result.retransmits:
        return f"{failure}; a connection ran out of retries"
    return failure + "; nothing resends a lost packet" * bool(result.bit_errors or result.drops)


def _picture(result: Result) -> str:
    xpus, fabric = result.scenario.pod.xpus, result.scenario.fabric
    box = len(fabric.switch) + 2
    rows = [
        f"  XPU {n:<2} memory - {fabric.layers} ====|{fabric.switch * (n == 0):^{box}}|"
        for n in range(xpus)
    ]
    return "\n".join(rows)


def _traffic(scenario: Scenario) -> str:
    if scenario.workload.op == "mixed" and "workload.op" not in scenario.ignored:
        return "reads, writes and atomics to each other's memory, contending for a few blocks"
    return "transactions to each other's memory"


def _meaning(result: Result) -> Iterator[str]:
    scenario = result.scenario
    yield (
        f"What happened: {scenario.pod.xpus} XPUs sent {result.issued:,} {_traffic(scenario)}. "
        f"{scenario.fabric.work.format(f'{result.frames:,}')} "
        "The endpoints, the links and the switch were the exported Verilog, simulated cycle by "
        "cycle."
    )
    if not result.ok:
        yield "Something went wrong; the result above says what."
        return
    yield (
        "How it was checked: each memory recorded what it ran, and a reference memory replayed "
        "that. Every transaction ran exactly once and in issue order for its block, and every "
        "returned byte and the final memory matched."
    )
    yield (
        f"How to read it: goodput counts payload alone. {scenario.fabric.overhead} take the rest, "
        "and weigh heavily on an atomic of a few bytes. Latency runs from a request to its "
        "response. "
        f"The fastest took {result.latency_ns.min:.0f} ns, of which {4 * scenario.link.delay_ns:g} "
        "were spent on the four wires there and back; the others also waited in queues."
    )
    yield "Next: podlink run --set workload.pattern=incast, or see docs/scenarios.md."
