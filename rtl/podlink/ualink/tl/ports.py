"""The shapes of the transaction layer's ports. In every input, 0 is a working default.

A request or a response is a packet of 1 to 4 beats. Its header is the same on every beat, and
``last`` marks the final one. One that has no data is a single beat, in which only ``header`` and
``last`` count.
"""

from typing import Any

from amaranth.hdl import Mux, Value, unsigned
from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out

from ..dl.ports import OFFERED_TL_FLIT, TL_FLIT

BEAT_BITS = 512


class RequestHeader(data.Struct):
    command: unsigned(6)
    vc: unsigned(2)
    asi: unsigned(2)
    tag: unsigned(11)
    attr: unsigned(8)
    length: unsigned(6)  # 4-byte words, less one
    metadata: unsigned(8)
    address: unsigned(57)  # of a byte; bits 1:0 do not travel, and arrive as 0
    src: unsigned(10)
    dst: unsigned(10)
    num_beats: unsigned(2)  # data beats, less one, if command[5] is set


class ResponseHeader(data.Struct):
    read: unsigned(1)  # a read response, which has data whatever its status
    vc: unsigned(2)
    tag: unsigned(11)
    status: unsigned(4)
    src: unsigned(10)  # arrives as 0 if the response was compressed
    dst: unsigned(10)  # the requester
    num_beats: unsigned(2)  # data beats, less one; a write response arrives with 0
    offset: unsigned(2)  # UPLI's Offset, for a read response of one beat; otherwise arrives as 0
    final: unsigned(1)  # UPLI's Last, likewise; arrives as 1 with more beats, as 0 for a write


REQUEST_BEAT = data.StructLayout(
    {"data": BEAT_BITS, "strobe": BEAT_BITS // 8, "poison": 1, "last": 1, "header": RequestHeader}
)
"""``strobe`` holds the byte enables. Those of a WriteFull do not travel, and arrive as all ones."""

RESPONSE_BEAT = data.StructLayout(
    {"data": BEAT_BITS, "poison": 1, "last": 1, "header": ResponseHeader}
)
"""In both layouts ``poison`` marks one beat as corrupt. Its data does not travel."""


def has_data(header: Any) -> Value:
    """Whether the request or response of ``header`` has data beats."""
    return header.command[5] if header.shape() is RequestHeader else header.read


def span(header: Any) -> Value:
    """The beats of that packet on a stream, less one."""
    return Mux(has_data(header), header.num_beats, 0)


class TlRole(enum.Enum, shape=2):
    """Which id picks the row of the address cache."""

    ACCELERATOR = 0  # faces a switch: sends by ``dst``, and receives by ``src``
    SWITCH = 1  # the reverse
    DIRECT = 2  # faces another accelerator: ``dst`` both ways


class TlSettings(data.Struct):
    """Levels. The role may change only while the link is down, the others at any time."""

    role: TlRole
    compress_requests: unsigned(1)  # needs the partner's address cache to match ours
    compress_responses: unsigned(1)


class TlState(enum.Enum, shape=2):
    WAITING = 0  # for the first link up and credit release; req_i and rsp_i are held back
    RUNNING = 1
    DOWN = 2  # the link was lost: drop mode, until it is back and credits are released anew
    FAULT = 3  # the partner broke the protocol: drop mode, until the link has been down


class TlStatus(data.Struct):
    state: TlState
    running: unsigned(1)  # state is RUNNING
    dropping: unsigned(1)  # drop mode: state is DOWN or FAULT, or ``drop`` is high
    fault: unsigned(1)  # state is FAULT


def tl_members() -> dict[str, wiring.Member]:
    """The ports of ``UalinkTl``, but for its counters."""
    return {
        "req_i": In(stream.Signature(REQUEST_BEAT)),
        "rsp_i": In(stream.Signature(RESPONSE_BEAT)),
        "req_o": Out(stream.Signature(REQUEST_BEAT)),
        "rsp_o": Out(stream.Signature(RESPONSE_BEAT)),
        "flit_o": Out(stream.Signature(OFFERED_TL_FLIT)),
        "flit_i": In(stream.Signature(TL_FLIT, always_ready=True)),
        "link_up": In(1),
        "drop": In(1),
        "settings": In(TlSettings),
        "status": Out(TlStatus),
    }
