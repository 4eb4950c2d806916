"""A scenario's times and rates, in cycles."""

import math
from dataclasses import dataclass
from fractions import Fraction

from .scenario import Scenario

FRAME_BYTES = 4700
"""More than a largest Ethernet frame takes on a wire."""

_LEAST_TIMEOUT = 20_000
_PIPELINE_CYCLES = 200  # more than the cores add to a round trip
_TRANSACTION_BYTES = 600  # more than one transaction and its answer take on a wire
_NEVER = 1 << 62
_RESERVED_BYTES = 8192  # more of a buffer than the credits keep in reserve


@dataclass(frozen=True)
class Timing:
    """A wire counts ticks, of which a cycle and a byte both last a whole number."""

    scenario: Scenario

    @property
    def bytes_per_cycle(self) -> Fraction:
        rate = Fraction(self.scenario.link.gbps) * 125 / Fraction(self.scenario.pod.clock_mhz)
        return rate.limit_denominator(1_000_000)

    @property
    def offered_bytes_per_cycle(self) -> float:
        """Of each XPU. Only its data holds a collective back."""
        load = 1e9 if self.scenario.is_collective else self.scenario.workload.load
        return load * self.bytes_per_cycle * self.scenario.pod.rails

    @property
    def frame_spacing_ns(self) -> float:
        """The least from one frame to the next, on the way into a switch."""
        mpps = self.scenario.switch.max_mpps if self.scenario.uses("switch.max_mpps") else 0
        return 1000 / mpps if mpps else 0

    @property
    def cycle_ticks(self) -> int:
        least = self.bytes_per_cycle.numerator
        return least * math.ceil(1000 / least)  # fine enough for delays

    @property
    def byte_ticks(self) -> int:
        return int(self.cycle_ticks / self.bytes_per_cycle)

    def ticks(self, ns: float) -> int:
        return round(ns * self.scenario.pod.clock_mhz / 1000 * self.cycle_ticks)

    def cycles(self, ns: float) -> int:
        """The cycles that cover ``ns``."""
        return -(-self.ticks(ns) // self.cycle_ticks)

    def ns(self, cycles: float) -> float:
        return cycles * 1000 / self.scenario.pod.clock_mhz

    @property
    def outage(self) -> tuple[int, int]:
        """The workload's first cycle in which the link is down, and the first after that."""
        keys = self.scenario.outage
        down = self.cycles(keys.down_ns)
        return down, _NEVER if keys.up_ns is None else max(down + 1, self.cycles(keys.up_ns))

    @property
    def crossing(self) -> int:
        """More cycles than a largest frame and its answer take to cross an idle pod."""
        frames = math.ceil(4 * FRAME_BYTES / self.bytes_per_cycle)
        frames += self.cycles(4 * self.frame_spacing_ns)
        tiers = self.scenario.switch.tiers
        return self.cycles(self.scenario.round_trip_delay_ns) + tiers * (frames + _PIPELINE_CYCLES)

    @property
    def memory(self) -> int:
        """The most cycles that a memory adds."""
        keys, accesses = self.scenario.pod, 1 + self.scenario.fabric.posts
        return accesses * self.cycles(keys.memory_latency_ns + keys.memory_jitter_ns)

    @property
    def queue_cycles(self) -> float:
        """The most that one transaction delays another.

        It does so on one wire, through credits that come back a buffer at a time, and in a memory
        that serves only a few at once.
        """
        usable_buffer = max(self.scenario.switch.buffer_bytes - _RESERVED_BYTES, _TRANSACTION_BYTES)
        wire = _TRANSACTION_BYTES / self.bytes_per_cycle
        credits = self.crossing * _TRANSACTION_BYTES / usable_buffer
        return wire + 4 * self.cycles(self.frame_spacing_ns) + credits + self.memory / 16

    def timeout(self, in_flight: int) -> int:
        """More cycles than a transaction can take behind ``in_flight`` others, with none lost."""
        queue = math.ceil(in_flight * self.queue_cycles)
        return max(_LEAST_TIMEOUT, queue + 2 * (self.crossing + self.memory))
