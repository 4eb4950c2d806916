"""What ``podlink decode`` says of a frame's payload: SUE-T, SUE, SUE Lite or RDMA."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, TypeAlias

from .codecs import (
    AckPacket,
    ClearPacket,
    EsunFrame,
    FormatError,
    NackPacket,
    Opcode,
    RequestPacket,
    SueCommand,
    SueOp,
    SuetFrame,
    TaggedRequest,
    TaggedResponse,
    UdpFrame,
    UfhFrame,
    crc_ok,
    packet_in,
    sue_in,
)
from .codecs.roce import ROCE_PORT, RocePacket, icrc_ok
from .codecs.sue import sue_crc_ok
from .codecs.sue_tagged import REQUEST_VC, RESPONSE_VC
from .codecs.suet_carriers import carrier_crc_ok
from .codecs.ualoe import request_fields, response_fields

Fields: TypeAlias = dict[str, Any]
Carrier: TypeAlias = EsunFrame | UfhFrame | UdpFrame

_PACKET_TYPES = {
    RequestPacket: "request",
    AckPacket: "ack",
    NackPacket: "nack",
    ClearPacket: "clear",
}
_SUET_STARTS = (0x70, 0x78, 0xA0, 0xB0, 0xF7)  # the first nine bits: the type and the next header
_SUE_FIRST_BYTES = range(0x30)  # version 0 and a known op; no SUE-T packet starts so
_TAGGED_OPCODES = (Opcode.READ, Opcode.WRITE, Opcode.ATOMIC, Opcode.FETCHING_ATOMIC)  # by op


def judge(frame: Carrier) -> tuple[str, bool | None]:
    """A frame's transport, and whether its CRC is right.

    No header names the transport. The CRC that fits does, and failing that the payload's start.
    """
    if sue_crc_ok(frame):
        return "sue", True
    verdict = crc_ok(frame) if isinstance(frame, EsunFrame) else carrier_crc_ok(frame)
    if not verdict and isinstance(frame, UdpFrame) and frame.destination_port == ROCE_PORT:
        return "rdma", icrc_ok(frame)
    return "sue" if verdict is False and _looks_like_sue(frame) else "sue-t", verdict


def _looks_like_sue(frame: Carrier) -> bool:
    start = frame.payload.ljust(4, b"\xff")
    if not isinstance(frame, UfhFrame):
        return start[0] in _SUE_FIRST_BYTES
    if frame.bits == 16:
        return not frame.opaque
    return start[0] in _SUE_FIRST_BYTES and int.from_bytes(start[2:4]) >> 7 not in _SUET_STARTS


def _suet_fields(frame: Carrier) -> Fields:
    fields: Fields = {}
    if isinstance(frame, EsunFrame):
        packet = SuetFrame.from_esun(frame, check_crc=False).packet
    else:
        packet = packet_in(frame, check_crc=False)
    if isinstance(frame, UfhFrame) and frame.bits == 32:
        fields["entropy"] = int.from_bytes(frame.payload[:2])
    if isinstance(packet, AckPacket):
        fields["ack_psn"] = packet.ack_psn
    return {"type": _PACKET_TYPES[type(packet)], **plain(packet), **fields}


def _sue_fields(frame: Carrier) -> Fields:
    packet = sue_in(frame, check_crc=False)
    header = {name: value for name, value in vars(packet).items() if name != "commands"}
    bare = {SueOp.ACK.value: "ack", SueOp.NACK.value: "nack"}.get(packet.op, "empty")
    return {"type": bare, **header, **chain_fields(packet.vc, packet.commands)}


def _rdma_fields(frame: Carrier) -> Fields:
    """A write is a request of one command, as in the other transports."""
    assert isinstance(frame, UdpFrame)
    fields = plain(packet := RocePacket.decode(frame))
    header, data = fields.pop("header"), fields.pop("data")
    if packet.kind != "write":
        return {"type": packet.kind, **fields, **header}
    command = {"opcode": int(Opcode.WRITE), "immediate": None, **header, "data": data}
    return {"type": "request", **fields, "commands": [command]}


PACKETS = {"sue-t": _suet_fields, "sue": _sue_fields, "rdma": _rdma_fields}
"""For each transport, what gives the packet in a frame, whatever its CRC says."""


def chain_fields(vc: int, chain: Sequence[SueCommand]) -> Fields:
    """Transactions, by the first mapping that every command fits; else opaque bytes."""
    if not chain:
        return {}
    for mapping, read in _MAPPINGS.get(vc, {}).items():
        with suppress(FormatError):
            kind, key = ("request", "commands") if vc == REQUEST_VC else ("response", "responses")
            return {"type": kind, "mapping": mapping, key: [plain(c) | read(c) for c in chain]}
    opaque = [{"opcode": None, "address": None, "length": len(c.data), **plain(c)} for c in chain]
    return {"type": "opaque", "commands": opaque}


def _tagged_request(command: SueCommand) -> Fields:
    request = TaggedRequest.from_command(command)
    fields = plain(request)
    return {"opcode": int(_TAGGED_OPCODES[fields.pop("op")]), "length": request.size, **fields}


def _tagged_response(command: SueCommand) -> Fields:
    return plain(TaggedResponse.from_command(command))


def _ualoe_response(command: SueCommand) -> Fields:
    return {name: value for name, value in response_fields(command).items() if name != "length"}


_MAPPINGS: dict[int, dict[str, Callable[[SueCommand], Fields]]] = {
    REQUEST_VC: {"ualoe": request_fields, "tagged": _tagged_request},
    RESPONSE_VC: {"ualoe": _ualoe_response, "tagged": _tagged_response},
}


def plain(record: Any) -> Fields:
    """A dataclass's fields in the types that JSON has."""
    convert: dict[type, Any] = {bytes: bytes.hex, tuple: list}

    def fields(items: list[tuple[str, Any]]) -> Fields:
        return {key: convert[type(v)](v) if type(v) in convert else v for key, v in items}

    return asdict(record, dict_factory=fields)
