"""SUE-T's packets: a general transport header and its chain, with no padding or CRC."""

from dataclasses import dataclass
from typing import TypeAlias

from .commands import (
    Command,
    CommandResponse,
    encode_commands,
    encode_responses,
    read_commands,
    read_responses,
)
from .fields import Fields, FormatError, Reader

NACK_OUT_OF_ORDER = 0x0D
NACK_CLOSING_IN_ERROR = 0x11

_TYPE_ACK, _TYPE_NACK, _TYPE_CONTROL, _TYPE_REQUEST = 7, 10, 11, 15
_NEXT_NOTHING, _NEXT_COMMANDS, _NEXT_RESPONSES = 0, 7, 8

_START = Fields("the transport header", type=5, next_hdr=4, _flags=7)
_REQUEST = Fields(
    "the request header",
    **{"type": 5, "next_hdr": 4, "_r": 1, "cack": 1, "retx": 1, "ar": 1, "syn": 1, "_s": 2},
    **{"clear_offset": -16, "psn": 32, "spdcid": 16, "dpdcid": 16},
)
_ACK = Fields(
    "the ACK header",
    **{"type": 5, "next_hdr": 4, "_r": 1, "ecn_echo": 1, "retx_echo": 1, "probe": 1},
    **{"please_close": 1, "please_clear": 1, "_s": 1},
    **{"ack_offset": -16, "cack_psn": 32, "spdcid": 16, "dpdcid": 16},
)
_NACK = Fields(
    "the NACK header",
    **{"type": 5, "next_hdr": 4, "_r": 1, "ecn_echo": 1, "retx_echo": 1, "_s": 4},
    **{"code": 8, "vendor": 8, "nack_psn": 32, "spdcid": 16, "dpdcid": 16, "expected_psn": 32},
)
_CLEAR = Fields(
    "the CLEAR header",
    **{"type": 5, "next_hdr": 4, "_r": 2, "retx": 1, "_s": 20},
    **{"clear_psn": 32, "spdcid": 16, "dpdcid": 16},
)
_REV_CACK = Fields("the request header", rev_cack=16)


@dataclass(frozen=True, kw_only=True)
class RequestPacket:
    """A request with 1 to 16 commands. It carries ``clear_offset`` or ``rev_cack``, not both."""

    psn: int
    spdcid: int
    dpdcid: int  # with ``syn``: pdc_info(4) psn_offset(12)
    commands: tuple[Command, ...]
    clear_offset: int = 0  # never positive
    rev_cack: int | None = None  # the low 16 bits of the opposite direction's cumulative ACK
    retx: int = 0
    ar: int = 0  # an ACK is wanted
    syn: int = 0

    def encode(self, *, compress: bool = True) -> bytes:
        fields = vars(self) | {"cack": self.rev_cack is not None}
        if self.rev_cack is not None:
            if self.clear_offset:
                raise FormatError("a request carries clear_offset or rev_cack, not both")
            shared = _REV_CACK.pack(rev_cack=self.rev_cack)
            fields["clear_offset"] = int.from_bytes(shared, signed=True)
        head = _REQUEST.pack(type=_TYPE_REQUEST, next_hdr=_NEXT_COMMANDS, **fields)
        return head + encode_commands(self.commands, compress=compress)


@dataclass(frozen=True, kw_only=True)
class AckPacket:
    """Acknowledges all up to ``cack_psn``, and answers ``ack_psn`` with 0 to 16 responses."""

    cack_psn: int
    spdcid: int
    dpdcid: int
    ack_offset: int = 0
    responses: tuple[CommandResponse, ...] = ()
    ecn_echo: int = 0
    retx_echo: int = 0
    probe: int = 0
    please_close: int = 0
    please_clear: int = 0

    @property
    def ack_psn(self) -> int:
        return (self.cack_psn + self.ack_offset) % (1 << 32)

    def encode(self) -> bytes:
        if not self.responses:
            return _ACK.pack(type=_TYPE_ACK, next_hdr=_NEXT_NOTHING, **vars(self))
        head = _ACK.pack(type=_TYPE_ACK, next_hdr=_NEXT_RESPONSES, **vars(self))
        return head + encode_responses(self.responses)


@dataclass(frozen=True, kw_only=True)
class NackPacket:
    """Refuses packet ``nack_psn``."""

    nack_psn: int
    spdcid: int
    dpdcid: int
    code: int = NACK_OUT_OF_ORDER
    expected_psn: int = 0  # for the code "out of order"
    vendor: int = 0
    ecn_echo: int = 0
    retx_echo: int = 0

    def encode(self) -> bytes:
        return _NACK.pack(type=_TYPE_NACK, next_hdr=_NEXT_NOTHING, **vars(self))


@dataclass(frozen=True, kw_only=True)
class ClearPacket:
    """podlink's own control packet: every ACK up to ``clear_psn`` has arrived."""

    clear_psn: int
    spdcid: int
    dpdcid: int
    retx: int = 0  # the ACKs that are still kept are wanted again

    def encode(self) -> bytes:
        return _CLEAR.pack(type=_TYPE_CONTROL, next_hdr=_NEXT_NOTHING, **vars(self))


SuetPacket: TypeAlias = RequestPacket | AckPacket | NackPacket | ClearPacket


def decode_packet(data: bytes) -> SuetPacket:
    """The packet at the start of ``data``. Whatever follows its chain is padding."""
    start = _START.read(Reader(data))
    kind, following = start["type"], start["next_hdr"]
    reader = Reader(data)
    if (kind, following) == (_TYPE_REQUEST, _NEXT_COMMANDS):
        fields = _read_header(_REQUEST, reader)
        if fields.pop("cack"):
            fields["rev_cack"] = fields.pop("clear_offset") % (1 << 16)
        return RequestPacket(**fields, commands=read_commands(reader))
    if kind == _TYPE_ACK and following in (_NEXT_NOTHING, _NEXT_RESPONSES):
        fields = _read_header(_ACK, reader)
        return AckPacket(**fields, responses=read_responses(reader) if following else ())
    if (kind, following) == (_TYPE_NACK, _NEXT_NOTHING):
        return NackPacket(**_read_header(_NACK, reader))
    if (kind, following) == (_TYPE_CONTROL, _NEXT_NOTHING):
        return ClearPacket(**_read_header(_CLEAR, reader))
    raise FormatError(f"unknown packet type {kind} with next header {following}")


def _read_header(header: Fields, reader: Reader) -> dict[str, int]:
    return {name: value for name, value in header.read(reader).items() if name not in _START.widths}
