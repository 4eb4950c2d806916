"""The UALink pod: an endpoint for each XPU, round one UALink switch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from podlink.ualink import UalinkEndpoint, UalinkEndpointConfig, UalinkSwitch, UalinkSwitchConfig
from podlink_sim.ualink_dump import dump_lines

from .pod import FIRST_RAIL, Pod, Rail, cable, ids_for, line, loader
from .records import Table, rows
from .scenario import Scenario
from .simulate import Observed
from .timing import Timing
from .ualink_timing import BEAT_BYTES, LinkTiming

_NOTICE_CYCLES = 64  # more than the cores take to see that a link is down


def sizes(scenario: Scenario) -> dict[str, Any]:
    """The parameters that both ends of a link share."""
    beats = scenario.switch.buffer_bytes // BEAT_BYTES
    return {
        "command_credits": beats,
        "data_credits": beats,
        "cache_rows": ids_for(scenario),
        "replay_flits": LinkTiming(scenario).replay_flits,
    }


def endpoint_config(scenario: Scenario) -> UalinkEndpointConfig:
    """The config of each XPU's endpoint."""
    return UalinkEndpointConfig(
        peers=ids_for(scenario), request_slots=scenario.request_slots, **sizes(scenario)
    )


def switch_config(scenario: Scenario) -> UalinkSwitchConfig:
    """The config of the switch."""
    return UalinkSwitchConfig(
        ports=scenario.pod.xpus,
        table_entries=ids_for(scenario),
        buffer_beats=scenario.switch.buffer_bytes // BEAT_BYTES,
        **sizes(scenario),
    )


def build_pod(scenario: Scenario, in_flight: int, *, capture: bool, rail: Rail = FIRST_RAIL) -> Pod:
    """One rail of ``scenario``, whose XPUs together have up to ``in_flight`` transactions open."""
    xpus, timing = range(scenario.pod.xpus), LinkTiming(scenario)
    timeout = timing.timeout(in_flight)
    endpoints = {rail.xpu(n): UalinkEndpoint(endpoint_config(scenario)) for n in xpus}
    ties = {f"{rail.switch}.check_sources": 1}
    for n in xpus:
        ties |= {f"{rail.xpu(n)}.xpu": n, f"{rail.xpu(n)}.timeout": timeout}
        ties[f"{rail.xpu(n)}.settings_replay_limit"] = timing.replay_limit
        ties[f"{rail.switch}.dl_settings{n:02}_replay_limit"] = timing.replay_limit
        for kind in ("requests", "responses"):
            ties[f"{rail.xpu(n)}.tl_settings_compress_{kind}"] = 1
            ties[f"{rail.switch}.compress_{kind}{n:02}"] = 1
    return Pod(
        components={**endpoints, rail.switch: UalinkSwitch(switch_config(scenario))},
        ties=ties,
        wires=[wire for n in xpus for wire in _wires(scenario, rail, n)],
        agents=[
            _routes(scenario, rail),
            *_resumes(scenario, rail, timeout),
            *(_taps(rail, xpus) if capture else ()),
        ],
        up=[pin for n in xpus for pin in (f"{rail.xpu(n)}.up", f"{rail.switch}.up{n:02}")],
        timeout=timeout,
    )


def _wires(scenario: Scenario, rail: Rail, n: int) -> Iterator[str]:
    """Both directions of an XPU's link. A slower switch is a longer way in."""
    inward = cable(scenario, rail, n, f"{rail.xpu(n)}.m", scenario.switch.extra_latency_ns)
    yield line(
        "ualink_wire",
        **inward,
        sink=f"{rail.switch}.s{n:02}",
        no_signal=f"{rail.switch}.rs{n:02}_fault",
    )
    outward = cable(scenario, rail, n, f"{rail.switch}.m{n:02}")
    yield line(
        "ualink_wire", **outward, sink=f"{rail.xpu(n)}.s", no_signal=f"{rail.xpu(n)}.rs_fault"
    )


def _routes(scenario: Scenario, rail: Rail) -> str:
    """XPU n is at port n, and only its own virtual pod may reach it."""
    xpus = scenario.pod.xpus
    pod_of = [n * scenario.switch.virtual_pods // xpus for n in range(xpus)]
    allow = [sum(1 << n for n in range(xpus) if pod_of[n] == pod) for pod in pod_of]
    return loader(
        f"{rail.switch}.s_route", "id,port,allow", ((n, n, allow[n]) for n in range(xpus))
    )


def _resumes(scenario: Scenario, rail: Rail, timeout: int) -> Iterator[str]:
    """Lifts every isolation once a link is back, and again when all that it lost has timed out."""
    keys = scenario.outage
    if keys.xpu is None or keys.up_ns is None or keys.rail != rail.number:
        return
    down, up = Timing(scenario).outage
    for n in range(scenario.pod.xpus):
        yield line(
            "late_loader",
            stream=f"{rail.xpu(n)}.s_resume",
            fields="all,reclaim",
            values="1,0,1,1",  # by the second, no old response can be under way
            cycle=max(up, down + _NOTICE_CYCLES),
            up=f"{rail.xpu(keys.xpu)}.tl_status_running,{rail.switch}.up{keys.xpu:02}",
            spacing=timeout + scenario.request_slots + _NOTICE_CYCLES,
        )


def _taps(rail: Rail, xpus: range) -> Iterator[str]:
    for n in xpus:
        link = rail.number * len(xpus) + n
        yield line("flit_tap", number=2 * link, dl=f"{rail.xpu(n)}_dl")
        yield line("flit_tap", number=2 * link + 1, dl=f"{rail.switch}_dl{n}")


def write_capture(path: Path, scenario: Scenario, observed: Observed) -> None:
    """Writes the TL flits of each link, one direction after the other."""
    with path.open("w") as file:
        for tap in range(2 * scenario.pod.xpus * scenario.pod.rails):
            rail, xpu = divmod(tap // 2, scenario.pod.xpus)
            ends = [f"XPU {xpu}", "the switch" + f" of rail {rail}" * (scenario.pod.rails > 1)]
            print(f"# from {ends[tap % 2]} to {ends[1 - tap % 2]}", file=file)
            own = np.flatnonzero(observed.flits["tap"] == tap)
            lines = dump_lines(_flits(observed, own), row=("dst", "src")[tap % 2])
            file.writelines(f"{text}\n" for text in lines)
            print(file=file)


def _flits(observed: Observed, order: Table) -> Iterator[tuple[int, bytes | None, int]]:
    start = observed.summary.totals["start"]
    for count, (cycle, data, _, marks, first) in enumerate(rows(observed.flits, order)):
        if first and count:
            yield cycle - start, None, 0
        yield cycle - start, observed.seen(data, BEAT_BYTES), marks
