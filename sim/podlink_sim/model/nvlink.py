"""NVLink from public figures. No specification is public, so all of this is a model."""

import math
from dataclasses import dataclass

FLIT_BYTES = 16
PACKET_BYTES = 256
ROUND_TRIP_NS = 1000
"""Assumed: no latency has been published."""


@dataclass(frozen=True)
class Nvlink:
    """Rates are net of coding. None stands for a figure that is not confirmed, or has no use."""

    generation: int
    gpu: str
    lanes: int | None  # of a link, each way
    lane_gbps: int | None
    link_gbytes_per_s: float  # one way
    links: int  # of a GPU
    switch_ports: int | None
    domain: int  # GPUs that reach each other, in the usual system
    remark: str = ""

    @property
    def gbytes_per_s(self) -> float:
        """Of a GPU, one way. Vendors quote twice this."""
        return self.links * self.link_gbytes_per_s


GENERATIONS = (
    Nvlink(1, "P100", 8, 20, 20, 4, None, 8, "a mesh, with no switch"),
    Nvlink(2, "V100", 8, 25, 25, 6, 18, 16),
    Nvlink(3, "A100", 4, 50, 25, 12, 36, 8, "the ports are from one source"),
    Nvlink(4, "H100", 2, 100, 25, 18, 64, 8, "domains of up to 256 are possible"),
    Nvlink(5, "B200", 2, 200, 50, 18, 72, 72, "domains of up to 576 are possible"),
    Nvlink(6, "Rubin", None, None, 50, 36, None, 72, "the link's rate is inferred from the GPU's"),
    Nvlink(6, "Rubin", None, None, 1500 / 36, 36, None, 72, "one later source has the lower rate"),
)


def efficiency(size: int, overhead_flits: int = 1) -> float:
    """The data's share of the flits of a write. The format is generation 1's."""
    packets = math.ceil(size / PACKET_BYTES)
    return size / (FLIT_BYTES * (math.ceil(size / FLIT_BYTES) + overhead_flits * packets))
