"""Runs a scenario from start to end."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np

from podlink_flow import progress
from podlink_flow.errors import InputError
from podlink_sim.memory import BLOCK_BYTES

from .check import check
from .collectives import collective
from .operations import NAMES, Operation
from .outputs import check_writable, write_log
from .patterns import generate
from .rails import build_pod
from .records import WRITE
from .result import Result, summarize
from .scenario import MAX_CYCLES, Scenario
from .scenario_file import load_scenario
from .simulate import simulate
from .timing import Timing
from .trace import read_trace
from .trip import probes
from .workload import LOCAL, Workload
from .workload_rules import only_writes

File: TypeAlias = str | PathLike[str] | None

DEMO = Path(__file__).with_name("demo.toml")
_PACKET_BLOCKS = 16


def run(
    scenario: Scenario | File = None,
    settings: Mapping[str, object] | None = None,
    *,
    pcap: File = None,
    flits: File = None,
    log: File = None,
    waves: File = None,
    threads: int | None = None,
) -> Result:
    """Simulates one pod, checks every transaction, and writes the files that are named.

    ``scenario`` is a ``Scenario``, or a file and ``settings`` as for :func:`load_scenario`.
    A run in which transactions fail returns a result that is not ``ok``. Bad input raises
    ``InputError``, and a build that fails raises ``RunError``. ``threads`` overrides
    ``PODLINK_THREADS``.
    """
    source = None
    if not isinstance(scenario, Scenario):
        source, scenario = _path(scenario), load_scenario(scenario, settings)
    elif settings:
        raise InputError("settings change a scenario file; change a Scenario with replace()")
    capture = _capture(scenario, pcap=pcap, flits=flits)
    log, waves, fabric = _path(log), _path(waves), scenario.fabric.code
    inputs = {"scenario": source, "trace": scenario.workload.trace}
    check_writable({"capture": capture, "log": log, "waves": waves}, inputs)
    if waves and waves.suffix.lower() == ".fst":
        progress.step(f"{waves} will hold VCD, whatever its name; vcd2fst converts it")
    workload = prepare(scenario)
    pod = build_pod(scenario, _in_flight(scenario, workload), capture=capture is not None)
    pod = replace(pod, agents=[*probes(scenario, workload), *pod.agents])
    with simulate(scenario, pod, workload, waves=waves, threads=threads) as observed:
        if log:
            write_log(log, workload, observed)
        if capture:
            fabric.write_capture(capture, scenario, observed)
        return summarize(scenario, workload, observed, check(workload, observed))


def demo(
    settings: Mapping[str, object] | None = None,
    *,
    pcap: File = None,
    flits: File = None,
    log: File = None,
    waves: File = None,
) -> Result:
    """Runs the bundled pod, in which four XPUs read, write and run atomics on each other."""
    return run(DEMO, settings, pcap=pcap, flits=flits, log=log, waves=waves)


def prepare(scenario: Scenario) -> Workload:
    """The workload of ``scenario``. Raises ``InputError`` if it could never end in time."""
    keys = scenario.workload
    if keys.pattern == "trace" and keys.trace:
        workload = read_trace(keys.trace, scenario.pod.xpus)
    else:
        workload = collective(scenario) if scenario.is_collective else generate(scenario)
    if scenario.fabric.posts:
        _check_transfers(workload, keys.trace)
        workload = replace(workload, ordered=False)
    most_bytes = np.bincount(workload.requests["xpu"], workload.requests["size"]).max()
    cycles = most_bytes / Timing(scenario).offered_bytes_per_cycle
    if cycles > MAX_CYCLES:
        raise InputError(
            f"the workload needs {cycles:.2g} cycles, and a run has at most {MAX_CYCLES:.2g}; "
            "raise workload.load or link.gbps, or send less"
        )
    return workload


def _check_transfers(workload: Workload, trace: Path | None) -> None:
    """Only a trace can hold a row that RDMA cannot run."""
    requests = workload.requests
    if len(others := np.flatnonzero(requests["op"] != WRITE)):
        name = NAMES[Operation(*requests[["op", "atomic", "signed"]][others[0]].tolist())]
        raise InputError(f"{trace}: " + only_writes(f"the {name} of row {others[0]}"))
    if len(beyond := np.flatnonzero(requests["address"] >= LOCAL)):
        raise InputError(
            f"{trace}: with rdma, the address of row {beyond[0]} must be below {LOCAL:#x}"
        )


def _in_flight(scenario: Scenario, workload: Workload) -> int:
    """The most transactions in the pod at once. A transfer counts for the blocks of its packets."""
    requests, slots = workload.requests, scenario.request_slots * scenario.pod.rails
    at_once = np.minimum(np.bincount(requests["xpu"]), scenario.workload.outstanding)
    blocks = -(-int(requests["size"].max()) // BLOCK_BYTES)
    return int(np.minimum(at_once * blocks, max(2048, _PACKET_BLOCKS * slots)).sum())


def _capture(scenario: Scenario, **files: File) -> Path | None:
    """The one of ``files`` that records the traffic of the scenario's fabric."""
    own = scenario.fabric.capture
    for option, file in files.items():
        if file is not None and option != own:
            raise InputError(
                f"--{option} has nothing to record with pod.fabric = {scenario.pod.fabric!r}; "
                f"--{own} records that fabric's traffic"
            )
    return _path(files[own])


def _path(file: File) -> Path | None:
    return None if file is None else Path(file)
