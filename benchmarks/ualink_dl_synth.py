"""The UALink data link layer's area and clock rate on ECP5."""

from collections.abc import Iterator

from podlink.ualink import UalinkDl, UalinkDlConfig
from podlink_boards.synth import synth

from .figures import Figure


def measure() -> Iterator[Figure]:
    name = "UALink DL, ECP5"
    result = synth(UalinkDl(UalinkDlConfig()))
    yield Figure(f"{name}: clock rate", result.fmax_mhz, "MHz", at_least=100)
    yield Figure(f"{name}: LUT4", result.luts, at_most=20_000)
    yield Figure(f"{name}: flip-flops", result.flip_flops)
    yield Figure(f"{name}: block RAMs", result.block_rams)
