"""What a fabric gives the harness: its cores, and the wires between them."""

from dataclasses import dataclass

import numpy as np
from amaranth.lib import wiring


@dataclass(frozen=True, kw_only=True)
class Pod:
    """The component ``xpuN`` has the transaction port of XPU N."""

    components: dict[str, wiring.Component]
    ties: dict[str, int]  # the constant on each of these pins, such as `xpu0.timeout`
    wires: list[str]  # an agent's line of the netlist for each
    up: list[str]  # the workload starts once all of these pins are high
    timeout: int  # cycles after which the cores give up on a transaction


def line(kind: str, **values: object) -> str:
    """A line of the harness's netlist."""
    words = (f"{key}={int(v) if isinstance(v, bool) else v}" for key, v in values.items())
    return " ".join([kind, *words])


def agent_seed(seed: int, name: str) -> int:
    """The seed of one agent, which stays the same whatever other agents the pod has."""
    return int(np.random.SeedSequence([seed, *name.encode()]).generate_state(1, np.uint64)[0]) >> 1
