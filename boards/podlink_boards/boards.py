"""The boards and the designs that ``podlink build`` knows by name."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from podlink_flow.catalogue import Core, check_known
from podlink_flow.errors import InputError

_PACKAGE = "podlink_boards.designs"

DESIGNS = {
    "selftest": Core(f"{_PACKAGE}.selftest", "SelfTest", "Packets through the crossbar and CRC"),
    "pod": Core(f"{_PACKAGE}.pod", "Pod", "Three SUE-T endpoints round an ESUN switch"),
    "node": Core(f"{_PACKAGE}.node", "Node", "One SUE-T endpoint on a gigabit Ethernet port"),
}
if find_spec("podlink.ualink"):  # the library works with that package deleted
    DESIGNS["link"] = Core(f"{_PACKAGE}.link", "Link", "The UALink DL, looped through errors")


@dataclass(frozen=True)
class Board:
    """A platform of amaranth-boards, which is imported on use."""

    platform_class: str  # MODULE.CLASS
    summary: str
    designs: tuple[str, ...]  # those made for it; the first is the default
    constraints: str  # its file in constraints/
    programmer: str  # the tool that the platform loads it with

    def platform(self) -> Any:
        """A new platform. One serves one build."""
        module, name = self.platform_class.split(".")
        return getattr(importlib.import_module(f"amaranth_boards.{module}"), name)()


_LARGE = tuple(name for name in ("pod", "link", "selftest") if name in DESIGNS)

BOARDS = {
    "ice40_hx8k_b_evn": Board(
        platform_class="ice40_hx8k_b_evn.ICE40HX8KBEVNPlatform",
        summary="Lattice iCE40-HX8K breakout",
        designs=("selftest",),
        constraints="ice40_hx8k_b_evn.pcf",
        programmer="iceprog",
    ),
    "ulx3s_85f": Board(
        platform_class="ulx3s.ULX3S_85F_Platform",
        summary="Radiona ULX3S, ECP5 85F",
        designs=_LARGE,
        constraints="ulx3s_85f.lpf",
        programmer="openFPGALoader",
    ),
    "ecp5_5g_evn": Board(
        platform_class="ecp5_5g_evn.ECP55GEVNPlatform",
        summary="Lattice ECP5-5G evaluation board",
        designs=_LARGE,
        constraints="ecp5_5g_evn.lpf",
        programmer="openocd",
    ),
    "ecpix5_85": Board(
        platform_class="ecpix5.ECPIX585Platform",
        summary="LambdaConcept ECPIX-5, ECP5 85F",
        designs=("node", *_LARGE),
        constraints="ecpix5_85.lpf",
        programmer="openFPGALoader",
    ),
    "arty_a7_100": Board(
        platform_class="arty_a7.ArtyA7_100Platform",
        summary="Digilent Arty A7-100T",
        designs=_LARGE,
        constraints="arty_a7_100.xdc",
        programmer="xc3sprog",
    ),
    "genesys2": Board(
        platform_class="genesys2.Genesys2Platform",
        summary="Digilent Genesys 2, Kintex-7",
        designs=_LARGE,
        constraints="genesys2.xdc",
        programmer="openocd",
    ),
}


def find_board(name: str) -> Board:
    """The board of that name. Raises ``InputError`` with the nearest known one if there is none."""
    check_known(name, BOARDS, "there is no board")
    return BOARDS[name]


def find_design(name: str) -> Core:
    """Likewise for a design."""
    check_known(name, DESIGNS, "there is no design")
    return DESIGNS[name]


def check_design(board: str, design: str) -> None:
    """Raises ``InputError``, with the boards that can, if ``board`` cannot hold ``design``."""
    find_design(design)
    if design not in find_board(board).designs:
        others = ", ".join(name for name, other in BOARDS.items() if design in other.designs)
        raise InputError(
            f"{design} does not fit {board}, or needs pins that it lacks; use {others}"
        )


def make_design(name: str, settings: Mapping[str, object] | None = None) -> Any:
    """The design of that name. Each value of ``settings`` may be text, as ``--set`` gives it."""
    return find_design(name).build(name, settings)
