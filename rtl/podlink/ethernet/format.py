"""What the Ethernet link puts on the wire: framing, and the messages of credit-based flow control.

Fields are big-endian on the wire, and a Struct lists its lowest bits first, so each layout here
reads from the last field on the wire to the first. ``reverse_bytes`` gives wire order.
"""

from amaranth.hdl import unsigned
from amaranth.lib import data
from amaranth.lib.crc.catalog import CRC32_ETHERNET  # pyright: ignore[reportMissingImports]

FCS = CRC32_ETHERNET
FCS_BYTES = 4

POISON = 0xAAAAAAAA
"""XORed into the FCS of a frame that was bad before it reached the link."""

MIN_FRAME_BYTES = 64
"""From the destination address through the FCS, as are all frame sizes."""

ETHERTYPE_OFFSET = 12
VLAN_ETHERTYPE = 0x8100
VLAN_TAG_BYTES = 4
MAC_CONTROL_ETHERTYPE = 0x8808
MAC_CONTROL_ADDRESS = 0x01_80_C2_00_00_01

COS_BITS = slice(2, 5)
"""Where the class of service lies in its byte."""

ORDERED_SET_BYTES = 8

ORDERED_SET_SPACING = 2048
"""The fewest bytes between two ordered sets inside one frame."""

CREDIT_BYTES = 64
"""A frame costs one credit for each 64 bytes or part of them, not counting its FCS."""

CONSUMED_BITS = 20
FREED_BITS = 15


class FreedReport(data.Struct):
    """One virtual channel's part of a CF_Update."""

    freed: unsigned(FREED_BITS)
    channel: unsigned(5)


class CfUpdate(data.Struct):
    """The ordered set in which a receiver gives the totals that two channels have freed."""

    reserved: unsigned(4)
    second: FreedReport
    o_code: unsigned(4)
    first: FreedReport
    kind: unsigned(16)  # the control character, then the message type


CF_UPDATE_KIND = 0x5C10
CF_UPDATE_O_CODE = 6

CC_UPDATE_SIGNATURE = bytes.fromhex("8808 fffe fa7acb 01")
"""A CC_Update from its EtherType: the opcode, the company ID, and 1 for channels 0 to 15.

Sixteen totals of consumed credits follow, channel 0 first.
"""
