"""The Unified Forwarding Header, which takes the place of the two MAC addresses."""

from dataclasses import dataclass
from typing import Self

from .ethernet import EthernetFrame
from .fields import Fields, FormatError, Reader

UFH_ETHERTYPE = 0xE790

_FIRST_BYTE = {"version": 1, "narrow": 1, "_r": 2, "kind": 3, "multicast": 1}
_UFH_16 = Fields(
    "UFH_16",
    **_FIRST_BYTE,
    **{"opaque_high": 24, "destination": 16, "opaque_middle": 4, "marker": 4},
    **{"dscp": 6, "ecn": 2, "opaque_low": 16, "source": 16},
)
_UFH_32 = Fields(
    "UFH_32",
    **_FIRST_BYTE,
    **{"opaque": 8, "destination": 32, "hop_limit": 4, "marker": 4},
    **{"dscp": 6, "ecn": 2, "source": 32},
)
_FIXED = {"version": 0, "kind": 1, "marker": 2}


@dataclass(frozen=True, kw_only=True)
class UfhFrame:
    """A UFH frame, with no padding or FCS added. Its payload follows the EtherType."""

    bits: int  # of an address: 16 or 32
    destination: int
    source: int
    dscp: int = 0
    ecn: int = 0
    hop_limit: int = 15  # UFH_32 only
    opaque: int = 0  # in wire order: 44 bits in UFH_16, and 8 in UFH_32
    multicast: int = 0
    payload: bytes = b""
    tci: int | None = None  # the VLAN tag; None for no tag
    ethertype: int = UFH_ETHERTYPE

    def encode(self) -> bytes:
        fields = vars(self) | _FIXED | {"narrow": self.bits == 16}
        if self.bits == 16:
            rest, fields["opaque_low"] = divmod(self.opaque, 1 << 16)
            fields["opaque_high"], fields["opaque_middle"] = divmod(rest, 16)
        elif self.bits != 32:
            raise FormatError(f"a UFH address has 16 or 32 bits, not {self.bits}")
        header = (_UFH_16 if self.bits == 16 else _UFH_32).pack(**fields)
        return EthernetFrame(
            destination=int.from_bytes(header[:6]),
            source=int.from_bytes(header[6:]),
            tci=self.tci,
            ethertype=self.ethertype,
            payload=self.payload,
        ).encode()

    @classmethod
    def decode(cls, frame: bytes, *, ethertype: int = UFH_ETHERTYPE) -> Self:
        outer = EthernetFrame.decode(frame)
        if outer.ethertype != ethertype:
            raise FormatError(f"the EtherType is {outer.ethertype:#06x}, not {ethertype:#06x}")
        narrow = _UFH_16.read(Reader(frame))["narrow"]
        fields = (_UFH_16 if narrow else _UFH_32).read(Reader(frame))
        for name, value in (_FIXED | {"narrow": narrow}).items():
            if (found := fields.pop(name)) != value:
                raise FormatError(f"UFH's {name} is {found}, not {value}")
        if narrow:
            high, middle, low = (fields.pop(f"opaque_{at}") for at in ("high", "middle", "low"))
            fields["opaque"] = high << 20 | middle << 16 | low
        bits = 16 if narrow else 32
        return cls(**fields, bits=bits, payload=outer.payload, tci=outer.tci, ethertype=ethertype)
