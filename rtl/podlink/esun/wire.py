"""Turns a header record into bytes and back, and catches those bytes as a frame passes."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from podlink.ethernet.format import ETHERTYPE_OFFSET, VLAN_ETHERTYPE, VLAN_TAG_BYTES
from podlink.ethernet.scan import beat_position
from podlink.lib.bits import reverse_bytes, view
from podlink.lib.stream import Stream

from .encapsulations import ETHERNET_BYTES, Encapsulation, field


def header_beats(network: Encapsulation, width: int) -> tuple[int, int]:
    """The beats that hold nothing but header, without a tag and with one."""
    lanes = width // 8
    return network.header_bytes(False) // lanes, network.header_bytes(True) // lanes


def field_at(frame: Value, offset: int, size: int) -> Value:
    """The big-endian field of ``size`` bytes at ``offset``."""
    return reverse_bytes(frame[8 * offset : 8 * (offset + size)])


def has_tag(frame: Value) -> Value:
    return field_at(frame, ETHERTYPE_OFFSET, 2) == VLAN_ETHERTYPE


def address_bytes(header: Any) -> Value:
    """A header's first 12 bytes, as one big-endian number."""
    return header.as_value()[-8 * ETHERTYPE_OFFSET :]


def is_multicast(header: Any) -> Value:
    """The lowest bit of the first byte, which means the same in every encapsulation."""
    return address_bytes(header)[-8]


def build_header(network: Encapsulation, header: Any, *, tagged: bool) -> Value:
    """The bytes of a header, in wire order."""
    tag = [Const(VLAN_ETHERTYPE, 16), header.tci] if tagged else []
    rest = header.as_value()[: network.rest_bits]
    fields = [address_bytes(header), *tag, Const(network.ethertype, 16), rest]
    return Cat(reverse_bytes(each) for each in fields)


def covered_bytes(m: Module, network: Encapsulation, header: Any) -> Value:
    """What a transport CRC sees of a header, in wire order."""
    covered = view(network.record)
    m.d.comb += [covered.eq(header), *(field(covered, path).eq(0) for path in network.crc_zeros)]
    return build_header(network, covered, tagged=False)[8 * network.crc_start :]


def parse_header(m: Module, network: Encapsulation, frame: Value) -> tuple[Any, Signal]:
    """The header and the EtherType at the start of a frame."""
    header = view(network.record, name="parsed")
    ethertype = Signal(16)
    tagged = has_tag(frame)

    def behind_tag(offset: int, size: int) -> Value:
        return Mux(
            tagged, field_at(frame, offset + VLAN_TAG_BYTES, size), field_at(frame, offset, size)
        )

    rest = header.as_value()[: network.rest_bits]
    m.d.comb += [
        address_bytes(header).eq(field_at(frame, 0, ETHERTYPE_OFFSET)),
        header.tagged.eq(tagged),
        header.tci.eq(Mux(tagged, field_at(frame, ETHERTYPE_OFFSET + 2, 2), 0)),
        rest.eq(behind_tag(ETHERNET_BYTES, len(rest) // 8)),
        ethertype.eq(behind_tag(ETHERTYPE_OFFSET, 2)),
    ]
    return header, ethertype


class HeaderTap:
    """Watches a stream of frames, and keeps the beats of each until its header is complete.

    Bit n of ``position`` is high while the stream's next beat is beat n of a frame, up to the beat
    in which a tagged frame's payload begins. ``at_payload`` is high for the beat in which this
    frame's does, and ``header`` is then the frame so far.
    """

    def __init__(self, m: Module, network: Encapsulation, port: Stream) -> None:
        self._port = port
        self._lanes = len(port.p.keep)
        early, late = header_beats(network, 8 * self._lanes)
        self.position = beat_position(m, port, network.header_bytes(True) + 1)
        self._kept = [
            Signal(8 * self._lanes, name=f"beat{n}", reset_less=True) for n in range(late)
        ]
        for n, beat in enumerate(self._kept):
            with m.If(self.position[n]):
                m.d.sync += beat.eq(port.p.data)

        self.header, self.at_payload = self.frame(late), self.position[late]
        self._in_header = self.position.any()
        if early != late:
            either = Mux(self.position[early], port.p.data, self._kept[early])
            self.header = Cat(*self._kept[:early], either, port.p.data)
            self.at_payload = Mux(has_tag(self.header), self.position[late], self.position[early])
            self._in_header = self.position[:late].any()

    def frame(self, beat: int) -> Value:
        """The frame so far, while ``beat`` is on offer."""
        return Cat(*self._kept[:beat], self._port.p.data)

    @property
    def complete(self) -> Value:
        """High if the payload begins in the beat on offer, or the frame ends without one."""
        return self.at_payload | (self._in_header & self._port.p.last)

    def reaches(self, offset: int) -> Value:
        """Whether the beat on offer has the frame's byte at ``offset``."""
        beat, lane = divmod(offset, self._lanes)
        return self.position[beat] & self._port.p.keep[lane]
