"""Wire formats in plain Python, independent of the RTL that they check.

Each is a frozen dataclass with ``encode`` and ``decode``. Frames have no FCS until
:func:`append_fcs` adds one. Malformed bytes, and values that do not fit, raise ``FormatError``.
"""

from .commands import AtomicHeader, Command, CommandResponse, Opcode, ReturnCode
from .credits import CcUpdate, CfUpdate
from .esun import ESUN_ETHERTYPE, EsunFrame, EsunHeader
from .ethernet import POISON, EthernetFrame, Fcs, append_fcs, check_fcs, pad, strip_fcs
from .fields import FormatError
from .pfc import PfcFrame
from .roce import RocePacket, icrc_ok
from .sue import SueCommand, SueLiteFrame, SueOp, SuePacket, sue_in, with_sue
from .sue_tagged import TaggedRequest, TaggedResponse
from .suet import SuetFrame, crc32c, crc_ok, seal
from .suet_carriers import packet_in, with_packet
from .transport import AckPacket, ClearPacket, NackPacket, RequestPacket, SuetPacket, decode_packet
from .udp import UdpFrame
from .ufh import UfhFrame

__all__ = [
    "ESUN_ETHERTYPE",
    "POISON",
    "AckPacket",
    "AtomicHeader",
    "CcUpdate",
    "CfUpdate",
    "ClearPacket",
    "Command",
    "CommandResponse",
    "EsunFrame",
    "EsunHeader",
    "EthernetFrame",
    "Fcs",
    "FormatError",
    "NackPacket",
    "Opcode",
    "PfcFrame",
    "RequestPacket",
    "ReturnCode",
    "RocePacket",
    "SueCommand",
    "SueLiteFrame",
    "SueOp",
    "SuePacket",
    "SuetFrame",
    "SuetPacket",
    "TaggedRequest",
    "TaggedResponse",
    "UdpFrame",
    "UfhFrame",
    "append_fcs",
    "check_fcs",
    "crc32c",
    "crc_ok",
    "decode_packet",
    "icrc_ok",
    "packet_in",
    "pad",
    "seal",
    "strip_fcs",
    "sue_in",
    "with_packet",
    "with_sue",
]
