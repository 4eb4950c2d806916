"""The ESUN frame header: ``DA | SA | [802.1Q tag] | EtherType | ESUN header``.

Fields are big-endian on the wire, and a Struct lists its lowest bits first, so each layout here
reads from the last field on the wire to the first. ``reverse_bytes`` gives wire order.
"""

from amaranth.hdl import unsigned
from amaranth.lib import data

ETHERTYPE = 0x88B5
"""ESUN has no assigned EtherType. This one is IEEE's first for local experiments."""

MAC_BASE = 0x02_00_00_00_00_00
"""XPU n has the address ``MAC_BASE + n``, unless configured otherwise."""

HEADER_BYTES = 18
"""From the destination address through the ESUN header, without a VLAN tag."""

ECN_CAPABLE = 0b10
ECN_CONGESTED = 0b11


class EsunHeader(data.Struct):
    """The four bytes behind the EtherType."""

    reserved: unsigned(2)
    user: unsigned(2)  # UD
    ttl: unsigned(4)
    flow_label: unsigned(16)
    ecn: unsigned(2)
    cos: unsigned(3)
    flow_valid: unsigned(1)  # F
    rev: unsigned(2)


class FrameHeader(data.Struct):
    """What the header engine inserts and parses. It travels beside a payload's first beat."""

    esun: EsunHeader
    tci: unsigned(16)  # the VLAN tag: PCP(3) DEI(1) VID(12)
    tagged: unsigned(1)
    source: unsigned(48)
    destination: unsigned(48)
