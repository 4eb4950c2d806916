"""The boards and the designs that ``podlink build`` knows by name."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from podlink_flow.catalogue import Core, check_known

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
    """The platform ``name`` of ``module`` in amaranth-boards. It is imported on use."""

    module: str
    name: str
    summary: str
    designs: tuple[str, ...]  # those made for it; the first is the default

    def platform(self) -> Any:
        """A new platform. One serves one build."""
        return getattr(importlib.import_module(f"amaranth_boards.{self.module}"), self.name)()


_LARGE = tuple(name for name in ("pod", "link", "selftest") if name in DESIGNS)

BOARDS = {
    "ice40_hx8k_b_evn": Board(
        "ice40_hx8k_b_evn", "ICE40HX8KBEVNPlatform", "Lattice iCE40-HX8K breakout", ("selftest",)
    ),
    "ulx3s_85f": Board("ulx3s", "ULX3S_85F_Platform", "Radiona ULX3S, ECP5 85F", _LARGE),
    "ecp5_5g_evn": Board("ecp5_5g_evn", "ECP55GEVNPlatform", "Lattice ECP5-5G evaluation", _LARGE),
    "ecpix5_85": Board(
        "ecpix5", "ECPIX585Platform", "LambdaConcept ECPIX-5, ECP5 85F", ("node", *_LARGE)
    ),
    "arty_a7_100": Board("arty_a7", "ArtyA7_100Platform", "Digilent Arty A7-100T", _LARGE),
    "genesys2": Board("genesys2", "Genesys2Platform", "Digilent Genesys 2, Kintex-7", _LARGE),
}


def find_board(name: str) -> Board:
    """The board of that name. Raises ``InputError`` with the nearest known one if there is none."""
    check_known(name, BOARDS, "there is no board")
    return BOARDS[name]


def make_design(name: str, settings: Mapping[str, object] | None = None) -> Any:
    """The design of that name. Each value of ``settings`` may be text, as ``--set`` gives it."""
    check_known(name, DESIGNS, "there is no design")
    return DESIGNS[name].build(name, settings)
