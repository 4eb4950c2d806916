"""SUE and SUE Lite: chains of opaque commands, the reliability header and the R-CRC."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from .esun import EsunFrame
from .fields import Fields, FormatError, Reader
from .suet import CRC_BYTES, crc32c
from .udp import UdpFrame
from .ufh import UfhFrame

SUE_LITE_ETHERTYPE = 0x88B6
CHANNELS = 4

Carrier = TypeVar("Carrier", EsunFrame, UfhFrame, UdpFrame)

_PADDED_BYTES = 56  # ahead of the R-CRC, a VLAN tag not counted
_PREFIX = Fields("a command's prefix", more=1, _r=2, control_words=4, data_bytes=9)
_HEADER = Fields(
    "the reliability header",
    **{"version": 2, "op": 2, "_r": 1, "retx": 1, "xpu": 10, "npsn": 16},
    **{"vc": 2, "_s": 4, "partition": 10, "apsn": 16},
)


class SueOp(enum.IntEnum):
    """What ``apsn`` is."""

    UNUSED = 0
    ACK = 1  # the last packet that came in order
    NACK = 2  # the packet that was expected


@dataclass(frozen=True, kw_only=True)
class SueCommand:
    """A command that means nothing to SUE. It has control bytes, data, or both."""

    control: bytes = b""  # an even number, up to 30
    data: bytes = b""


def encode_chain(commands: Sequence[SueCommand]) -> bytes:
    """A chain, which may be empty."""
    chain = b""
    for number, command in enumerate(commands, 1):
        words, odd = divmod(len(command.control), 2)
        if odd:
            raise FormatError(f"control comes in pairs of bytes, not {len(command.control)} bytes")
        more, size = number < len(commands), len(command.data)
        if len(commands) == 1 and not words and not size:
            raise FormatError("a lone command needs control or data")
        chain += _PREFIX.pack(more=more, control_words=words, data_bytes=size)
        chain += command.control + command.data + bytes(size % 2)
    return chain or bytes(_PREFIX.size)


def read_chain(reader: Reader) -> tuple[SueCommand, ...]:
    """The chain that comes next in ``reader``."""
    commands: list[SueCommand] = []
    more = True
    while more:
        prefix = _PREFIX.read(reader)
        if not commands and not any(prefix.values()):
            break
        more, size = prefix["more"], prefix["data_bytes"]
        control = reader.take(2 * prefix["control_words"], "a command's control")
        data = reader.take(size + size % 2, "a command's data")[:size]
        commands.append(SueCommand(control=control, data=data))
    return tuple(commands)


@dataclass(frozen=True, kw_only=True)
class SuePacket:
    """The reliability header and its commands, with no padding or R-CRC."""

    xpu: int  # the sender
    vc: int = 0
    npsn: int = 0  # this packet's number
    retx: int = 0  # it has been sent before
    op: int = SueOp.UNUSED
    apsn: int = 0
    partition: int = 0
    commands: tuple[SueCommand, ...] = ()

    def encode(self) -> bytes:
        return _HEADER.pack(version=0, **vars(self)) + encode_chain(self.commands)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Whatever follows the chain is padding."""
        reader = Reader(data)
        fields = _HEADER.read(reader)
        if version := fields.pop("version"):
            raise FormatError(f"unknown SUE version {version}")
        if fields["op"] > SueOp.NACK:
            raise FormatError(f"unknown op {fields['op']} in the reliability header")
        return cls(**fields, commands=read_chain(reader))


def with_sue(frame: Carrier, packet: SuePacket | bytes) -> Carrier:
    """``frame`` with ``packet``, its padding and its R-CRC as the payload. Any bytes will do."""
    body = packet if isinstance(packet, bytes) else packet.encode()
    header_bytes = len(replace(frame, payload=b"", tci=None).encode())
    body = body.ljust(_PADDED_BYTES - header_bytes, b"\0")
    return replace(frame, payload=body + crc32c(body).to_bytes(CRC_BYTES))


def sue_crc_ok(frame: EsunFrame | UfhFrame | UdpFrame) -> bool:
    """Whether the payload ends with the right R-CRC, which covers nothing of the network header."""
    body, crc = frame.payload[:-CRC_BYTES], frame.payload[-CRC_BYTES:]
    return bool(body) and crc == crc32c(body).to_bytes(CRC_BYTES)


def sue_in(frame: EsunFrame | UfhFrame | UdpFrame, *, check_crc: bool = True) -> SuePacket:
    """The inverse of :func:`with_sue`."""
    if check_crc and not sue_crc_ok(frame):
        raise FormatError("the R-CRC is wrong")
    return SuePacket.decode(frame.payload[:-CRC_BYTES])


@dataclass(frozen=True, kw_only=True)
class SueLiteFrame:
    """Commands straight behind UFH_16, with no padding or FCS added."""

    destination: int
    source: int
    vc: int = 0  # it travels as the DSCP
    commands: tuple[SueCommand, ...] = ()
    ecn: int = 0
    tci: int | None = None  # the VLAN tag; None for no tag
    ethertype: int = SUE_LITE_ETHERTYPE

    def encode(self) -> bytes:
        if not 0 <= self.vc < CHANNELS:
            raise FormatError(f"vc must be from 0 to {CHANNELS - 1}, not {self.vc}")
        outer = {k: v for k, v in vars(self).items() if k not in ("vc", "commands")}
        return UfhFrame(
            bits=16, dscp=self.vc, payload=encode_chain(self.commands), **outer
        ).encode()

    @classmethod
    def decode(cls, frame: bytes, *, ethertype: int = SUE_LITE_ETHERTYPE) -> Self:
        outer = UfhFrame.decode(frame, ethertype=ethertype)
        if outer.bits != 16:
            raise FormatError("SUE Lite has the 16-bit form of UFH, not the 32-bit one")
        return cls(
            destination=outer.destination,
            source=outer.source,
            vc=outer.dscp % CHANNELS,
            commands=read_chain(Reader(outer.payload)),
            ecn=outer.ecn,
            tci=outer.tci,
            ethertype=ethertype,
        )
