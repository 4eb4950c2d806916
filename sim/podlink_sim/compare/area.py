"""Counts the gates and the RAM of a pod's cores, part by part."""

import json
import os
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from podlink_flow import gates, progress, tools
from podlink_flow.cache import cached, digest
from podlink_sim.memory import BLOCK_BYTES

from ..model import size
from ..pod import Scenario
from ..pod.models import part_key
from ..pod.netlist import Netlist
from ..pod.pod import FIRST_RAIL

_COUNTS = ("gates", "flip_flops", "ram_bits")
_CLASSES = 2


@dataclass(frozen=True)
class Size:
    gates: int
    flip_flops: int
    ram_bits: int


@dataclass(frozen=True)
class Area:
    endpoint: Size  # with its link
    switch_port: Size  # a switch's, over its ports
    model_ram_bits: int  # the least that the model asks of an endpoint, for its data alone


def areas(scenarios: Mapping[str, Scenario], jobs: int | None) -> dict[str, Area]:
    """For each fabric. A part that several have is synthesised once, and kept in the cache."""
    version = tools.version(tools.find("yosys"))
    with ThreadPoolExecutor(jobs or os.cpu_count()) as threads:
        counts: dict[str, Future[dict[str, int]]] = {}

        def started(core: Any) -> list[Future[dict[str, int]]]:
            parts = [(part_key(part), part) for part in Netlist({"core": core}).parts.values()]
            for key, part in parts:
                if key not in counts:  # elaborating needs this thread
                    counts[key] = threads.submit(_count, part, _verilog(key, part), version)
            return [counts[key] for key, _ in parts]

        try:
            cores = {name: [*map(started, _cores(each))] for name, each in scenarios.items()}
            return {name: _area(scenarios[name], *cores[name]) for name in scenarios}
        finally:
            threads.shutdown(cancel_futures=True)


def _cores(scenario: Scenario) -> tuple[Any, Any]:
    built = scenario.fabric.code.build_pod(scenario, 1, capture=False).components
    return built[FIRST_RAIL.xpu(0)], built[FIRST_RAIL.switch]


def _area(scenario: Scenario, endpoint: list[Future], switch: list[Future]) -> Area:
    def total(parts: list[Future], copies: int = 1) -> Size:
        return Size(*(sum(part.result()[name] for part in parts) // copies for name in _COUNTS))

    least = size(scenario)
    data = (least.replay_bytes or 0) + _CLASSES * (least.buffer_bytes or 0)
    if scenario.retransmits and not scenario.fabric.posts:  # it keeps what is unacknowledged
        data += BLOCK_BYTES * least.outstanding
    return Area(total(endpoint), total(switch, scenario.pod.xpus), 8 * data)


def _verilog(key: str, part: Any) -> str:
    def write(folder: Path) -> None:
        (folder / "part.v").write_text(gates.export(part))

    return (cached("gates-verilog", key, write) / "part.v").read_text()


def _count(part: Any, verilog: str, version: str) -> dict[str, int]:
    def count(folder: Path) -> None:
        progress.step(f"counting the gates of {type(part).__name__}")
        (folder / "count.json").write_text(json.dumps(asdict(gates.gates_in(verilog))))

    key = digest(version, *gates.SCRIPT, verilog)
    return json.loads((cached("gates", key, count) / "count.json").read_text())
