"""The FPGA families whose PLLs and cells podlink knows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from amaranth import vendor  # pyright: ignore[reportAttributeAccessIssue]

from .targets import TARGETS


@dataclass(frozen=True)
class Family:
    name: str
    costs: Mapping[str, Mapping[str, int]]  # for each resource, what a type of Yosys cell takes


ECP5 = Family("ecp5", {name: each.cost for name, each in TARGETS["ecp5"].resources.items()})
ICE40 = Family("ice40", {})
XC7 = Family("xc7", {})


def family_of(platform: Any) -> Family | None:
    """The family of an Amaranth platform. None also if it runs on an oscillator in the FPGA."""
    if (platform.default_clk, 0) not in platform.resources:
        return None
    if isinstance(platform, vendor.SiliconBluePlatform):
        return ICE40
    return {"ecp5": ECP5, "series7": XC7}.get(getattr(platform, "family", ""))
