"""The adapter's parameters, and the records that its parts exchange."""

from dataclasses import dataclass

from amaranth.hdl import unsigned
from amaranth.lib import data

from ...lib.bits import index_bits
from ...lib.config import check_choice, check_power_of_two, check_range
from ...memory.port import PEER_BITS, Status
from ...memory.port import TAG_BITS as PORT_TAG_BITS
from ..upli.signals import ID_BITS, TAG_BITS
from ..upli.station import UpliConfig

WIDTH = 512
LANES = WIDTH // 8

DEFAULT_TIMEOUT = 20_000
"""Cycles after which a request is given up: 20 us at 1 GHz."""

MOST_GENERATION_BITS = 3


@dataclass(frozen=True, kw_only=True)
class UpliAdapterConfig(UpliConfig):
    peers: int = 1024  # XPU ids from 0 to peers - 1 can be reached
    request_slots: int = 256  # requests in flight from each port: a power of two from 2 to 1,024
    response_slots: int = 256  # requests that each port's memory holds: 2 to 2,048
    isolation: str = "peer"  # what a time-out isolates: that "peer", or the whole "station"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "peers", 1, 1 << ID_BITS)
        check_power_of_two(self, "request_slots", 2, 1 << TAG_BITS - 1)
        check_range(self, "response_slots", 2, 1 << PORT_TAG_BITS)
        check_choice(self, "isolation", ("peer", "station"))

    @property
    def slot_bits(self) -> int:
        return index_bits(self.request_slots)

    @property
    def generation_bits(self) -> int:
        """A UPLI tag is a slot's number, with that slot's generation above it."""
        return min(MOST_GENERATION_BITS, TAG_BITS - self.slot_bits)


class Ticket(data.Struct):
    """What the response to a request must know of it."""

    tag: unsigned(PORT_TAG_BITS)
    peer: unsigned(PEER_BITS)
    has_data: unsigned(1)
    span: unsigned(2)  # beats of the response, less one


def verdict_layout(config: UpliAdapterConfig) -> data.StructLayout:
    """A request with its slot, and its status so far."""
    return data.StructLayout({"slot": config.slot_bits, "status": Status, "ticket": Ticket})


class Resume(data.Struct):
    """Software's word that a fault is repaired."""

    peer: unsigned(PEER_BITS)  # the one whose isolation ends
    all: unsigned(1)  # end every peer's and the station's instead, and drop mode
    reclaim: unsigned(1)  # no response to a request that was given up can still arrive


class PortStatus(data.Struct):
    isolated: unsigned(1)  # from every peer
    out_of_tags: unsigned(1)  # and so it stays, until a resume with ``reclaim``
