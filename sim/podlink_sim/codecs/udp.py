"""UDP over IPv4 over Ethernet, without IP options or fragments."""

from dataclasses import dataclass
from typing import Self

from .ethernet import EthernetFrame
from .fields import Fields, FormatError, Reader

IPV4_ETHERTYPE = 0x0800
SUET_PORT = 4793

_IP = Fields(
    "the IP header",
    **{"version": 4, "ihl": 4, "dscp": 6, "ecn": 2, "total_length": 16, "identification": 16},
    **{"_r": 1, "dont_fragment": 1, "fragment": 14, "ttl": 8, "protocol": 8, "checksum": 16},
    **{"source": 32, "destination": 32},
)
_UDP = Fields("the UDP header", source_port=16, destination_port=16, length=16, udp_checksum=16)
_FIXED = {"version": 4, "ihl": 5, "fragment": 0, "protocol": 17}


def ip_checksum(header: bytes) -> int:
    """The complement of the ones' complement sum of the words. It is 0 for a sound header."""
    total = sum(int.from_bytes(header[at : at + 2]) for at in range(0, len(header), 2))
    while total > 0xFFFF:
        total = sum(divmod(total, 0x10000))
    return total ^ 0xFFFF


@dataclass(frozen=True, kw_only=True)
class UdpFrame:
    """A datagram in its frame, with no padding or FCS added. Lengths and the IP checksum follow."""

    destination_mac: int
    source_mac: int
    destination: int
    source: int
    dscp: int = 0
    ecn: int = 0
    ttl: int = 15
    identification: int = 0
    dont_fragment: int = 1
    source_port: int = 0
    destination_port: int = SUET_PORT
    udp_checksum: int = 0  # 0 means none; it is never checked
    payload: bytes = b""
    tci: int | None = None  # the VLAN tag; None for no tag

    def encode(self) -> bytes:
        udp = _UDP.pack(**vars(self), length=_UDP.size + len(self.payload)) + self.payload
        fields = vars(self) | _FIXED | {"total_length": _IP.size + len(udp)}
        ip = _IP.pack(**fields, checksum=ip_checksum(_IP.pack(**fields, checksum=0)))
        return EthernetFrame(
            destination=self.destination_mac,
            source=self.source_mac,
            tci=self.tci,
            ethertype=IPV4_ETHERTYPE,
            payload=ip + udp,
        ).encode()

    @classmethod
    def decode(cls, frame: bytes) -> Self:
        """Whatever follows the datagram is padding."""
        outer = EthernetFrame.decode(frame)
        if outer.ethertype != IPV4_ETHERTYPE:
            raise FormatError(f"the EtherType is {outer.ethertype:#06x}, not that of IPv4")
        reader = Reader(outer.payload)
        fields = _IP.read(reader)
        for name, value in _FIXED.items():
            if (found := fields.pop(name)) != value:
                raise FormatError(f"{name} in the IP header is {found}, not {value}")
        if ip_checksum(outer.payload[: _IP.size]):
            raise FormatError(f"the IP header checksum {fields['checksum']:#06x} is wrong")
        fields |= _UDP.read(reader)
        total, length, _ = (fields.pop(name) for name in ("total_length", "length", "checksum"))
        if length < _UDP.size or total != _IP.size + length:
            raise FormatError(f"the UDP length {length} does not fit the IP length {total}")
        return cls(
            **fields,
            destination_mac=outer.destination,
            source_mac=outer.source,
            payload=reader.take(length - _UDP.size, "the datagram"),
            tci=outer.tci,
        )
