"""What follows the UDP header: RoCEv2's headers, and a SACK and a NACK after those of MRC.

Fields are big-endian, so each layout reads from the last field on the wire to the first.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Shape, Value, signed, unsigned
from amaranth.lib import data, enum
from amaranth.lib.crc.catalog import CRC32_ETHERNET  # pyright: ignore[reportMissingImports]

from ..esun.datagram import IP_BYTES, UDP_BYTES
from ..esun.header import DatagramHeader
from ..lib.bits import reverse_bytes, view

PSN_BITS = 24
MAP_BITS = 64
PARTITION = 0xFFFF
FIRST_QP = 0x100
"""An engine serves peer n on the queue pair ``FIRST_QP + n``."""

FIRST_PATH_PORT = 0xC000
ICRC = CRC32_ETHERNET
ICRC_BYTES = 4
ICRC_PREFIX_BYTES = 8 + IP_BYTES + UDP_BYTES
CONGESTION = slice(32, 40)
"""The bits of a packet's first beat that hold FECN and BECN. The ICRC takes them as ones."""


class Opcode(enum.IntEnum):
    WRITE = 0x0A  # "only": every packet is a message of its own
    WRITE_WITH_IMMEDIATE = 0x0B
    ACKNOWLEDGE = 0x11
    SACK = 0xDC
    NACK = 0xDD


class Syndrome(enum.IntEnum):
    INVALID_REQUEST = 0x61
    ACCESS_ERROR = 0x62
    OPERATION_ERROR = 0x63


class Reason(enum.IntEnum):
    """Of a NACK."""

    NO_RESOURCE = 0x0A
    OUTSIDE_WINDOW = 0x0B


class Bth(data.Struct):
    psn: unsigned(PSN_BITS)
    reserved_low: unsigned(5)
    again: unsigned(1)  # a retransmission
    reserved_high: unsigned(1)
    ack_request: unsigned(1)
    qp: unsigned(24)
    congestion: unsigned(8)
    partition: unsigned(16)
    version: unsigned(4)
    pad: unsigned(2)
    migration: unsigned(1)
    solicited: unsigned(1)
    opcode: unsigned(8)


class Reth(data.Struct):
    length: unsigned(32)  # of this packet
    key: unsigned(32)
    address: unsigned(64)


class Aeth(data.Struct):
    msn: unsigned(24)
    syndrome: unsigned(8)


class Echo(data.Struct):
    """What a SACK and a NACK share."""

    responder: unsigned(16)  # the low bits of each end's queue pair
    requester: unsigned(16)
    flow_label: unsigned(16)
    port: unsigned(16)  # the UDP source port of the packet that drew it


class Sack(data.Struct):
    unused: unsigned(64)
    map: unsigned(MAP_BITS)  # bit n: the packet cack + base + n has been placed
    base: signed(16)
    window: unsigned(8)  # in units of 128
    control: unsigned(8)
    cack: unsigned(32)  # no packet up to this one is missing
    echo: Echo
    trigger: signed(16)  # the packet that drew it, less cack
    reserved_low: unsigned(5)
    congested: unsigned(1)
    reserved_high: unsigned(10)


class Nack(data.Struct):
    unused: unsigned(32)
    psn: unsigned(32)
    echo: Echo
    vendor: unsigned(8)
    reason: unsigned(8)
    reserved: unsigned(16)


def size_of(*shapes: Any) -> int:
    return sum(Shape.cast(shape).width for shape in shapes) // 8


HEADER_BYTES = {
    Opcode.WRITE: size_of(Bth, Reth),
    Opcode.WRITE_WITH_IMMEDIATE: size_of(Bth, Reth, 32),
    Opcode.ACKNOWLEDGE: size_of(Bth, Aeth),
    Opcode.SACK: size_of(Bth, Sack),
    Opcode.NACK: size_of(Bth, Nack),
}
MOST_HEADER_BYTES = max(HEADER_BYTES.values())


def udp_length(header_bytes: Any, data_bytes: Any) -> Value:
    """With the padding and the ICRC."""
    return header_bytes + ((data_bytes + 3) >> 2 << 2) + (UDP_BYTES + ICRC_BYTES)


def parse(m: Module, shape: Any, image: Value, offset: int) -> Any:
    """The header of that ``shape`` at byte ``offset`` of a packet."""
    header = view(shape)
    m.d.comb += header.eq(reverse_bytes(image[8 * offset :][: 8 * size_of(shape)]))
    return header


def icrc_prefix(m: Module, header: Any) -> Value:
    """What the ICRC covers ahead of the BTH. All that a switch may change counts as ones."""
    masked = view(DatagramHeader)
    ip, udp = masked.ip, masked.udp
    m.d.comb += [
        masked.eq(header),
        ip.length.eq(header.udp.length + IP_BYTES),
        Cat(ip.dscp, ip.ecn, ip.ttl, ip.checksum, udp.checksum).eq(-1),
    ]
    return Cat(Const(-1, 64), reverse_bytes(ip), reverse_bytes(udp))
