"""The crossbar's parameters, and the shapes that follow from them."""

from dataclasses import dataclass

from amaranth.lib import data, stream

from podlink.lib.bits import index_bits
from podlink.lib.config import check_power_of_two, check_range
from podlink.lib.stream import packets

LEVEL_BITS = 16


@dataclass(frozen=True, kw_only=True)
class CrossbarConfig:
    ports: int = 4  # inputs, and as many outputs; 2 to 16
    width: int = 64  # bits per beat; a power of two from 8 to 512
    buffer_beats: int = 512  # buffer per input and class; 2 to 32,768
    classes: int = 1  # traffic classes; 1 to 4
    max_packet_beats: int = 73  # `i_stop` rises when a class has less room than this

    def __post_init__(self) -> None:
        check_range(self, "ports", 2, 16)
        check_power_of_two(self, "width", 8, 512)
        check_range(self, "buffer_beats", 2, 32768)
        check_range(self, "classes", 1, 4)
        check_range(self, "max_packet_beats", 1, 32768)

    @property
    def port_bits(self) -> int:
        return index_bits(self.ports)

    @property
    def levels(self) -> data.ArrayLayout:
        """A number of beats for each class."""
        return data.ArrayLayout(LEVEL_BITS, self.classes)

    def packets(self, port_field: str) -> stream.Signature:
        """The stream of an input (``"dest"``) or of an output (``"source"``)."""
        cls = {"cls": index_bits(self.classes)} if self.classes > 1 else {}
        return packets(self.width, **{port_field: self.port_bits}, **cls)
