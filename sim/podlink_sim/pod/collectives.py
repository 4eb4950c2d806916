"""The workloads of collectives, in which each XPU sends on what it has received.

A buffer is cut into a segment for each XPU, and each segment has regions of its own in every
memory. The elements are 32-bit integers, whose sums wrap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from podlink_sim.memory import BLOCK_BYTES

from .draws import Draws
from .fabrics import RDMA_MTU
from .records import GATE, REQUEST, WRITE, Table
from .scenario import Scenario
from .workload import LOCAL, NOISE_BITS, Output, Workload
from .workload_rules import ELEMENT_BYTES

_REGION = 1 << 32  # harness/gates.h has the same
_MOST_XPUS = 128
_SLICES = 4  # of a segment, so that RDMA can send one on while the next arrives


def _input(segment: int) -> int:
    return LOCAL + segment * _REGION


def _sum(segment: int) -> int:
    return _input(_MOST_XPUS + segment)


def _inbox(segment: int, sender: int = 0) -> int:
    return (segment * _MOST_XPUS + sender) * _REGION


def _gathered(segment: int) -> int:
    return _inbox(segment, _MOST_XPUS - 1)


@dataclass(frozen=True)
class _Held:
    """Bytes that an XPU has at ``address`` once its gates, from ``gate`` on, are open."""

    address: int
    data: bytes
    gate: int = 0


def collective(scenario: Scenario) -> Workload:
    """The workload of a scenario whose pattern is a collective."""
    plan, name = _Plan(scenario), scenario.workload.pattern
    if name == "all-to-all-uneven":
        return plan.finish(list(_uneven(plan, scenario)))

    xpus, is_ring = plan.xpus, scenario.workload.algorithm == "ring"
    elements = scenario.workload.size // ELEMENT_BYTES
    sizes = [ELEMENT_BYTES * (elements // len(xpus) + (j < elements % len(xpus))) for j in xpus]
    held = {(x, j): plan.input(x, j, sizes[j]) for x in xpus for j in xpus}
    # What must come of it follows from the definition, and not from the plan.
    if name == "all-gather":
        wanted = [held[j, j].data for j in xpus]
    else:
        wanted = [_added([held[x, j].data for x in xpus]) for j in xpus]
        (_reduce_in_ring if is_ring else _reduce_directly)(plan, held)
    if name != "reduce-scatter":
        _gather(plan, held, is_ring)
    places = [(x, j) for x, j in held if x == j or name != "reduce-scatter"]
    return plan.finish([Output(x, held[x, j].address, wanted[j]) for x, j in places])


def unit_bytes(scenario: Scenario) -> int:
    """The most that one transaction or transfer of a collective carries."""
    if not scenario.fabric.posts:
        return BLOCK_BYTES
    packets = -(-scenario.workload.size // (scenario.pod.xpus * _SLICES * RDMA_MTU))
    return min(scenario.transport.chunk_bytes, packets * RDMA_MTU)


def _added(parts: list[bytes]) -> bytes:
    return np.sum([np.frombuffer(part, "<u4") for part in parts], axis=0, dtype="<u4").tobytes()


def _reduce_in_ring(plan: "_Plan", held: dict[tuple[int, int], _Held]) -> None:
    """Segment j starts behind XPU j, and goes once round."""
    n = len(plan.xpus)
    for step in range(1, n):
        for x in plan.xpus:
            j, target = (x - step) % n, (x + 1) % n
            total = plan.adds(target, j, held[target, j], [held[x, j]])
            plan.send(x, target, held[x, j], _inbox(j), total.gate)
            held[target, j] = total


def _reduce_directly(plan: "_Plan", held: dict[tuple[int, int], _Held]) -> None:
    n = len(plan.xpus)
    sums = [
        plan.adds(j, j, held[j, j], [held[x, j] for x in plan.xpus if x != j]) for j in range(n)
    ]
    for step in range(1, n):
        for x in plan.xpus:
            j = (x + step) % n
            plan.send(x, j, held[x, j], _inbox(j, step - 1), sums[j].gate)
    held |= {(j, j): total for j, total in enumerate(sums)}


def _gather(plan: "_Plan", held: dict[tuple[int, int], _Held], is_ring: bool) -> None:
    n = len(plan.xpus)
    for step in range(1, n):
        for x in plan.xpus:
            j, target = ((x + 1 - step) % n, (x + 1) % n) if is_ring else (x, (x + step) % n)
            held[target, j] = plan.copies(x, target, held[x, j], _gathered(j))


def _uneven(plan: "_Plan", scenario: Scenario) -> Iterator[Output]:
    """Each block is a token for one XPU's expert. The r-th most popular weighs 1 / r^skew."""
    n, keys = len(plan.xpus), scenario.workload
    ranks = 1 + np.argsort(plan.draws.below(1 << 32, n), kind="stable")
    bounds = np.cumsum(ranks ** -float(keys.skew))
    for x in plan.xpus:
        picks = plan.draws.below(1 << 32, keys.size // BLOCK_BYTES) * (bounds[-1] / (1 << 32))
        experts = np.searchsorted(bounds, picks, side="right")
        experts[0] = (x + 1) % n  # so that every XPU sends
        counts = np.bincount(experts, minlength=n)
        for target in ((x + step) % n for step in range(1, n)):
            tokens = plan.input(x, target, int(counts[target]) * BLOCK_BYTES)
            yield Output(target, plan.copies(x, target, tokens, _gathered(x)).address, tokens.data)


class _Plan:
    """Collects requests and gates. Data moves in units, each with a gate at its receiver."""

    def __init__(self, scenario: Scenario) -> None:
        self.xpus, self.draws = range(scenario.pod.xpus), Draws(scenario.seed)
        noise = self.draws.noise((1 << NOISE_BITS) + BLOCK_BYTES)
        self.start = Workload(requests=np.zeros(0, REQUEST), given=noise, background=True)
        self.given, self.places = bytearray(noise), {}
        self.requests: list[Table] = []
        self.gates: list[Table] = []
        self.gate_count = 0
        self.unit = unit_bytes(scenario)

    def input(self, xpu: int, segment: int, size: int) -> _Held:
        """An input is what its memory starts with."""
        blocks = range(_input(segment), _input(segment) + size, BLOCK_BYTES)
        data = b"".join(self.start.first_contents(xpu, address) for address in blocks)
        return _Held(_input(segment), data[:size])

    def adds(self, xpu: int, segment: int, own: _Held, parts: list[_Held]) -> _Held:
        """Has ``xpu`` add to ``own`` the ``parts`` that arrive in the segment's inboxes."""
        places = {"own": own.address, "parts": _inbox(segment), "sum": _sum(segment)}
        gate = self._awaits(xpu, len(own.data), len(parts), **places)
        return _Held(_sum(segment), _added([each.data for each in (own, *parts)]), gate)

    def copies(self, xpu: int, target: int, held: _Held, address: int) -> _Held:
        gate = self._awaits(target, len(held.data), 1)
        self.send(xpu, target, held, address, gate)
        return _Held(address, held.data, gate)

    def send(self, xpu: int, target: int, held: _Held, address: int, opens: int) -> None:
        if held.data not in self.places:
            self.places[held.data] = len(self.given)
            self.given += held.data
        places = {"address": address, "source": held.address, "data": self.places[held.data]}
        requests = self._units(REQUEST, len(held.data), places, xpu=xpu, target=target, op=WRITE)
        requests["opens"] = opens + np.arange(len(requests))
        if held.gate:
            requests["gate"] = held.gate + np.arange(len(requests))
        self.requests.append(requests)

    def finish(self, outputs: list[Output]) -> Workload:
        requests = np.concatenate(self.requests)
        return replace(
            self.start,
            requests=requests[np.argsort(requests["xpu"], kind="stable")],
            given=self.given,
            gates=np.concatenate(self.gates),
            outputs=outputs,
        )

    def _awaits(self, xpu: int, size: int, senders: int, **places: int) -> int:
        """Adds a gate for each unit, and returns the first."""
        self.gates.append(self._units(GATE, size, places, xpu=xpu, senders=senders))
        self.gate_count += len(self.gates[-1])
        return 1 + self.gate_count - len(self.gates[-1])

    def _units(self, record: Any, size: int, places: dict[str, int], **fields: int) -> Table:
        offsets = np.arange(0, size, self.unit)
        table: Table = np.zeros(len(offsets), record)
        table["size"] = np.minimum(self.unit, size - offsets)
        for name, value in ({k: start + offsets for k, start in places.items()} | fields).items():
            table[name] = value
        return table
