"""The least buffers and outstanding requests that keep a scenario's links full."""

import math
from dataclasses import dataclass, replace

from podlink.ethernet.format import CREDIT_BYTES

from ..pod.fabrics import EthernetFabric
from ..pod.scenario import (
    MAX_BUFFER_BYTES,
    MAX_OUTSTANDING,
    MIN_BUFFER_BYTES,
    REQUEST_SLOTS,
    Scenario,
)
from .pod import LABEL, PodModel, caveats
from .traffic import Traffic

_LEAST_ETHERNET_REPLAY = 9600  # two largest frames
_FULL_WINDOW = 0.88  # of the slots; beyond it, part-full packets use up the window of packets
_STEP = 128  # it divides a DL flit


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The keys of ``podlink model size --json``."""

    replay_bytes: int | None  # of each link; None without link retry
    buffer_bytes: int | None  # of each input and class; None without credits
    credits: int | None  # the same in units of 64 bytes
    outstanding: int  # of each XPU
    full_efficiency: float  # the rate that these keep up
    settings: dict[str, int]  # the same as keys of a scenario, within what those allow
    notes: list[str]


def size(scenario: Scenario) -> Sizes:
    """For the scenario's transactions at full load, whatever its own buffers are."""
    traffic = replace(Traffic.of(scenario), sharers=1)
    kinds = [traffic]
    if scenario.workload.op == "mixed" and "workload.op" not in scenario.ignored:
        kinds.append(replace(traffic, reads=True))
    needs = [_needs(PodModel(kind)) for kind in kinds]
    replay, buffer, outstanding, cycles = (max(column) for column in zip(*needs, strict=True))

    link, rails = scenario.link, scenario.pod.rails
    is_ethernet = isinstance(scenario.fabric, EthernetFabric)
    wanted, most = {}, {}
    if link.retry or not is_ethernet:
        wanted["link.replay_bytes"] = _round_up(replay, _LEAST_ETHERNET_REPLAY * is_ethernet)
        most["link.replay_bytes"] = scenario.fabric.most_replay_bytes
    if link.flow_control == "credits" or not is_ethernet:
        wanted["switch.buffer_bytes"] = _round_up(buffer, MIN_BUFFER_BYTES)
        most["switch.buffer_bytes"] = MAX_BUFFER_BYTES
    is_cut = scenario.fabric.posts and "workload.op" not in scenario.ignored  # into chunks
    chunks = scenario.workload.size / traffic.size if is_cut else 1
    wanted["workload.outstanding"] = math.ceil(outstanding * rails / chunks)
    most["workload.outstanding"] = min(MAX_OUTSTANDING, REQUEST_SLOTS[-1] * rails)

    notes = [
        f"Full rate needs {key} = {value:,}, and the simulated cores allow {most[key]:,}."
        for key, value in wanted.items()
        if value > most[key]
    ]
    if is_ethernet and link.flow_control == "pfc":
        notes.append("Pauses need headroom and no credits; docs/pfc.md sizes it.")
    settings = {key: min(value, most[key]) for key, value in wanted.items()}
    notes += _slot_notes(traffic, settings["workload.outstanding"], cycles)
    buffer_bytes = wanted.get("switch.buffer_bytes")
    return Sizes(
        replay_bytes=wanted.get("link.replay_bytes"),
        buffer_bytes=buffer_bytes,
        credits=buffer_bytes and buffer_bytes // CREDIT_BYTES,
        outstanding=wanted["workload.outstanding"],
        full_efficiency=traffic.size / traffic.rate / cycles,
        settings=settings,
        notes=[*notes, *caveats(traffic), LABEL],
    )


def _needs(model: PodModel) -> tuple[float, float, float, float]:
    """Replay bytes, buffer bytes and transactions for one rail, and the cycles between those."""
    limits = model.limits()
    cycles = max(limits.get(name, 0) for name in ("line", "cores", "switch.max_mpps"))
    buffer, replay = model.fabric.needs(cycles)
    at_once = model.idle / cycles + model.fabric.queued
    if model.fabric.window_cycles(model.idle, cycles):  # a window comes with the slots
        at_once = next(
            (n + 1 for n in REQUEST_SLOTS[:-1] if _FULL_WINDOW * n < at_once <= n), at_once
        )
    return replay, buffer, at_once, cycles


def _slot_notes(traffic: Traffic, outstanding: int, cycles: float) -> list[str]:
    scenario = traffic.scenario
    sized = replace(scenario, workload=replace(scenario.workload, outstanding=outstanding))
    share = cycles / max(PodModel(replace(traffic, scenario=sized)).limits()["slots"], cycles)
    note = f"The simulated cores' own tables hold the rate to {share:.0%} of that, at the most."
    return [note] * (share < 0.98)


def _round_up(size: float, least: int) -> int:
    return max(least, _STEP * math.ceil(size / _STEP))
