"""What a fabric gives the harness: its cores, and the wires between them."""

from dataclasses import dataclass, field

import numpy as np
from amaranth.lib import wiring

from .scenario import Scenario
from .timing import Timing


@dataclass(frozen=True, kw_only=True)
class Pod:
    """The component ``xpuN`` has the transaction port of XPU N."""

    components: dict[str, wiring.Component]
    ties: dict[str, int]  # the constant on each of these pins, such as `xpu0.timeout`
    wires: list[str]  # an agent's line of the netlist for each
    agents: list[str] = field(default_factory=list)  # and for each loader and tap
    up: list[str]  # the workload starts once all of these pins are high
    timeout: int  # cycles after which the cores give up on a transaction


def line(kind: str, **values: object) -> str:
    """A line of the harness's netlist."""
    words = (f"{key}={int(v) if isinstance(v, bool) else v}" for key, v in values.items())
    return " ".join([kind, *words])


def cable(scenario: Scenario, xpu: int, source: str, extra_ns: float = 0) -> dict[str, object]:
    """What every kind of wire needs to know of the direction from ``source`` of an XPU's link."""
    timing = Timing(scenario)
    down, up = timing.outage if xpu == scenario.outage.xpu else (0, 0)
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
