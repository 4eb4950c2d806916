"""A scenario's workload and links, in the few numbers that the model uses."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from podlink_sim.memory import BLOCK_BYTES

from ..analytic import bus_factor
from ..pod.collectives import unit_bytes
from ..pod.scenario import Scenario
from ..pod.timing import Timing

UPLI_SLOTS = 256
"""The requests that UALink's adapter lets its memory hold."""


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """Equal transactions on one rail. Times are cycles, and rates are bytes per cycle."""

    scenario: Scenario
    reads: bool
    size: int
    count: float  # of each sender
    at_once: float  # the most that a sender has open
    both_ways: bool  # each link carries requests and responses in each direction
    sharers: float  # the load on the busiest link, over that on a sender's
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        keys, notes = scenario.workload, []
        reads, size = keys.op == "read" or keys.pattern == "pointer-chase", keys.size
        count, at_once = keys.count, 1 if keys.pattern == "pointer-chase" else keys.outstanding
        if scenario.is_collective:
            reads, size = False, unit_bytes(scenario)
            count = keys.size * bus_factor(keys.pattern, scenario.pod.xpus) / size
        elif keys.pattern == "trace":
            reads, size = False, BLOCK_BYTES
            notes.append(f"The trace counts as {count:,} writes of {size} bytes from each XPU.")
        elif scenario.fabric.posts:  # the driver deals a transfer to the rails in chunks
            chunks = math.ceil(size / scenario.transport.chunk_bytes)
            size, count, at_once = size // chunks, count * chunks, at_once * chunks
        elif keys.op in ("atomic", "mixed") and not reads:
            size = min(size, 8) if keys.op == "atomic" else size
            notes.append(f"Each transaction counts as a write of {size} bytes.")
        return cls(
            scenario=scenario,
            reads=reads,
            size=size,
            count=count,
            at_once=at_once,
            both_ways=keys.pattern not in ("pair", "incast"),
            sharers=_sharers(scenario),
            notes=tuple(notes),
        )

    @cached_property
    def rate(self) -> float:
        return float(Timing(self.scenario).bytes_per_cycle)

    @property
    def lanes(self) -> int:
        return self.scenario.width // 8

    def beats(self, size: float) -> int:
        return math.ceil(size / self.lanes)

    def cycles(self, ns: float) -> float:
        return ns * self.scenario.pod.clock_mhz / 1000

    @property
    def wires(self) -> float:
        """The delays of one link, there and back."""
        return self.cycles(2 * self.scenario.link.delay_ns + self.scenario.switch.extra_latency_ns)

    @property
    def memory(self) -> float:
        """Of one access, on average."""
        keys = self.scenario.pod
        return self.cycles(keys.memory_latency_ns + keys.memory_jitter_ns / 2)

    @property
    def longest_memory(self) -> float:
        return self.memory + self.cycles(self.scenario.pod.memory_jitter_ns / 2)

    def busiest(self, forward: float, backward: float) -> float:
        """The load of a link's fuller direction, from what goes to the target and comes back."""
        return forward + backward if self.both_ways else max(forward, backward)


def _sharers(scenario: Scenario) -> float:
    keys, xpus = scenario.workload, scenario.pod.xpus
    if keys.pattern == "all-to-all-uneven":  # the link to the most popular expert
        return xpus / sum(rank**-keys.skew for rank in range(1, xpus + 1))
    return xpus - 1 if keys.pattern == "incast" else 1
