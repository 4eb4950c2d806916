"""The ESUN frame: ``DA | SA | [802.1Q tag] | EtherType | ESUN header | payload``."""

from dataclasses import dataclass
from typing import Self

from .ethernet import EthernetFrame
from .fields import Fields, FormatError, Reader

ESUN_ETHERTYPE = 0x88B5
"""None is assigned. This one is IEEE's first for local experiments."""

_HEADER = Fields(
    "the ESUN header", rev=2, flow_valid=1, cos=3, ecn=2, flow_label=16, ttl=4, user=2, reserved=2
)


@dataclass(frozen=True, kw_only=True)
class EsunHeader:
    """The four bytes behind the EtherType."""

    rev: int = 0
    flow_valid: int = 1  # F
    cos: int = 0
    ecn: int = 0  # 0 not capable, 1 and 2 capable, 3 congested
    flow_label: int = 0
    ttl: int = 15
    user: int = 0  # UD
    reserved: int = 0  # switches pass these bits on, so they are kept

    def encode(self) -> bytes:
        return _HEADER.pack(**vars(self))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Reads the header at the start of ``data``."""
        return cls(**_HEADER.read(Reader(data)))


@dataclass(frozen=True, kw_only=True)
class EsunFrame:
    """An ESUN frame, with no padding or FCS added."""

    destination: int
    source: int
    header: EsunHeader = EsunHeader()
    payload: bytes = b""
    tci: int | None = None  # the VLAN tag; None for no tag
    ethertype: int = ESUN_ETHERTYPE

    def encode(self) -> bytes:
        return EthernetFrame(
            destination=self.destination,
            source=self.source,
            tci=self.tci,
            ethertype=self.ethertype,
            payload=self.header.encode() + self.payload,
        ).encode()

    @classmethod
    def decode(cls, frame: bytes, *, ethertype: int = ESUN_ETHERTYPE) -> Self:
        outer = EthernetFrame.decode(frame)
        if outer.ethertype != ethertype:
            raise FormatError(f"the EtherType is {outer.ethertype:#06x}, not {ethertype:#06x}")
        return cls(
            destination=outer.destination,
            source=outer.source,
            tci=outer.tci,
            ethertype=ethertype,
            header=EsunHeader.decode(outer.payload),
            payload=outer.payload[_HEADER.size :],
        )
