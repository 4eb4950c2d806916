"""Runs the harness on a pod and a workload, and reads what it observed."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from podlink_flow import progress
from podlink_flow.errors import InputError, RunError

from . import models
from .netlist import Netlist
from .pod import KEY, Pod, agent_seed, line
from .rails import issue_ports, memory_ports
from .records import EXECUTION, EXTENT, FLIT, FRAME, OUTCOME, Table
from .scenario import Scenario
from .timing import Timing
from .workload import LOCAL, Workload

MAX_THREADS = 64
_STAGING = LOCAL + (1 << 44)


@dataclass
class Summary:
    """What the harness printed."""

    seconds: float = 0
    totals: dict[str, int] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)  # by pin
    problems: list[str] = field(default_factory=list)  # why it ended early


@dataclass(frozen=True, kw_only=True)
class Observed:
    """All that a run left behind."""

    outcomes: Table  # one for each request
    executions: Table  # in the order in which they ran
    blocks: Table  # the last contents of every block that was written
    frames: Table
    flits: Table
    seen: Callable[[int, int], bytes]  # takes a ``data`` field and a size
    summary: Summary


@contextmanager
def simulate(
    scenario: Scenario,
    pod: Pod,
    workload: Workload,
    *,
    waves: Path | None = None,
    settle: bool = False,
    threads: int | None = None,
) -> Iterator[Observed]:
    """Simulates ``pod``. The bytes that were seen stay on disk until the block ends.

    With ``settle``, as with ``waves``, each part is also evaluated while the clock is low, which
    checks that none of its outputs follows an input.
    """
    netlist = Netlist(pod.components, pod.joins)
    built = models.build(netlist.parts, trace=waves is not None)
    with TemporaryDirectory(prefix="podlink-") as name:
        folder = Path(name)
        # Links keep the user's file names out of the netlist.
        for part, library in built.libraries.items():
            (folder / f"{part}.so").symlink_to(library)
        if waves is not None:
            (folder / "waves.vcd").symlink_to(waves.absolute())
        control = _control(scenario, pod, settle, threads or _threads(scenario))
        lines = [*_circuit(netlist, pod), *pod.wires, *pod.agents, *_xpus(scenario, workload)]
        (folder / "netlist.txt").write_text("\n".join([*lines, control]))
        workload.requests.tofile(folder / "requests.bin")
        workload.preloads.tofile(folder / "preloads.bin")
        workload.gates.tofile(folder / "gates.bin")
        (folder / "given.bin").write_bytes(workload.given)
        summary = run_harness(built.harness, folder, len(workload.requests))
        with (folder / "seen.bin").open("rb") as seen:
            yield Observed(
                outcomes=np.fromfile(folder / "outcomes.bin", OUTCOME),
                executions=np.fromfile(folder / "executions.bin", EXECUTION),
                blocks=np.fromfile(folder / "blocks.bin", EXTENT),
                frames=np.fromfile(folder / "frames.bin", FRAME),
                flits=np.fromfile(folder / "flits.bin", FLIT),
                seen=lambda data, size: os.pread(seen.fileno(), size, data),
                summary=summary,
            )


def _circuit(netlist: Netlist, pod: Pod) -> Iterator[str]:
    yield from (line("part", name=name, library=f"./{name}.so") for name in netlist.parts)
    yield from netlist.lines()
    yield from (line("tie", sink=pin, at=0, bits=f"{n:b}"[::-1]) for pin, n in pod.ties.items())


def _xpus(scenario: Scenario, workload: Workload) -> Iterator[str]:
    timing, keys = Timing(scenario), scenario.workload
    driver = {"chunk_bytes": scenario.transport.chunk_bytes, "key": KEY, "staging": _STAGING}
    for xpu in range(scenario.pod.xpus):
        yield line(
            "poster" if scenario.fabric.posts else "issuer",
            **(driver if scenario.fabric.posts else {}),
            xpu=xpu,
            ports=",".join(issue_ports(scenario, xpu)),
            outstanding=1 if keys.pattern == "pointer-chase" else keys.outstanding,
            bytes_per_cycle=timing.offered_bytes_per_cycle,
        )
        yield line(
            "memory",
            xpu=xpu,
            ports=",".join(memory_ports(scenario, xpu)),
            latency=timing.cycles(scenario.pod.memory_latency_ns),
            jitter=timing.cycles(scenario.pod.memory_jitter_ns),
            background=workload.background,
            seed=agent_seed(scenario.seed, f"memory{xpu}"),
        )


def _control(scenario: Scenario, pod: Pod, settle: bool, threads: int) -> str:
    timing = Timing(scenario)
    return line(
        "simulate",
        up=",".join(pod.up),
        patience=3 * pod.timeout,  # the cores' own timers get their turn first
        warm_up=pod.warm_up,
        drain=timing.crossing // 2,
        settle=settle,
        threads=threads,
        immediates=scenario.fabric.posts,
        cycle_ps=timing.ns(1000),
    )


def _threads(scenario: Scenario) -> int:
    """``PODLINK_THREADS``, or as many as there are cores and the pod has work for."""
    chosen = os.environ.get("PODLINK_THREADS", "").strip()
    if not chosen:
        return min(os.cpu_count() or 1, scenario.pod.xpus * scenario.pod.rails)
    if not (chosen.isdecimal() and 1 <= int(chosen) <= MAX_THREADS):
        raise InputError(f"PODLINK_THREADS must be from 1 to {MAX_THREADS}, not {chosen!r}")
    return int(chosen)


def run_harness(harness: Path, folder: Path, count: int, what: str = "transactions") -> Summary:
    """Runs ``harness`` in ``folder``, and shows how many of ``count`` are done."""
    summary, others = Summary(), []
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([harness], cwd=folder, errors="replace", **pipes) as process:  # pyright: ignore
        try:
            for text in process.stdout or ():
                match text.split():
                    case ["progress", done, cycle]:
                        share = f"{int(done):,} of {count:,} {what}"
                        progress.update(f"simulating: {share}, cycle {int(cycle):,}")
                    case ["seconds", seconds]:
                        summary.seconds = float(seconds)
                    case ["total", name, value]:
                        summary.totals[name] = int(value)
                    case ["counter", pin, value]:
                        summary.counters[pin] = int(value)
                    case ["problem", *_]:
                        summary.problems.append(text.removeprefix("problem ").rstrip())
                    case _:
                        others.append(text.rstrip())
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise RunError("\n".join([f"the harness failed with status {process.returncode}", *others]))
    return summary
