"""The parameters of the rail distributor, and the shapes that follow from them."""

from dataclasses import dataclass

from amaranth.lib import data

from ...crossbar import CrossbarConfig
from ...lib.config import WIDTHS, check_choice, check_power_of_two, check_range
from ...memory.port import PEER_BITS, TAG_BITS, request_layout, response_layout

LOSS = data.StructLayout({"valid": 1, "peer": PEER_BITS})
"""A rail's report that a transaction to ``peer`` was undeliverable."""


@dataclass(frozen=True, kw_only=True)
class RailsConfig:
    rails: int = 4  # ports of the XPU, and as many endpoints: 1 to 16
    width: int = 512  # datapath bits: 64, 128, 256 or 512
    peers: int = 16  # for XPUs 0 to peers - 1, a rail that fails to reach one is avoided: to 256
    slots: int = 256  # transactions in flight on each rail: a power of two from 2 to 2,048
    buffer_beats: int = 256  # in each input of both crossbars: 8 to 4,096

    def __post_init__(self) -> None:
        check_range(self, "rails", 1, 16)
        check_choice(self, "width", WIDTHS)
        check_range(self, "peers", 1, 256)
        check_power_of_two(self, "slots", 2, 1 << TAG_BITS)
        check_range(self, "buffer_beats", 8, 4096)

    @property
    def plan(self) -> data.StructLayout:
        """Which rails are in use: those that are ``up``, but for those that ``missed`` a peer."""
        missed = data.ArrayLayout(self.rails, self.peers)
        return data.StructLayout({"pause": 1, "up": self.rails, "missed": missed})

    @property
    def requests(self) -> CrossbarConfig:
        return self._crossbar(request_layout(self.width))

    @property
    def responses(self) -> CrossbarConfig:
        return self._crossbar(response_layout(self.width))

    def _crossbar(self, layout: data.StructLayout) -> CrossbarConfig:
        return CrossbarConfig(
            ports=self.rails,
            width=self.width,
            buffer_beats=self.buffer_beats,
            sideband_bits=layout.size - layout["last"].offset - 1,
        )
