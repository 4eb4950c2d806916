"""The FPGA families whose PLLs and cells podlink knows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from amaranth import vendor  # pyright: ignore[reportAttributeAccessIssue]

from .targets import TARGETS


@dataclass(frozen=True)
class Family:
    name: str
    # For each resource, how many a Yosys cell takes, by a pattern of the cell's type.
    costs: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    block_rams: Mapping[str, int] = field(default_factory=dict)  # by how a device's name ends
    wake_us: int = 0  # how long the device is unfit for work after it is configured

    def count(self, resource: str, cells: Mapping[str, int]) -> int:
        costs = self.costs[resource].items()
        return sum(
            n * each
            for cell, n in cells.items()
            for pattern, each in costs
            if fnmatchcase(cell, pattern)
        )

    def block_rams_of(self, device: str) -> int | None:
        return next((n for end, n in self.block_rams.items() if device.endswith(end)), None)


ICE40 = Family(
    "ice40",
    {"luts": {"SB_LUT4": 1}, "flip_flops": {"SB_DFF*": 1}, "block_rams": {"SB_RAM40_4K*": 1}},
    {"X1K": 16, "P1K": 16, "P3K": 20, "P5K": 30, "X8K": 32, "P8K": 32},
    wake_us=15,  # its block RAMs read as zeros for about 3; Amaranth's own reset has this margin
)
ECP5 = Family(
    "ecp5",
    {name: resource.cost for name, resource in TARGETS["ecp5"].resources.items()},
    {"12F": 56, "25F": 56, "45F": 108, "85F": 208},  # to nextpnr a 12F is a 25F
)
XC7 = Family("xc7")


def family_of(platform: Any) -> Family | None:
    """The family of an Amaranth platform, if it is one of the three."""
    if isinstance(platform, vendor.SiliconBluePlatform):
        return ICE40
    return {"ecp5": ECP5, "series7": XC7}.get(getattr(platform, "family", ""))
