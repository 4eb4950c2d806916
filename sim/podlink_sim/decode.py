"""``podlink decode``: says what is in each frame of a capture."""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any, TypeAlias

from podlink_flow.errors import InputError

from .capture import ETHERNET, CapturedFrame, read_capture
from .codecs import (
    ESUN_ETHERTYPE,
    AckPacket,
    CcUpdate,
    EsunFrame,
    EthernetFrame,
    Fcs,
    FormatError,
    NackPacket,
    RequestPacket,
    SuetFrame,
    check_fcs,
    crc_ok,
)
from .codecs.ethernet import FCS_BYTES, MAC_CONTROL_ETHERTYPE

__all__ = ["decode", "decode_frames"]

Fields: TypeAlias = dict[str, Any]

_PACKET_TYPES = {RequestPacket: "request", AckPacket: "ack", NackPacket: "nack"}
_SAMPLE_FRAMES = 100  # that show whether a capture keeps the FCS


def decode(path: str | os.PathLike[str], *, ethertype: int = ESUN_ETHERTYPE) -> Fields:
    """The contents of a pcap or pcapng file, as ``podlink decode --json`` prints them.

    A frame that is foreign or malformed is described as far as it can be. Raises ``InputError`` if
    the file itself cannot be read.
    """
    return {"frames": list(decode_frames(path, ethertype=ethertype))}


def decode_frames(
    path: str | os.PathLike[str], *, ethertype: int = ESUN_ETHERTYPE
) -> Iterator[Fields]:
    """The ``frames`` of :func:`decode` one by one, for a capture too large to hold in memory."""
    if not 0x0600 <= ethertype <= 0xFFFF:
        raise InputError(f"ethertype must be from 0x0600 to 0xffff, not {ethertype:#x}")
    frames = read_capture(path)
    sample = list(itertools.islice(frames, _SAMPLE_FRAMES))
    usually_fcs = any(_evidence_of_fcs(frame.data, ethertype) for frame in sample)
    for number, frame in enumerate(itertools.chain(sample, frames), 1):
        fields: Fields = {"number": number, "time_ns": frame.time_ns, "length": frame.length}
        fields |= {"encapsulation": "other", "fcs": None, "crc_ok": None}
        try:
            _dissect(fields, frame, ethertype, usually_fcs)
        except FormatError as error:
            fields["error"] = str(error)
        yield fields


def _evidence_of_fcs(data: bytes, ethertype: int) -> bool | None:
    """Whether a frame ends with an FCS, if either of its checksums shows that."""
    if len(data) > FCS_BYTES and check_fcs(data) is not Fcs.BAD:
        return True
    for has_fcs, body in (False, data), (True, data[:-FCS_BYTES]):
        with suppress(FormatError):
            if crc_ok(EsunFrame.decode(body, ethertype=ethertype)):
                return has_fcs
    return None


def _dissect(fields: Fields, frame: CapturedFrame, ethertype: int, usually_fcs: bool) -> None:
    """Adds to ``fields`` layer by layer, so that they keep what came before an error."""
    if frame.link_type != ETHERNET:
        raise FormatError(f"the link type is {frame.link_type}, not Ethernet")
    data, whole = frame.data, len(frame.data) == frame.length
    opinions = _evidence_of_fcs(data, ethertype), frame.has_fcs, usually_fcs
    if whole and next(opinion for opinion in opinions if opinion is not None):
        fields["fcs"], data = check_fcs(data).value, data[:-FCS_BYTES]

    outer = EthernetFrame.decode(data)
    fields |= {"destination": _mac(outer.destination), "source": _mac(outer.source)}
    fields |= {"tci": outer.tci, "ethertype": outer.ethertype}
    if outer.ethertype == MAC_CONTROL_ETHERTYPE:
        fields["encapsulation"] = "mac-control"
        with suppress(FormatError):
            update = CcUpdate.decode(data)
            fields |= {"type": "cc_update", "first_vc": update.first_vc}
            fields["consumed"] = list(update.consumed)
    elif outer.ethertype == ethertype:
        fields |= {"encapsulation": "esun", "crc_ok": False if whole else None}
        esun = EsunFrame.decode(data, ethertype=ethertype)
        fields["esun"] = asdict(esun.header)
        if not whole:
            raise FormatError(f"the capture kept only {len(data)} of its {frame.length} bytes")
        _dissect_suet(fields, esun)


def _dissect_suet(fields: Fields, frame: EsunFrame) -> None:
    fields["crc_ok"] = crc_ok(frame)
    if frame.header.rev:
        raise FormatError(f"unknown ESUN revision {frame.header.rev}")
    packet = SuetFrame.from_esun(frame, check_crc=False).packet
    fields |= {"type": _PACKET_TYPES[type(packet)], **asdict(packet, dict_factory=_plain)}
    if isinstance(packet, AckPacket):
        fields["ack_psn"] = packet.ack_psn


def _plain(items: list[tuple[str, Any]]) -> Fields:
    """A dataclass's fields in the types that JSON has."""
    convert: dict[type, Any] = {bytes: bytes.hex, tuple: list}
    return {key: convert[type(v)](v) if type(v) in convert else v for key, v in items}


def _mac(address: int) -> str:
    return address.to_bytes(6).hex(":")
