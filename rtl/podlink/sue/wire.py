"""SUE's wire format. Headers are big-endian, so each layout's last field is sent first."""

from amaranth.hdl import unsigned
from amaranth.lib import data, enum

CHANNELS = 4
XPU_BITS = 10
PARTITION_BITS = 10
PSN_BITS = 16

WORD_BYTES = 2
"""Controls come in words of this size, and data is rounded up to them."""

HEADER_BYTES = 8
CRC_BYTES = 4
MAX_CONTROL_BYTES = 30

PDU_BYTES = 4096
LITE_PDU_BYTES = 1024
LITE_ETHERTYPE = 0x88B6


class Feedback(enum.Enum, shape=2):
    """What ``apsn`` says."""

    UNUSED = 0
    ACK = 1  # it is the last packet that came in order
    NACK = 2  # it is the packet that was expected


class ReliabilityHeader(data.Struct):
    apsn: unsigned(PSN_BITS)
    partition: unsigned(PARTITION_BITS)
    reserved4: unsigned(4)
    vc: unsigned(2)
    npsn: unsigned(PSN_BITS)  # this packet's number, if it has commands
    xpu: unsigned(XPU_BITS)  # the sender
    retx: unsigned(1)  # it has been sent before; podlink's use of a reserved bit
    reserved0: unsigned(1)
    op: Feedback
    version: unsigned(2)


class Prefix(data.Struct):
    """Begins each command. All zeros in a packet's first says that it has no commands."""

    size: unsigned(9)  # data bytes
    control_words: unsigned(4)
    reserved: unsigned(2)
    more: unsigned(1)  # another command follows
