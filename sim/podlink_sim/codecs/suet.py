"""SUE-T over ESUN: the padding and the transport CRC, and whole frames."""

from dataclasses import dataclass, field, replace
from typing import Self

from .esun import ESUN_ETHERTYPE, EsunFrame, EsunHeader
from .fields import FormatError
from .transport import SuetPacket, decode_packet

CRC_BYTES = 4
_MIN_PAYLOAD_BYTES = 38  # ahead of the CRC; it makes 56 with the header, a VLAN tag not counted


def _crc32c_of_byte(register: int) -> int:
    for _ in range(8):
        register = register >> 1 ^ (0x82F63B78 if register & 1 else 0)
    return register


_CRC32C_TABLE = [_crc32c_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    """The CRC-32C (Castagnoli) of ``data``."""
    register = 0xFFFFFFFF
    for byte in data:
        register = register >> 8 ^ _CRC32C_TABLE[register & 0xFF ^ byte]
    return register ^ 0xFFFFFFFF


def seal(frame: EsunFrame) -> EsunFrame:
    """Pads the payload and appends the transport CRC. The payload may be any bytes."""
    payload = frame.payload.ljust(_MIN_PAYLOAD_BYTES, b"\0")
    return replace(frame, payload=payload + _crc(frame, payload))


def crc_ok(frame: EsunFrame) -> bool:
    """Whether the payload ends with the right transport CRC."""
    return frame.payload[-CRC_BYTES:] == _crc(frame, frame.payload[:-CRC_BYTES])


def _crc(frame: EsunFrame, payload: bytes) -> bytes:
    """It leaves out the VLAN tag, and counts as zero what a network may rewrite."""
    header = replace(frame.header, cos=0, ecn=0, ttl=0)
    covered = replace(frame, tci=None, header=header, payload=payload)
    return crc32c(covered.encode()).to_bytes(CRC_BYTES)


@dataclass(frozen=True, kw_only=True)
class SuetFrame:
    """A SUE-T packet in an ESUN frame, from the destination address through the transport CRC."""

    destination: int
    source: int
    packet: SuetPacket
    header: EsunHeader = field(default_factory=EsunHeader)
    tci: int | None = None  # the VLAN tag; None for no tag
    ethertype: int = ESUN_ETHERTYPE

    def to_esun(self) -> EsunFrame:
        """The frame as the header engine sees it, with the packet, pad and CRC as its payload."""
        outer = {name: value for name, value in vars(self).items() if name != "packet"}
        return seal(EsunFrame(**outer, payload=self.packet.encode()))

    @classmethod
    def from_esun(cls, frame: EsunFrame, *, check_crc: bool = True) -> Self:
        """The inverse of :meth:`to_esun`."""
        if check_crc and not crc_ok(frame):
            raise FormatError("the transport CRC is wrong")
        outer = {name: value for name, value in vars(frame).items() if name != "payload"}
        return cls(**outer, packet=decode_packet(frame.payload[:-CRC_BYTES]))

    def encode(self) -> bytes:
        return self.to_esun().encode()

    @classmethod
    def decode(cls, frame: bytes, *, ethertype: int = ESUN_ETHERTYPE) -> Self:
        return cls.from_esun(EsunFrame.decode(frame, ethertype=ethertype))
