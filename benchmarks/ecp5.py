"""Every core's area and clock rate on ECP5. ``ecp5.CORE`` measures one core."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from podlink_boards.synth import median_run, synth_seeds
from podlink_flow import catalogue

from .figures import Figure

SEEDS = (1, 2, 3)


@dataclass(frozen=True)
class Goal:
    """The parameters at which a core is measured, and what it must reach there."""

    settings: Mapping[str, object] = field(default_factory=dict)
    least_mhz: float | None = None
    most_luts: int | None = None


GOALS = {
    "crc32": Goal({"width": 512}, least_mhz=200),
    "crossbar": Goal({"ports": 4, "width": 64}, least_mhz=140),
    "ethernet_link": Goal({"width": 64}, least_mhz=156.25),
    "rgmii_mac": Goal(least_mhz=125),
    "esun_engine": Goal({"width": 64}, least_mhz=156.25),
    "esun_switch": Goal({"ports": 4, "width": 64}, least_mhz=125),
    "suet_endpoint": Goal({"width": 64, "peers": 4}, least_mhz=100, most_luts=12_000),
    "suet_port": Goal({"width": 64, "peers": 4}),
    "sue_endpoint": Goal({"width": 64, "peers": 4, "channels": 2}),
    "sue_stream_port": Goal({"width": 64, "peers": 4, "channels": 2, "lite": True}),
    "sue_port": Goal({"width": 64, "peers": 4}),
    "rdma_engine": Goal({"width": 64, "peers": 4}),
    "rdma_port": Goal({"width": 64, "peers": 4}),
    "memory_target": Goal({"width": 64}),
    "traffic_generator": Goal({"width": 64}),
    "axi_bridge": Goal({"width": 64}, least_mhz=125),
    "axi_endpoint": Goal({"width": 64, "port.peers": 4}),
    "port_crossing": Goal({"width": 64}),
    "rails": Goal({"rails": 2, "width": 64}),
    "ualink_dl": Goal(least_mhz=100, most_luts=20_000),
    "ualink_endpoint": Goal(least_mhz=80),
}
"""A core that is not here is measured at its defaults, with no target."""

TOO_LARGE = ("ualink_switch",)
"""Each of its ports takes over 100 of the 208 block RAMs."""


def silicon(core: str) -> Iterator[Figure]:
    goal = GOALS.get(core, Goal())
    runs = synth_seeds(catalogue.build(core, goal.settings), "ecp5", SEEDS)
    result = median_run(runs)
    name = " ".join([core, *(f"{key}={value}" for key, value in goal.settings.items())])
    rates = ", ".join(f"{run.fmax_mhz:.0f}" for run in runs)
    yield Figure(f"{name}: median of {rates}", result.fmax_mhz, "MHz", at_least=goal.least_mhz)
    yield Figure(f"{name}: LUT4", result.luts, at_most=goal.most_luts)
    yield Figure(f"{name}: flip-flops", result.flip_flops)
    yield Figure(f"{name}: block RAMs", result.block_rams)


PARTS = {core: partial(silicon, core) for core in catalogue.CORES if core not in TOO_LARGE}
