"""The crossbar's parameters, and the shapes that follow from them."""

from dataclasses import dataclass
from typing import Any

from amaranth.lib import data, stream

from podlink.lib.bits import index_bits
from podlink.lib.config import check_power_of_two, check_range
from podlink.lib.stream import beat_layout, packets

LEVEL_BITS = 16
MAX_PORTS = 72


@dataclass(frozen=True, kw_only=True)
class CrossbarConfig:
    ports: int = 4  # inputs, and as many outputs; 2 to 72
    width: int = 64  # bits per beat; a power of two from 8 to 512
    buffer_beats: int = 512  # buffer per input and class; 2 to 32,768, and 5 for full rate
    classes: int = 1  # traffic classes; 1 to 4
    max_packet_beats: int = 73  # `i_stop` is high while a class has less room than this
    park_cycles: int = 32  # an input turns to other outputs once a packet has stood this long
    sideband_bits: int = 0  # carried beside every beat, as for a header; 0 to 512

    def __post_init__(self) -> None:
        check_range(self, "ports", 2, MAX_PORTS)
        check_power_of_two(self, "width", 8, 512)
        check_range(self, "buffer_beats", 2, 32768)
        check_range(self, "classes", 1, 4)
        check_range(self, "max_packet_beats", 1, 32768)
        check_range(self, "park_cycles", 1, 65535)
        check_range(self, "sideband_bits", 0, 512)

    @property
    def port_bits(self) -> int:
        return index_bits(self.ports)

    @property
    def cells(self) -> int:
        """Beats of RAM in an input."""
        return self.classes * self.buffer_beats

    @property
    def flows(self) -> int:
        """Queues in an input, and queues that compete for an output.

        In a vector of them, bit ``cls * ports + n`` stands for the class and for the far port n.
        """
        return self.classes * self.ports

    @property
    def levels(self) -> data.ArrayLayout:
        """A number of beats for each class."""
        return data.ArrayLayout(LEVEL_BITS, self.classes)

    @property
    def outlook(self) -> data.StructLayout:
        """For each queue of an input: has it a first and a second beat, and is each a last?"""
        fields = ("first", "second", "first_is_last", "second_is_last")
        return data.StructLayout(dict.fromkeys(fields, self.flows))

    @property
    def beat(self) -> data.StructLayout:
        """What crosses unchanged from an input to an output."""
        return beat_layout(self.width, **self._sideband)

    @property
    def bus(self) -> data.StructLayout:
        """What an input shows to all outputs: the beat it has read, and news of its queues."""
        return data.StructLayout({"beat": self.beat, "waiting": self.flows, "arrived": self.flows})

    def packets(self, port_field: str) -> stream.Signature:
        """The stream of an input (``"dest"``) or of an output (``"source"``)."""
        fields: dict[str, Any] = {**self._sideband, port_field: self.port_bits}
        if self.classes > 1:
            fields["cls"] = index_bits(self.classes)
        return packets(self.width, **fields)

    @property
    def _sideband(self) -> dict[str, Any]:
        return {"sideband": self.sideband_bits} if self.sideband_bits else {}
