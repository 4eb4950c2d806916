"""Where the header's fields lie in a frame, and how to catch them as the frame passes."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from podlink.ethernet.format import (
    ETHERTYPE_OFFSET,
    MAC_CONTROL_ETHERTYPE,
    VLAN_ETHERTYPE,
    VLAN_TAG_BYTES,
)
from podlink.ethernet.scan import beat_position
from podlink.lib.bits import reverse_bytes, view
from podlink.lib.config import check_range
from podlink.lib.stream import Stream

from .header import HEADER_BYTES, FrameHeader

TAGGED_HEADER_BYTES = HEADER_BYTES + VLAN_TAG_BYTES

# Byte offsets in a frame without a tag. A tag moves the EtherType and all behind it.
SOURCE_OFFSET = 6
ESUN_OFFSET = 14


def check_ethertype(config: Any) -> None:
    """Requires a ``config.ethertype`` that cannot be taken for anything else."""
    check_range(config, "ethertype", 0x0600, 0xFFFF)
    if config.ethertype in (VLAN_ETHERTYPE, MAC_CONTROL_ETHERTYPE):
        raise ValueError(
            f"ethertype must not be that of VLAN tags or MAC control, as {config.ethertype:#x} is"
        )


def whole_header_beats(width: int) -> int:
    """The beats that hold nothing but header. A tag changes this at none of the widths."""
    return HEADER_BYTES // (width // 8)


def field_at(frame: Value, offset: int, size: int) -> Value:
    """The big-endian field of ``size`` bytes at ``offset``."""
    return reverse_bytes(frame[8 * offset : 8 * (offset + size)])


def build_header(header: Any, ethertype: int, *, tagged: bool) -> Value:
    """The bytes of a :class:`FrameHeader`, in wire order."""
    tag = [Const(VLAN_ETHERTYPE, 16), header.tci] if tagged else []
    fields = [header.destination, header.source, *tag, Const(ethertype, 16), header.esun]
    return Cat(reverse_bytes(field) for field in fields)


def parse_header(m: Module, frame: Value) -> tuple[Any, Signal]:
    """The :class:`FrameHeader` and the EtherType in the first 22 bytes of a frame."""
    header = view(FrameHeader, name="parsed")
    ethertype = Signal(16)
    tagged = field_at(frame, ETHERTYPE_OFFSET, 2) == VLAN_ETHERTYPE

    def behind_tag(offset: int, size: int) -> Value:
        return Mux(
            tagged, field_at(frame, offset + VLAN_TAG_BYTES, size), field_at(frame, offset, size)
        )

    m.d.comb += [
        header.destination.eq(field_at(frame, 0, 6)),
        header.source.eq(field_at(frame, SOURCE_OFFSET, 6)),
        header.tagged.eq(tagged),
        header.tci.eq(Mux(tagged, field_at(frame, ETHERTYPE_OFFSET + 2, 2), 0)),
        header.esun.eq(behind_tag(ESUN_OFFSET, 4)),
        ethertype.eq(behind_tag(ETHERTYPE_OFFSET, 2)),
    ]
    return header, ethertype


class HeaderTap:
    """Watches a stream of frames, and keeps the beats of each until its header is complete.

    Bit n of ``position`` is high while the stream's next beat is beat n of a frame. No bit is once
    beat ``final``, in which the header ends, has passed.
    """

    def __init__(self, m: Module, port: Stream) -> None:
        self._port = port
        self._lanes = len(port.p.keep)
        self.final = whole_header_beats(8 * self._lanes)
        self.position = beat_position(m, port, TAGGED_HEADER_BYTES)
        self._kept = [
            Signal(8 * self._lanes, name=f"beat{n}", reset_less=True) for n in range(self.final)
        ]
        for n, beat in enumerate(self._kept):
            with m.If(self.position[n]):
                m.d.sync += beat.eq(port.p.data)

    def frame(self, beat: int) -> Value:
        """The frame so far, while ``beat`` is on offer."""
        return Cat(*self._kept[:beat], self._port.p.data)

    @property
    def complete(self) -> Value:
        """High if no more of the header follows the beat on offer, which is part of it."""
        return self.position[-1] | (self.position.any() & self._port.p.last)

    def reaches(self, offset: int) -> Value:
        """While ``complete``: whether the frame has a byte at ``offset``, in the final beat."""
        return self.position[-1] & self._port.p.keep[offset - self.final * self._lanes]
