"""The devices that a core can be placed on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Resource:
    """Something that a device has only so many of."""

    label: str
    available: int
    cost: Mapping[str, int]  # how many each type of Yosys cell takes

    def used_by(self, cells: Mapping[str, int]) -> int:
        return sum(cells.get(cell, 0) * each for cell, each in self.cost.items())


@dataclass(frozen=True)
class Target:
    """A device, and how Yosys and nextpnr are told about it."""

    part: str
    family: str  # as in synth_FAMILY and nextpnr-FAMILY
    options: tuple[str, ...]  # for nextpnr; the harness's constraint file follows the last
    constraints: str
    resources: Mapping[str, Resource]


# By family. With the defaults, a wide core on ECP5 is larger, and so congested that routing takes
# many times as long.
YOSYS_OPTIONS = {"ecp5": ("-nowidelut",)}
NEXTPNR_OPTIONS = {"ecp5": ("--placer", "static")}

TARGETS = {
    "ecp5": Target(
        part="LFE5U-85F speed 8",
        family="ecp5",
        options=("--85k", "--speed", "8", "--package", "CABGA381", "--lpf"),
        constraints="ecp5_harness.lpf",
        resources={
            "luts": Resource("LUTs", 83_640, {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6}),
            "flip_flops": Resource("flip-flops", 83_640, {"TRELLIS_FF": 1}),
            "block_rams": Resource("block RAMs", 208, {"DP16KD": 1, "PDPW16KD": 1}),
            "multipliers": Resource("multipliers", 156, {"MULT18X18D": 1}),
        },
    )
}


def constraint_file(name: str) -> Path:
    """A file of constraints/, which is in this package in a wheel, and at a checkout's top."""
    package = Path(__file__).parent
    installed = package / "constraints" / name
    return installed if installed.exists() else package.parents[1] / "constraints" / name
