"""What is held equal, and the scenario that it makes for each fabric."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from podlink_flow.errors import InputError
from podlink_sim.memory import BLOCK_BYTES

from ..pod.collectives import unit_bytes
from ..pod.ethernet_timing import EthernetTiming
from ..pod.fabrics import FABRICS, RDMA_MTU
from ..pod.scenario import COLLECTIVES, RULES, Scenario
from ..pod.scenario_file import Setting, check_each, read_settings, to_scenario

Case: TypeAlias = Scenario | InputError
"""A run, or why the fabric cannot do it."""

MEMORY_LATENCY_NS = 100
"""Unless the scenario has its own. With none, RDMA's pull would cost nothing."""

_OF_THE_POD = ("workload.", "outage.", "link.noisy_xpu", "switch.tiers", "switch.virtual_pods")
_DEFAULT = Scenario()
_PAIR = {"pod.xpus": 2, "pod.rails": 1, "workload.pattern": "pair"}


class Conditions:
    """A scenario's keys, but for its fabric. Raises ``InputError`` if no fabric can have them."""

    def __init__(self, path: Path | None, settings: Mapping[str, object] | None) -> None:
        given = read_settings(path, settings)
        check_each(given.values())
        self._path, self._given = path, _settings({"pod.memory_latency_ns": MEMORY_LATENCY_NS})
        self._given |= {key: setting for key, setting in given.items() if key != "pod.fabric"}
        self.links = _checked(self.pair(next(iter(FABRICS))))
        self.asked = {name: _value(given, f"workload.{name}") for name in ("size", "count")}
        # By itself each family would size its replay buffer in its own way.
        most = min(fabric.most_replay_bytes for fabric in FABRICS.values())
        replay = {"link.replay_bytes": min(EthernetTiming(self.links).replay_bytes, most)}
        self._given |= {} if self.links.link.replay_bytes else _settings(replay)
        self.links = _checked(self.pair(next(iter(FABRICS))))

    def workload(self, fabric: str) -> Case:
        """The user's own pod and workload, or why this fabric cannot run them."""
        return self._scenario(self._given, fabric)

    def pair(self, fabric: str, keys: Mapping[str, Any] | None = None) -> Case:
        """The same links and buffers, with two XPUs of which one writes to the other."""
        kept = {
            key: setting
            for key, setting in self._given.items()
            if key == "workload.outstanding" or not key.startswith(_OF_THE_POD)
        }
        if "link.noisy_xpu" in self._given:  # the errors were not meant for every link
            kept.pop("link.bit_error_rate", None)
        return self._scenario(kept | _settings({**_PAIR, **(keys or {})}), fabric, whole=True)

    def as_dict(self) -> dict[str, Any]:
        keys = ("link.gbps", "pod.clock_mhz", "link.delay_ns", "switch.extra_latency_ns")
        keys += ("pod.memory_latency_ns", "switch.buffer_bytes", "link.replay_bytes")
        in_flight = BLOCK_BYTES * self.links.workload.outstanding
        return {key: self.links[key] for key in keys} | {"in_flight_bytes": in_flight}

    def others(self) -> dict[str, Any]:
        """The other keys of the links that are not at their defaults."""
        told = {*self.as_dict(), *_PAIR, "workload.outstanding"}
        changed = (key for key in RULES if key not in told and self.links[key] != _DEFAULT[key])
        return {key: self.links[key] for key in changed}

    def _scenario(self, given: dict[str, Setting], fabric: str, *, whole: bool = False) -> Case:
        """``outstanding`` counts blocks, so that large transfers have as many bytes in flight."""
        names = "size", "count", "outstanding", "pattern"
        size, count, blocks, pattern = (_value(given, f"workload.{name}") for name in names)
        keys: dict[str, Any] = {"pod.fabric": fabric}
        piece = BLOCK_BYTES
        if FABRICS[fabric].posts:  # several transfers must fit what may be in flight
            piece = size if whole or 4 * size <= blocks * BLOCK_BYTES else RDMA_MTU
        if size > piece and size % piece == 0 and pattern not in COLLECTIVES:
            keys |= {"workload.size": piece, "workload.count": count * size // piece}
        try:
            scenario = to_scenario(given | _settings(keys), self._path)
        except InputError as error:
            is_odd = f"workload.size must be from 1 to {BLOCK_BYTES} " in str(error)
            return InputError(str(error) + "; a comparison takes any multiple of that too" * is_odd)
        unit = unit_bytes(scenario) if scenario.is_collective else scenario.workload.size
        at_once = max(1, blocks * BLOCK_BYTES // max(unit, BLOCK_BYTES))
        return replace(scenario, workload=replace(scenario.workload, outstanding=at_once))


def _value(given: Mapping[str, Setting], key: str) -> Any:
    return given[key].value if key in given else _DEFAULT[key]


def _settings(keys: Mapping[str, Any]) -> dict[str, Setting]:
    return {key: Setting(key, value, "compare") for key, value in keys.items()}


def _checked(scenario: Case) -> Scenario:
    if isinstance(scenario, InputError):
        raise scenario
    return scenario
