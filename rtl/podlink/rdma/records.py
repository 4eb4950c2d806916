"""What the engine's ports carry, and what its parts tell each other."""

from amaranth.hdl import unsigned
from amaranth.lib import data, enum

from ..memory.port import ADDRESS_BITS, PEER_BITS, TAG_BITS, Status
from .wire import MAP_BITS, PSN_BITS

LENGTH_BITS = 13
"""Of the data in one packet."""


class Work(data.Struct):
    """A transfer, from this XPU's memory to a peer's."""

    peer: unsigned(PEER_BITS)
    tag: unsigned(TAG_BITS)
    local_address: unsigned(ADDRESS_BITS)
    remote_address: unsigned(ADDRESS_BITS)
    length: unsigned(32)  # bytes; may be 0
    key: unsigned(32)
    immediate: unsigned(32)
    has_immediate: unsigned(1)


class Completion(data.Struct):
    peer: unsigned(PEER_BITS)
    tag: unsigned(TAG_BITS)
    status: Status


class Immediate(data.Struct):
    peer: unsigned(PEER_BITS)
    value: unsigned(32)


class Region(data.Struct):
    """Lets whoever has the key write from ``first`` to ``last``."""

    key: unsigned(32)
    first: unsigned(ADDRESS_BITS)
    last: unsigned(ADDRESS_BITS)
    peer: unsigned(PEER_BITS)
    any_peer: unsigned(1)
    open: unsigned(1)


class Mark(data.Struct):
    """A packet of one peer."""

    peer: unsigned(PEER_BITS)
    psn: unsigned(PSN_BITS)


class Packet(data.Struct):
    """All that it takes to send a write, or to send it again."""

    peer: unsigned(PEER_BITS)
    psn: unsigned(PSN_BITS)
    local_address: unsigned(ADDRESS_BITS)
    remote_address: unsigned(ADDRESS_BITS)
    length: unsigned(LENGTH_BITS)
    key: unsigned(32)
    immediate: unsigned(32)
    has_immediate: unsigned(1)
    ack_request: unsigned(1)
    again: unsigned(1)


class Entry(data.Struct):
    """A packet in flight, or a whole transfer that is ``refused`` and only waits its turn."""

    packet: Packet
    tag: unsigned(TAG_BITS)
    ends: unsigned(1)  # its transfer
    refused: unsigned(1)


class Failure(data.Struct):
    """Ends the connection on which a packet is in flight."""

    mark: Mark
    status: Status


class Origin(data.Struct):
    """The packet that draws a reply."""

    peer: unsigned(PEER_BITS)
    psn: unsigned(PSN_BITS)
    port: unsigned(16)
    congested: unsigned(1)


class Arrival(data.Struct):
    """The headers of a write that has passed its ICRC."""

    origin: Origin
    address: unsigned(64)
    length: unsigned(LENGTH_BITS)
    key: unsigned(32)
    immediate: unsigned(32)
    has_immediate: unsigned(1)
    ack_request: unsigned(1)


class Kind(enum.Enum, shape=2):
    SACK = 0
    NACK = 1  # send it again
    NAK = 2  # the connection has failed
    NONE = 3


class Reply(data.Struct):
    """One that is to be sent, or has come. Only a SACK has the fields from ``cack`` on."""

    kind: Kind
    origin: Origin
    code: unsigned(8)  # a NACK's reason, or a NAK's syndrome
    cack: unsigned(PSN_BITS)
    base: unsigned(16)
    map: unsigned(MAP_BITS)


class Placement(data.Struct):
    """What to do with the oldest packet in the buffer. With a ``length`` of 0: nothing."""

    peer: unsigned(PEER_BITS)
    address: unsigned(ADDRESS_BITS)
    length: unsigned(LENGTH_BITS)
    has_immediate: unsigned(1)


class Outcome(data.Struct):
    """What may be told once so many more ``writes`` have been answered."""

    writes: unsigned(5)
    reply: Reply  # with an immediate it has no kind, and its map holds the value
    has_immediate: unsigned(1)
