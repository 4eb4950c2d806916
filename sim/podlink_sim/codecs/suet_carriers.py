"""SUE-T in UFH and UDP frames: the folded header, the padding, the CRC and the hidden PSN."""

from dataclasses import replace
from typing import TypeVar

from .commands import encode_commands, read_commands
from .fields import Fields, FormatError, Reader
from .suet import CRC_BYTES, crc32c
from .transport import (
    NACK_CLOSING_IN_ERROR,
    NACK_OUT_OF_ORDER,
    NackPacket,
    RequestPacket,
    SuetPacket,
    decode_packet,
)
from .udp import UdpFrame
from .ufh import UfhFrame

Carrier = TypeVar("Carrier", UfhFrame, UdpFrame)

_PADDED_BYTES = 56  # ahead of the CRC, a VLAN tag not counted
_IP_SOURCE_OFFSET = 26
_CLOSING = 0x04  # the flag that stands for the code of a folded NACK that closes its connection
_REQUEST_START = 15 << 4 | 7  # the type and the next header

# UFH_16's 44 opaque bits and the two bytes behind the EtherType, behind four bits that fill a byte.
_REQUEST = Fields(
    "the folded request header",
    **{"_r": 4, "start": 9, "retx": 1, "ar": 1, "syn": 1, "dpdcid": 12},
    **{"state_high": 8, "spdcid": 12, "state_low": 16},
)
_ACK = Fields(
    "the folded ACK header",
    **{"_r": 4, "start": 16, "dpdcid_high": 8, "_s": 4, "dpdcid_low": 4},
    **{"spdcid": 12, "offset": 16},
)
_STATE = Fields("the folded request header", clear_offset=-12, rev_cack=12)
_OPENING = Fields("a folded request with syn", psn=24)


def with_packet(
    frame: Carrier, packet: SuetPacket, *, entropy: int = 0, padding: int = 0
) -> Carrier:
    """``frame`` with ``packet`` in it, padded and then ``padding`` bytes more, and its CRC.

    ``entropy`` is for UFH_32. In UFH_16 a request has both ``clear_offset`` and ``rev_cack``.
    """
    hidden = b""
    if isinstance(frame, UdpFrame):
        body = packet.encode()
    elif frame.bits == 32:
        body = entropy.to_bytes(2) + packet.encode()
    else:
        folded = _fold(packet)
        frame, body = replace(frame, opaque=int.from_bytes(folded[:6])), folded[6:]
        hidden = packet.psn.to_bytes(4) if isinstance(packet, RequestPacket) else b""
    header_bytes = len(replace(frame, payload=b"", tci=None).encode())
    body = body.ljust(_PADDED_BYTES - header_bytes, b"\0") + bytes(padding)
    covered = _covered(replace(frame, payload=body + bytes(CRC_BYTES)))
    return replace(frame, payload=body + crc32c(covered + hidden).to_bytes(CRC_BYTES))


def packet_in(frame: UfhFrame | UdpFrame, *, check_crc: bool = True) -> SuetPacket:
    """The inverse of :func:`with_packet`. Damage to a hidden PSN's request gives another PSN."""
    if check_crc and carrier_crc_ok(frame) is False:
        raise FormatError("the transport CRC is wrong")
    body = frame.payload[:-CRC_BYTES]
    if isinstance(frame, UdpFrame):
        return decode_packet(body)
    if frame.bits == 32:
        return decode_packet(body[2:])
    folded = frame.opaque.to_bytes(6) + body
    if _is_folded_request(frame):
        return _unfold_request(folded, _hidden_psn(frame))
    return decode_packet(_unfold_answer(folded))


def carrier_crc_ok(frame: UfhFrame | UdpFrame) -> bool | None:
    """Whether the transport CRC is right. None for a hidden PSN, since some PSN fits any frame."""
    if len(frame.payload) < 2 + CRC_BYTES:
        return False
    if isinstance(frame, UfhFrame) and _is_folded_request(frame):
        fields = _REQUEST.read(Reader(frame.opaque.to_bytes(6) + frame.payload))
        shown = fields["state_high"] << 16 | fields["state_low"]
        return shown == _hidden_psn(frame) if fields["syn"] else None
    return int.from_bytes(frame.payload[-CRC_BYTES:]) == crc32c(_covered(frame))


def _is_folded_request(frame: UfhFrame) -> bool:
    return frame.bits == 16 and frame.opaque >> 35 == _REQUEST_START


def _covered(frame: UfhFrame | UdpFrame) -> bytes:
    """What the CRC at the end of the payload covers of the frame."""
    if isinstance(frame, UdpFrame):
        return replace(frame, tci=None, udp_checksum=0).encode()[_IP_SOURCE_OFFSET:-CRC_BYTES]
    return replace(frame, tci=None, dscp=0, ecn=0, hop_limit=0).encode()[:-CRC_BYTES]


def _hidden_psn(frame: UfhFrame) -> int:
    """Runs the CRC's register 32 steps backwards, to where it stood after the padding."""
    register = int.from_bytes(frame.payload[-CRC_BYTES:]) ^ 0xFFFFFFFF
    for _ in range(32):
        register = (register ^ 0x82F63B78) << 1 | 1 if register >> 31 else register << 1
    return int.from_bytes((register ^ crc32c(_covered(frame)) ^ 0xFFFFFFFF).to_bytes(4, "little"))


def _fold(packet: SuetPacket) -> bytes:
    if isinstance(packet, RequestPacket):
        fields = vars(packet) | {"rev_cack": packet.rev_cack or 0}
        state = int.from_bytes((_OPENING if packet.syn else _STATE).pack(**fields))
        high, low = divmod(state, 1 << 16)
        header = _REQUEST.pack(**fields, start=_REQUEST_START, state_high=high, state_low=low)
        return header + encode_commands(packet.commands)
    general = packet.encode()
    start = int.from_bytes(general[:2])
    if isinstance(packet, NackPacket):
        start |= _CLOSING * (packet.code == NACK_CLOSING_IN_ERROR)
        offset, rest = 1, ((packet.expected_psn - 1) % (1 << 32)).to_bytes(4)
    else:
        offset, rest = int.from_bytes(general[2:4]), general[4:8] + general[12:]
    high, low = divmod(packet.dpdcid, 16)
    fields = {"dpdcid_high": high, "dpdcid_low": low, "spdcid": packet.spdcid, "offset": offset}
    return _ACK.pack(start=start, **fields) + rest


def _unfold_request(folded: bytes, psn: int) -> RequestPacket:
    reader = Reader(folded)
    fields = _REQUEST.read(reader)
    del fields["start"]
    state = Reader((fields.pop("state_high") << 16 | fields.pop("state_low")).to_bytes(3))
    fields |= (_OPENING if fields["syn"] else _STATE).read(state)
    fields.setdefault("psn", psn)
    return RequestPacket(**fields, commands=read_commands(reader))


def _unfold_answer(folded: bytes) -> bytes:
    """Any other packet, with its general header. A NACK's two PSNs are both the expected one."""
    reader = Reader(folded)
    fields, psn = _ACK.read(reader), reader.take(4, "the cumulative ACK")
    spdcid, dpdcid = fields["spdcid"], fields["dpdcid_high"] << 4 | fields["dpdcid_low"]
    start = fields["start"].to_bytes(2)
    expected = (int.from_bytes(psn) + 1) % (1 << 32)
    code = NACK_CLOSING_IN_ERROR if fields["start"] & _CLOSING else NACK_OUT_OF_ORDER
    nack = NackPacket(
        nack_psn=expected, expected_psn=expected, code=code, spdcid=spdcid, dpdcid=dpdcid
    )
    if start[0] >> 3 == nack.encode()[0] >> 3:
        return start + nack.encode()[2:]
    ids = spdcid.to_bytes(2) + dpdcid.to_bytes(2)
    return start + fields["offset"].to_bytes(2) + psn + ids + reader.rest()
