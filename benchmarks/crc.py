"""Area and clock rate of the ``crc32`` core on ECP5."""

from collections.abc import Iterator

from podlink.lib.crc import Crc32, Crc32Config
from podlink_boards.synth import synth

from .figures import Figure


def measure() -> Iterator[Figure]:
    result = synth(Crc32(Crc32Config(width=512)))
    what = "CRC-32 at 512 bits on ECP5"
    yield Figure(f"{what}: clock", result.fmax_mhz, "MHz", at_least=200)
    yield Figure(f"{what}: logic", result.luts, "LUT4")
    yield Figure(f"{what}: registers", result.flip_flops, "flip-flops")
