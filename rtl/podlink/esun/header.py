"""The network headers, each as the record that travels beside a payload's first beat.

    12 address bytes | [802.1Q tag] | EtherType | the rest

A record holds all of that but the EtherType, and a bit ``tagged`` in front of the tag's ``tci``.
Fields are big-endian on the wire, and a Struct lists its lowest bits first, so each layout here
reads from the last field on the wire to the first. ``reverse_bytes`` gives wire order.
"""

from amaranth.hdl import unsigned
from amaranth.lib import data

ETHERTYPE = 0x88B5
"""ESUN has no assigned EtherType. This one is IEEE's first for local experiments."""

MAC_BASE = 0x02_00_00_00_00_00
"""XPU n has the address ``MAC_BASE + n``, unless configured otherwise."""

IP_BASE = 0x0A_00_00_00
"""The same for its IPv4 address: 10.0.0.0."""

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
    """ESUN over Ethernet."""

    esun: EsunHeader
    tci: unsigned(16)  # the VLAN tag: PCP(3) DEI(1) VID(12)
    tagged: unsigned(1)
    source: unsigned(48)
    destination: unsigned(48)


class UfhFormat(data.Struct):
    """The first byte of a Unified Forwarding Header."""

    multicast: unsigned(1)  # M
    kind: unsigned(3)  # Z, Y and X
    reserved: unsigned(2)
    narrow: unsigned(1)  # W: UFH_16
    version: unsigned(1)  # V


class Ufh16Header(data.Struct):
    """UFH_16. The opaque fields, which are numbered by their first byte, are the transport's."""

    shim: unsigned(16)  # the transport's too
    tci: unsigned(16)
    tagged: unsigned(1)
    source: unsigned(16)
    opaque8: unsigned(16)
    ecn: unsigned(2)
    dscp: unsigned(6)
    marker: unsigned(4)  # makes bytes 6 to 11 look like a local unicast address
    opaque6: unsigned(4)
    destination: unsigned(16)
    opaque1: unsigned(24)
    form: UfhFormat


class Ufh32Header(data.Struct):
    """UFH_32."""

    shim: unsigned(16)  # the transport's entropy
    tci: unsigned(16)
    tagged: unsigned(1)
    source: unsigned(32)
    ecn: unsigned(2)
    dscp: unsigned(6)
    marker: unsigned(4)
    hop_limit: unsigned(4)
    destination: unsigned(32)
    opaque1: unsigned(8)
    form: UfhFormat


class Ipv4Header(data.Struct):
    """RFC 791, without options."""

    destination: unsigned(32)
    source: unsigned(32)
    checksum: unsigned(16)
    protocol: unsigned(8)
    ttl: unsigned(8)
    fragment_offset: unsigned(13)
    more_fragments: unsigned(1)
    dont_fragment: unsigned(1)
    reserved: unsigned(1)
    identification: unsigned(16)
    length: unsigned(16)
    ecn: unsigned(2)
    dscp: unsigned(6)
    words: unsigned(4)  # IHL
    version: unsigned(4)


class UdpHeader(data.Struct):
    """RFC 768."""

    checksum: unsigned(16)
    length: unsigned(16)
    destination_port: unsigned(16)
    source_port: unsigned(16)


class DatagramHeader(data.Struct):
    """UDP over IPv4 over Ethernet."""

    udp: UdpHeader
    ip: Ipv4Header
    tci: unsigned(16)
    tagged: unsigned(1)
    source: unsigned(48)
    destination: unsigned(48)
