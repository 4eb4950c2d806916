"""RoCEv2 as podlink's RDMA engine sends it: WRITE only, ACK, and a SACK and NACK after MRC's."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Self

from .fields import Fields, FormatError, Reader
from .udp import UdpFrame

ROCE_PORT = 4791

_ICRC_BYTES = 4
_BTH = Fields(
    "the BTH",
    **{"opcode": 8, "_flags": 2, "pad": 2, "_version": 4, "partition": 16, "_congestion": 8},
    **{"qp": 24, "ack_request": 1, "_r": 1, "retx": 1, "_s": 5, "psn": 24},
)
_RETH = {"address": 64, "key": 32, "length": 32}
_ECHO = {"port": 16, "_flow_label": 16, "requester": 16, "responder": 16}
_SACK = {"_r": 10, "ecn_echo": 1, "_s": 5, "trigger": -16, **_ECHO, "cack_psn": 32, "_control": 8}
_HEADERS = {  # that follow the BTH, by opcode
    0x0A: ("write", Fields("the RETH", **_RETH)),
    0x0B: ("write", Fields("the RETH and the immediate", **_RETH, immediate=32)),
    0x11: ("ack", Fields("the AETH", syndrome=8, msn=24)),
    0xDC: ("sack", Fields("the SACK", **_SACK, window=8, base=-16, map=64, _t=64)),
    0xDD: ("nack", Fields("the NACK", _r=16, reason=8, _vendor=8, **_ECHO, nack_psn=32, _t=32)),
}


@dataclass(frozen=True, kw_only=True)
class RocePacket:
    """The payload of a datagram."""

    opcode: int
    qp: int
    psn: int
    partition: int = 0xFFFF
    ack_request: int = 0
    retx: int = 0
    header: dict[str, int] = field(default_factory=dict)  # what the opcode puts behind the BTH
    data: bytes = b""

    @property
    def kind(self) -> str:
        return _headers(self.opcode)[0]

    def encode(self, frame: UdpFrame) -> UdpFrame:
        """``frame`` with this packet, its padding and its ICRC for a payload."""
        pad = -len(self.data) % 4
        body = _BTH.pack(**vars(self), pad=pad) + _headers(self.opcode)[1].pack(**self.header)
        body += self.data + bytes(pad)
        return replace(frame, payload=body + _icrc(frame, body))

    @classmethod
    def decode(cls, frame: UdpFrame) -> Self:
        """Whatever the ICRC says; :func:`icrc_ok` checks that."""
        reader = Reader(frame.payload[:-_ICRC_BYTES])
        bth = _BTH.read(reader)
        header, pad = _headers(bth["opcode"])[1].read(reader), bth.pop("pad")
        data = reader.take(header.get("length", 0), "the data")
        if len(reader.rest()) != pad:
            raise FormatError(f"{len(data)} bytes of data and {pad} of pad do not fill the packet")
        return cls(**bth, header=header, data=data)


def icrc_ok(frame: UdpFrame) -> bool:
    body = frame.payload[:-_ICRC_BYTES]
    return len(body) >= _BTH.size and frame.payload == body + _icrc(frame, body)


def _headers(opcode: int) -> tuple[str, Fields]:
    if opcode not in _HEADERS:
        raise FormatError(f"the opcode {opcode:#04x} is none of those that podlink sends")
    return _HEADERS[opcode]


def _icrc(frame: UdpFrame, body: bytes) -> bytes:
    """From the IP header on. All that a switch may change counts as ones."""
    packet = bytearray(replace(frame, tci=None, payload=body + bytes(_ICRC_BYTES)).encode())
    for offset in 15, 22, 24, 25, 40, 41, 46:
        packet[offset] = 0xFF
    return zlib.crc32(b"\xff" * 8 + packet[14:-_ICRC_BYTES]).to_bytes(_ICRC_BYTES, "little")
