"""Each board's bitstreams, which must meet timing. ``bitstreams.BOARD.DESIGN`` builds one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from podlink_boards.boards import DESIGNS
from podlink_boards.build import build

from .figures import Figure

FOLDER = Path(__file__).parents[1] / "build"

BUILDS = [
    ("ice40_hx8k_b_evn", "selftest"),
    ("ulx3s_85f", "pod"),
    ("ulx3s_85f", "link"),
    ("ecp5_5g_evn", "pod"),
    ("ecp5_5g_evn", "link"),
    ("ecpix5_85", "node"),
]


def bitstream(board: str, design: str) -> Iterator[Figure]:
    result, name = build(board, FOLDER / board / design, design), f"{design} on {board}"
    for domain, clock in result.clocks.items():
        yield Figure(f"{name}: {domain}", clock.fmax_mhz, "MHz", at_least=clock.needed_mhz)
    for pair, path in result.crossings.items():
        yield Figure(f"{name}: {pair}", path.delay_ns, "ns", at_most=path.allowed_ns)
    yield Figure(f"{name}: timing met", bool(result.timing_met), at_least=1)
    yield Figure(f"{name}: LUT4", result.luts)
    yield Figure(f"{name}: flip-flops", result.flip_flops)
    yield Figure(f"{name}: block RAMs", result.block_rams)


PARTS = {
    f"{board}.{design}": partial(bitstream, board, design)
    for board, design in BUILDS
    if design in DESIGNS
}
