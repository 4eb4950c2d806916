"""The transaction port: four streams that every fabric's endpoint offers.

``req_i`` takes the XPU's requests and ``rsp_o`` returns their responses. ``req_o`` presents other
XPUs' requests to the memory, which answers on ``rsp_i``. docs/transaction-port.md has the rules.
"""

from typing import Any

from amaranth.hdl import Value
from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most

BLOCK_BYTES = 256
"""A transaction stays within one aligned block of this size."""

PEER_BITS = 14
ADDRESS_BITS = 57
TAG_BITS = 11


class Op(enum.Enum, shape=2):
    READ = 0
    WRITE = 1
    ATOMIC = 2  # returns no data
    FETCH = 3  # an atomic that returns the old value


class AtomicOp(enum.Enum, shape=5):
    """What an atomic stores, given the ``old`` element and the operand ``x``.

    The compare-and-swaps and the masked swap have a second operand, ``c``.
    """

    MIN = 0x00
    MAX = 0x01
    ADD = 0x02
    SUB = 0x03  # old - x
    MUL = 0x04
    LOGICAL_OR = 0x05  # the logical operations store 0 or 1
    LOGICAL_AND = 0x06
    OR = 0x07
    AND = 0x08
    LOGICAL_XOR = 0x09
    XOR = 0x0A
    LOAD = 0x0B  # old
    SWAP = 0x0C  # x
    CAS_EQ = 0x0D  # x if c == old, else old
    CAS_NE = 0x0E
    CAS_LE = 0x0F  # x if c <= old, else old
    CAS_LT = 0x10
    CAS_GE = 0x11
    CAS_GT = 0x12
    MASKED_SWAP = 0x13  # x & c | old & ~c


class Status(enum.Enum, shape=4):
    OK = 0
    INVALID = 1  # the request breaks a rule of this port; it was not sent
    UNSUPPORTED = 2  # the target has no such operation, type or size
    BAD_ADDRESS = 3  # nothing is mapped there
    DENIED = 4  # this peer may not do that there
    POISONED = 5  # the data is corrupt
    TARGET_ERROR = 6  # any other failure at the target
    UNDELIVERABLE = 7  # the peer is unknown or the path failed; it may have run, at most once
    PROTOCOL_ERROR = 8  # the answer does not fit the request


def has_two_operands(atomic: Value) -> Value:
    """Whether an :class:`AtomicOp` code has the second operand."""
    return ~at_most(Value.cast(atomic), AtomicOp.CAS_EQ.value - 1)


def leaves_block(address: Value, size: Value) -> Value:
    """Whether ``size`` bytes from ``address`` go past the end of its block."""
    return ~at_most(address[:8] + size[:9], BLOCK_BYTES) | (size >> 9 != 0)


def is_invalid(request: Any) -> Value:
    """Whether a request's size, alignment or atomic code breaks a rule of the port."""
    is_atomic = (request.op == Op.ATOMIC) | (request.op == Op.FETCH)
    bad_atomic = (
        ~request.size.matches(1, 2, 4, 8)
        | (request.address[:3] & (request.size[:4] - 1)[:3]).any()
        | ~at_most(request.atomic.as_value(), AtomicOp.MASKED_SWAP.value)
    )
    bad_size = (request.size == 0) | leaves_block(request.address, request.size)
    return bad_size | is_atomic & bad_atomic


def request_layout(width: int) -> data.StructLayout:
    """One beat of a request. Only ``data``, ``strobe`` and ``last`` change from beat to beat.

    The byte at address A travels in lane A mod (``width`` / 8). A read is one beat. A write has
    every beat from the one with its first byte to the one with its last. An atomic has one beat
    with ``x``, after a beat with ``c`` if it has two operands.
    """
    return data.StructLayout(
        {
            "data": width,
            "strobe": width // 8,  # the bytes that a write stores
            "last": 1,
            "op": Op,
            "peer": PEER_BITS,  # the target on req_i, the initiator on req_o
            "tag": TAG_BITS,
            "address": ADDRESS_BITS,
            "size": range(BLOCK_BYTES + 1),  # bytes: 1 to 256; an atomic's is 1, 2, 4 or 8
            "atomic": AtomicOp,
            "signed": 1,  # the atomic compares in two's complement
            "poison": 1,  # the data is corrupt: answer POISONED and store nothing
        }
    )


def response_layout(width: int) -> data.StructLayout:
    """One beat of a response. Only ``data`` and ``last`` change from beat to beat.

    The response to a read or a fetching atomic has ``has_data`` set and, whatever its status, the
    beats and lanes that a write of the same bytes would have. Any other is one beat.
    """
    return data.StructLayout(
        {
            "data": width,
            "last": 1,
            "peer": PEER_BITS,  # as in the request
            "tag": TAG_BITS,  # as in the request
            "status": Status,
            "has_data": 1,
        }
    )


def transaction_port(width: int) -> dict[str, wiring.Member]:
    """The four streams, as members of an endpoint's signature."""
    requests = stream.Signature(request_layout(width))
    responses = stream.Signature(response_layout(width))
    return {
        "req_i": In(requests),
        "rsp_o": Out(responses),
        "req_o": Out(requests),
        "rsp_i": In(responses),
    }
