"""Ethernet framing: addresses, the VLAN tag, padding and the FCS."""

import enum
import zlib
from dataclasses import dataclass
from typing import Self

from .fields import Fields, FormatError, Reader

FCS_BYTES = 4
MIN_FRAME_BYTES = 64
"""From the destination address through the FCS."""

POISON = 0xAAAAAAAA
"""XORed into the FCS of a frame that was already bad when it reached the link."""

VLAN_ETHERTYPE = 0x8100
MAC_CONTROL_ETHERTYPE = 0x8808

_ADDRESSES = Fields("the Ethernet header", destination=48, source=48, ethertype=16)
_TAG = Fields("the VLAN tag", tci=16, ethertype=16)


class Fcs(enum.Enum):
    """What a frame's last four bytes say about it."""

    GOOD = "good"
    POISONED = "poisoned"
    BAD = "bad"


def pad(frame: bytes) -> bytes:
    """Adds zeros to a frame without FCS, up to the least size."""
    return frame.ljust(MIN_FRAME_BYTES - FCS_BYTES, b"\0")


def append_fcs(frame: bytes, *, poisoned: bool = False) -> bytes:
    """Adds the FCS. It does not pad, so that a bench can make runts."""
    return frame + (zlib.crc32(frame) ^ (POISON if poisoned else 0)).to_bytes(FCS_BYTES, "little")


def check_fcs(frame: bytes) -> Fcs:
    """Judges a frame that ends with an FCS."""
    if len(frame) < FCS_BYTES:
        return Fcs.BAD
    difference = zlib.crc32(frame[:-FCS_BYTES]) ^ int.from_bytes(frame[-FCS_BYTES:], "little")
    return {0: Fcs.GOOD, POISON: Fcs.POISONED}.get(difference, Fcs.BAD)


def strip_fcs(frame: bytes) -> bytes:
    """Removes the FCS, which must be good."""
    if (verdict := check_fcs(frame)) is not Fcs.GOOD:
        raise FormatError(f"the FCS is {verdict.value}")
    return frame[:-FCS_BYTES]


@dataclass(frozen=True, kw_only=True)
class EthernetFrame:
    """A frame from its destination address through its payload, with no padding or FCS added."""

    destination: int
    source: int
    ethertype: int
    payload: bytes = b""
    tci: int | None = None  # the VLAN tag's PCP(3) DEI(1) VID(12); None for no tag

    def encode(self) -> bytes:
        outer, tag = self.ethertype, b""
        if self.tci is not None:
            outer, tag = VLAN_ETHERTYPE, _TAG.pack(tci=self.tci, ethertype=self.ethertype)
        head = _ADDRESSES.pack(destination=self.destination, source=self.source, ethertype=outer)
        return head + tag + self.payload

    @classmethod
    def decode(cls, frame: bytes) -> Self:
        reader = Reader(frame)
        fields = _ADDRESSES.read(reader)
        if fields["ethertype"] == VLAN_ETHERTYPE:
            fields |= _TAG.read(reader)
        return cls(**fields, payload=reader.rest())
