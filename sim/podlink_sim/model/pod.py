"""Predicts a scenario's latency and goodput from the costs of its fabric."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from ..analytic import ring_steps
from ..pod.fabrics import EthernetFabric
from ..pod.scenario import Scenario
from ..pod.timing import Timing
from .ethernet import EthernetModel
from .traffic import Traffic

LABEL = "This is the analytic model, not a simulation."

_DISTRIBUTOR_CYCLES = 17
_PULLED_BYTES = 1 << 14
_PACKING_WAITS = 2.2  # times that a command waits for the others in its packet


class FabricModel(Protocol):
    """``EthernetModel`` says what each member means."""

    @property
    def most_packed(self) -> float: ...
    @property
    def queued(self) -> float: ...
    def idle_cycles(self) -> float: ...
    def line_cycles(self, packed: float) -> float: ...
    def limits(self, round_trip: float) -> dict[str, float]: ...
    def window_cycles(self, round_trip: float, spacing: float) -> float: ...
    def kept_share(self, round_trip: float) -> float: ...
    def needs(self, cycles: float) -> tuple[float, float]: ...


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The keys of ``podlink model pod --json``."""

    idle_cycles: float  # of a lone transaction's round trip
    idle_ns: float
    latency_ns: float  # at the scenario's load
    efficiency: float  # as a run would report it, with its start and its end
    goodput_gbps: float
    steady_efficiency: float  # of an endless run
    limit: str  # "line", "cores", "slots", or the key that holds the rate down
    notes: list[str]


class PodModel:
    """Rates are cycles from one transaction to the next, on one rail of one sender."""

    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.scenario = traffic, (scenario := traffic.scenario)
        self.fabric: FabricModel
        if isinstance(scenario.fabric, EthernetFabric):
            self.fabric = EthernetModel(traffic)
        else:
            from .ualink import UalinkModel  # the package may have been deleted

            self.fabric = UalinkModel(traffic)
        self.idle = self.fabric.idle_cycles() + traffic.memory
        self.idle += traffic.cycles(scenario.round_trip_delay_ns)
        self.idle += _DISTRIBUTOR_CYCLES * (scenario.pod.rails > 1 and not scenario.fabric.posts)

    def limits(self) -> dict[str, float]:
        """What each resource allows, by the name that ``Prediction.limit`` gives it."""
        traffic, scenario, fabric = self.traffic, self.scenario, self.fabric
        offered = traffic.size / traffic.rate / scenario.workload.load
        line = fabric.line_cycles(fabric.most_packed)
        shared = {"line": line, **fabric.limits(self.idle)}
        if scenario.link.bit_error_rate:
            shared["link.bit_error_rate"] = line / max(fabric.kept_share(self.idle), 1e-12)
        at_once = min(traffic.at_once / scenario.pod.rails, scenario.request_slots)
        return {name: cycles * traffic.sharers for name, cycles in shared.items()} | {
            "workload.outstanding": self.idle / at_once,
            "workload.load": 0 if scenario.is_collective else offered,
        }

    def loaded_cycles(self, spacing: float, limit: str) -> float:
        """A sender that is held back has all its transactions open. Any other packs just enough."""
        fabric = self.fabric
        if limit != "workload.load":
            at_once = min(self.traffic.at_once, self.traffic.count) / self.scenario.pod.rails
            if self.scenario.fabric.posts:  # an engine takes no more than its reads have room for
                at_once = min(at_once, self.idle / spacing + _PULLED_BYTES / self.traffic.size)
            return max(self.idle, at_once * spacing)
        sizes = range(1, int(fabric.most_packed) + 1)
        enough = (n for n in sizes if fabric.line_cycles(n) * self.traffic.sharers <= spacing)
        packed = next(enough, sizes[-1])
        packing = _PACKING_WAITS * (packed - 1) * spacing
        return self.idle + max(packing, fabric.window_cycles(self.idle, spacing))


def predict(scenario: Scenario) -> Prediction:
    """What a run of ``scenario`` should measure. docs/model.md says how near it comes."""
    model = PodModel(traffic := Traffic.of(scenario))
    limits, keys, ns = model.limits(), scenario.workload, Timing(scenario).ns
    limit = max(limits, key=limits.__getitem__)
    spacing, rails = limits[limit], scenario.pod.rails
    steady = traffic.size / traffic.rate / spacing
    if traffic.at_once >= traffic.count:  # none waits for another's answer
        spacing = max(cycles for name, cycles in limits.items() if name != "workload.outstanding")
    cycles = (math.ceil(traffic.count / rails) - 1) * spacing + model.idle
    if scenario.is_collective and keys.algorithm == "ring" and "uneven" not in keys.pattern:
        # The steps overlap, but the first piece takes them one by one, and so does the last.
        cycles = max(cycles, ring_steps(keys.pattern, scenario.pod.xpus) * model.idle / 2)
    efficiency = traffic.count * traffic.size / (cycles * traffic.rate * rails)
    return Prediction(
        idle_cycles=model.idle,
        idle_ns=ns(model.idle),
        latency_ns=ns(model.loaded_cycles(spacing, limit)),
        efficiency=efficiency,
        goodput_gbps=efficiency * scenario.link.gbps * rails,
        steady_efficiency=steady,
        limit=limit,
        notes=[*caveats(traffic), LABEL],
    )


def caveats(traffic: Traffic) -> Iterator[str]:
    """Where the scenario is beyond what the model has been checked on."""
    scenario = traffic.scenario
    yield from traffic.notes
    if scenario.pod.xpus > 2 and scenario.workload.pattern not in ("pair", "exchange", "incast"):
        yield (
            "Senders that meet at the switch, or share their packets among several targets, get "
            "less than this, and can use more buffer. Only a run shows how much."
        )
    if scenario.outage.xpu is not None:
        yield "The model has no outages."
    repairs = scenario.link.retry or scenario.retransmits or not scenario.uses("link.retry")
    if scenario.link.bit_error_rate and not repairs:
        yield "Nothing repairs a damaged frame here, so the first one fails its connection."
    if scenario.switch.tiers > 1:
        yield "The links between switches count as never full."
