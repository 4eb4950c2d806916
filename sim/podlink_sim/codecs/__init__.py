"""Wire formats in plain Python, independent of the RTL that they check.

Each is a frozen dataclass with ``encode`` and ``decode``. Frames have no FCS until
:func:`append_fcs` adds one. Malformed bytes, and values that do not fit, raise ``FormatError``.
"""

from .commands import AtomicHeader, Command, CommandResponse, Opcode, ReturnCode
from .credits import CcUpdate, CfUpdate
from .esun import ESUN_ETHERTYPE, EsunFrame, EsunHeader
from .ethernet import POISON, EthernetFrame, Fcs, append_fcs, check_fcs, pad, strip_fcs
from .fields import FormatError
from .suet import SuetFrame, crc32c, crc_ok, seal
from .suet_carriers import packet_in, with_packet
from .transport import AckPacket, NackPacket, RequestPacket, SuetPacket, decode_packet
from .udp import UdpFrame
from .ufh import UfhFrame

__all__ = [
    "ESUN_ETHERTYPE",
    "POISON",
    "AckPacket",
    "AtomicHeader",
    "CcUpdate",
    "CfUpdate",
    "Command",
    "CommandResponse",
    "EsunFrame",
    "EsunHeader",
    "EthernetFrame",
    "Fcs",
    "FormatError",
    "NackPacket",
    "Opcode",
    "RequestPacket",
    "ReturnCode",
    "SuetFrame",
    "SuetPacket",
    "UdpFrame",
    "UfhFrame",
    "append_fcs",
    "check_fcs",
    "crc32c",
    "crc_ok",
    "decode_packet",
    "packet_in",
    "pad",
    "seal",
    "strip_fcs",
    "with_packet",
]
