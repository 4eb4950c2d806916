"""What a fabric gives the harness: its cores, and the wires between them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from amaranth.hdl import Value
from amaranth.lib import wiring

from .scenario import Scenario
from .timing import Timing

KEY = 0x9D11
"""With RDMA, it opens all of every memory that the XPU does not keep for itself."""


def ids_for(scenario: Scenario) -> int:
    """The size of the cores' tables: one of two, so that pods share their compiled parts."""
    return 16 if scenario.pod.xpus <= 16 else 128


@dataclass(frozen=True)
class Rail:
    """One plane of a pod: an endpoint for each XPU, and a switch. It names those components."""

    number: int = 0

    def xpu(self, n: int) -> str:
        return f"xpu{n}{self._suffix}"

    @property
    def switch(self) -> str:
        return f"switch{self._suffix}"

    @property
    def _suffix(self) -> str:
        return f"rail{self.number}" if self.number else ""


FIRST_RAIL = Rail()


@dataclass(frozen=True, kw_only=True)
class Pod:
    """The component that ``Rail.xpu`` names has an XPU's transaction port on that rail."""

    components: dict[str, wiring.Component]
    ties: dict[str, int]  # the constant on each of these pins, such as `xpu0.timeout`
    joins: list[tuple[Value, Value]] = field(default_factory=list)  # between components
    wires: list[str]  # an agent's line of the netlist for each
    agents: list[str] = field(default_factory=list)  # and for each loader and tap
    up: list[str]  # the workload starts once all of these pins are high
    warm_up: int = 0  # and these cycles have passed
    timeout: int  # cycles after which the cores give up on a transaction


def line(kind: str, **values: object) -> str:
    """A line of the harness's netlist."""
    words = (f"{key}={int(v) if isinstance(v, bool) else v}" for key, v in values.items())
    return " ".join([kind, *words])


def loader(stream: str, fields: str, beats: Iterable[Iterable[int]]) -> str:
    """The line of an agent that writes ``beats`` to a stream before the workload starts."""
    values = ",".join(f"{value:x}" for beat in beats for value in beat)
    return line("loader", stream=stream, fields=fields, values=values)


def cable(
    scenario: Scenario, rail: Rail, xpu: int | None, source: str, extra_ns: float = 0
) -> dict[str, object]:
    """What every kind of wire needs to know of the direction from ``source`` of a link.

    It is the link of ``xpu``, or with None one between two switches.
    """
    timing = Timing(scenario)
    fails = xpu is not None and (xpu, rail.number) == (scenario.outage.xpu, scenario.outage.rail)
    down, up = timing.outage if fails else (0, 0)
    noisy = scenario.link.noisy_xpu in (None, xpu)
    return {
        "source": source,
        "from_xpu": source.startswith("xpu"),
        "cycle_ticks": timing.cycle_ticks,
        "byte_ticks": timing.byte_ticks,
        "delay_ticks": timing.ticks(scenario.link.delay_ns + extra_ns),
        "bit_error_rate": scenario.link.bit_error_rate * noisy,
        "seed": agent_seed(scenario.seed, source),
        "down_cycle": down,
        "up_cycle": up,
        "silent": scenario.outage.silent,
    }


def agent_seed(seed: int, name: str) -> int:
    """The seed of one agent, which stays the same whatever other agents the pod has."""
    return int(np.random.SeedSequence([seed, *name.encode()]).generate_state(1, np.uint64)[0]) >> 1
