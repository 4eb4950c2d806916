"""``podlink decode``: says what is in each frame of a capture."""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address

from podlink_flow.errors import InputError

from .capture import ETHERNET, CapturedFrame, read_capture
from .codecs import (
    ESUN_ETHERTYPE,
    CcUpdate,
    EsunFrame,
    EthernetFrame,
    Fcs,
    FormatError,
    PfcFrame,
    SueLiteFrame,
    UdpFrame,
    UfhFrame,
    check_fcs,
)
from .codecs.ethernet import FCS_BYTES, MAC_CONTROL_ETHERTYPE
from .codecs.roce import ROCE_PORT
from .codecs.sue import SUE_LITE_ETHERTYPE
from .codecs.udp import IPV4_ETHERTYPE, SUET_PORT
from .codecs.ufh import UFH_ETHERTYPE
from .decode_transport import PACKETS, Carrier, Fields, chain_fields, judge, plain

__all__ = ["decode", "decode_frames"]

_SAMPLE_FRAMES = 100  # that show whether a capture keeps the FCS
_UDP_PROTOCOL = b"\x11"
_UFH_FIELDS = ("destination", "source", "dscp", "ecn", "multicast")
_UDP_FIELDS = ("dscp", "ecn", "ttl", "source_port", "destination_port")


@dataclass(frozen=True, kw_only=True)
class _Numbers:
    """What marks the frames of each encapsulation. The earlier of two equal EtherTypes wins."""

    ethertype: int = ESUN_ETHERTYPE
    ufh_ethertype: int = UFH_ETHERTYPE
    lite_ethertype: int = SUE_LITE_ETHERTYPE
    udp_port: int = SUET_PORT

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("ethertype") and not 0x0600 <= value <= 0xFFFF:
                raise InputError(f"{name} must be from 0x0600 to 0xffff, not {value:#x}")
        if not 0 <= self.udp_port <= 0xFFFF:
            raise InputError(f"udp_port must be from 0 to 65535, not {self.udp_port}")

    def encapsulation(self, outer: EthernetFrame) -> str:
        if outer.ethertype == MAC_CONTROL_ETHERTYPE:
            return "mac-control"
        if outer.ethertype == self.ethertype:
            return "esun"
        if outer.ethertype in (self.ufh_ethertype, self.lite_ethertype):
            return "ufh16" if outer.destination >> 46 & 1 else "ufh32"
        marks = outer.ethertype, outer.payload[9:10], outer.payload[22:24]
        ours = [(IPV4_ETHERTYPE, _UDP_PROTOCOL, n.to_bytes(2)) for n in (self.udp_port, ROCE_PORT)]
        return "udp" if marks in ours else "other"

    def is_lite(self, outer: EthernetFrame) -> bool:
        return outer.ethertype == self.lite_ethertype not in (self.ethertype, self.ufh_ethertype)


def decode(path: str | os.PathLike[str], **numbers: int) -> Fields:
    """The contents of a pcap or pcapng file, as ``podlink decode --json`` prints them.

    ``numbers`` are ``ethertype`` (ESUN's), ``ufh_ethertype``, ``lite_ethertype`` and ``udp_port``,
    where they are not the defaults. A frame that is foreign or malformed is described as far as it
    can be. Raises ``InputError`` if the file itself cannot be read.
    """
    return {"frames": list(decode_frames(path, **numbers))}


def decode_frames(path: str | os.PathLike[str], **numbers: int) -> Iterator[Fields]:
    """The ``frames`` of :func:`decode` one by one, for a capture too large to hold in memory."""
    known = _Numbers(**numbers)
    frames = read_capture(path)
    sample = list(itertools.islice(frames, _SAMPLE_FRAMES))
    usually_fcs = any(_evidence_of_fcs(frame.data, known) for frame in sample)
    for number, frame in enumerate(itertools.chain(sample, frames), 1):
        fields: Fields = {"number": number, "time_ns": frame.time_ns, "length": frame.length}
        fields |= {"encapsulation": "other", "transport": None, "fcs": None, "crc_ok": None}
        try:
            _dissect(fields, frame, known, usually_fcs)
        except FormatError as error:
            fields["error"] = str(error)
        yield fields


def _evidence_of_fcs(data: bytes, known: _Numbers) -> bool | None:
    """Whether a frame ends with an FCS, if either of its checksums shows that."""
    if len(data) > FCS_BYTES and check_fcs(data) is not Fcs.BAD:
        return True
    # With an FCS first, since a datagram's CRC holds whether or not one follows it.
    for has_fcs, body in (True, data[:-FCS_BYTES]), (False, data):
        with suppress(FormatError):
            outer = EthernetFrame.decode(body)
            _, crc_ok = judge(_carrier(body, outer, known.encapsulation(outer)))
            if crc_ok:
                return has_fcs
    return None


def _carrier(data: bytes, outer: EthernetFrame, encapsulation: str) -> Carrier:
    if encapsulation == "esun":
        return EsunFrame.decode(data, ethertype=outer.ethertype)
    if encapsulation.startswith("ufh"):
        return UfhFrame.decode(data, ethertype=outer.ethertype)
    if encapsulation == "udp":
        return UdpFrame.decode(data)
    raise FormatError("the frame carries no transport")


def _dissect(fields: Fields, frame: CapturedFrame, known: _Numbers, usually_fcs: bool) -> None:
    """Adds to ``fields`` layer by layer, so that they keep what came before an error."""
    if frame.link_type != ETHERNET:
        raise FormatError(f"the link type is {frame.link_type}, not Ethernet")
    data, whole = frame.data, len(frame.data) == frame.length
    opinions = _evidence_of_fcs(data, known), frame.has_fcs, usually_fcs
    if whole and next(opinion for opinion in opinions if opinion is not None):
        fields["fcs"], data = check_fcs(data).value, data[:-FCS_BYTES]

    outer = EthernetFrame.decode(data)
    fields |= {"destination": _mac(outer.destination), "source": _mac(outer.source)}
    fields |= {"tci": outer.tci, "ethertype": outer.ethertype}
    fields["encapsulation"] = encapsulation = known.encapsulation(outer)
    if encapsulation == "mac-control":
        fields |= _mac_control(data)
    if encapsulation in ("mac-control", "other"):
        return
    if not whole:
        with suppress(FormatError):
            fields |= _network(_carrier(data, outer, encapsulation))
        raise FormatError(f"the capture kept only {len(data)} of its {frame.length} bytes")

    is_lite = known.is_lite(outer)
    fields |= {"transport": "sue-lite"} if is_lite else {"crc_ok": False}
    carrier = _carrier(data, outer, encapsulation)
    fields |= _network(carrier)
    if is_lite:
        lite = SueLiteFrame.decode(data, ethertype=outer.ethertype)
        fields |= {"type": "empty", "vc": lite.vc, **chain_fields(lite.vc, lite.commands)}
        return
    fields["transport"], fields["crc_ok"] = judge(carrier)
    if isinstance(carrier, EsunFrame) and carrier.header.rev:
        raise FormatError(f"unknown ESUN revision {carrier.header.rev}")
    fields |= PACKETS[fields["transport"]](carrier)


def _mac_control(data: bytes) -> Fields:
    with suppress(FormatError):
        update = CcUpdate.decode(data)
        return {"type": "cc_update", "first_vc": update.first_vc, "consumed": list(update.consumed)}
    with suppress(FormatError):
        return {"type": "pfc", "quanta": list(PfcFrame.decode(data).quanta)}
    return {}


def _network(frame: Carrier) -> Fields:
    if isinstance(frame, EsunFrame):
        return {"esun": plain(frame.header)}
    if isinstance(frame, UfhFrame):
        hop_limit = {"hop_limit": frame.hop_limit if frame.bits == 32 else None}
        return {"ufh": {name: getattr(frame, name) for name in _UFH_FIELDS} | hop_limit}
    addresses = {end: str(IPv4Address(getattr(frame, end))) for end in ("destination", "source")}
    return {"udp": addresses | {name: getattr(frame, name) for name in _UDP_FIELDS}}


def _mac(address: int) -> str:
    return address.to_bytes(6).hex(":")
