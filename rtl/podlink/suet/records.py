"""What the endpoint's parts tell each other, and keep about a command."""

from typing import Any

from amaranth.hdl import Value, unsigned
from amaranth.lib import data, enum, stream

from ..lib.bits import index_bits
from ..memory.port import ADDRESS_BITS, PEER_BITS, TAG_BITS, AtomicOp, Op, Status
from ..transport.commands import Hold, PackerConfig
from .config import SuetEndpointConfig
from .wire import ID_BITS, PSN_BITS, PSNS, PacketHeader


class Ticket(data.Struct):
    """What the response to one of the XPU's requests looks like."""

    tag: unsigned(TAG_BITS)
    has_data: unsigned(1)
    start: unsigned(8)  # the address within its block
    size: unsigned(9)
    log_element: unsigned(2)  # an atomic's; 0 for a read, whose bytes are not swapped


class RequestControl(data.Struct):
    """A queued command. A write with holes in its strobes becomes several."""

    opcode: unsigned(3)
    block: unsigned(ADDRESS_BITS - 8)
    atomic: AtomicOp
    is_signed: unsigned(1)
    ticket: Ticket  # its `start` and `size` are this command's
    final: unsigned(1)  # the transaction's last command


class Answer(enum.Enum, shape=2):
    BARE_ACK = 0
    RESPONSES = 1
    NACK = 2


class ResponseControl(data.Struct):
    """A queued response. The first of a packet supplies the transport header."""

    answer: Answer
    psn: unsigned(PSN_BITS)  # the request packet
    lag: unsigned(12)  # psn less the cumulative ACK, or less the PSN that a NACK expects
    congested: unsigned(1)
    retx: unsigned(1)
    code: unsigned(6)
    log_element: unsigned(2)
    index: unsigned(4)  # of the command that it answers
    closes: unsigned(1)  # a NACK that ends the connection
    clears: unsigned(1)  # not a bare ACK, but a CLEAR


def lagging_psn(response: Any) -> Value:
    """The cumulative ACK of a :class:`ResponseControl`, or the PSN that its NACK expects."""
    return PSNS.distance(response.lag, response.psn)


class Control(data.Union):
    request: RequestControl
    response: ResponseControl


def _answered_psn(control: Any) -> Value:
    return control.response.psn[: PackerConfig.number_bits]


def packer_config(config: SuetEndpointConfig) -> PackerConfig:
    """With retransmission, requests are held until they complete, and responses until cleared.

    The packer knows them by the low bits of their PSNs.
    """
    holds = Hold(), Hold(label=_answered_psn, discards=True, yields=True)
    return PackerConfig(
        width=config.width,
        peers=config.peers,
        slots=(config.request_slots, config.response_slots),
        weights=(config.request_weight, config.response_weight),
        control=Control,
        max_commands=config.max_commands,
        windows=(config.window_packets, 0),
        scheduler=config.scheduler,
        half_rate=not config.merges_headers,
        holds=holds if config.retransmit else (),
    )


class Sent(data.Struct):
    """A command that has left and awaits its answer."""

    ticket: Ticket
    final: unsigned(1)
    index: unsigned(4)  # its place in its packet
    ends_packet: unsigned(1)


class Verdict(data.Struct):
    """A transaction's end."""

    peer: unsigned(PEER_BITS)
    ticket: Ticket
    status: Status


class Ending(data.Struct):
    """What every beat of a response to the XPU says."""

    peer: unsigned(PEER_BITS)
    tag: unsigned(TAG_BITS)
    status: Status
    has_data: unsigned(1)


class Access(data.Struct):
    """What every beat of a request to the memory says."""

    op: Op
    peer: unsigned(PEER_BITS)
    tag: unsigned(TAG_BITS)
    address: unsigned(ADDRESS_BITS)
    size: unsigned(9)
    atomic: AtomicOp
    signed: unsigned(1)
    more: unsigned(1)  # this is the first of two operands


class Connection(data.Struct):
    local_id: unsigned(ID_BITS)
    remote_id: unsigned(ID_BITS)
    flow_label: unsigned(16)


class Progress(data.Struct):
    """The initiator's view of a connection."""

    oldest: unsigned(PSN_BITS)  # the first packet that is not complete
    covered: unsigned(11)  # how many from there on a cumulative ACK has covered
    failed: unsigned(1)
    age: unsigned(4)  # watchdog rounds without progress
    status: Status  # the first error of a write that is split over several commands


class Numbering(data.Struct):
    """The sender's view of a connection."""

    next_psn: unsigned(PSN_BITS)
    told: unsigned(16)  # the target's `executed` when its ACK last rode on a request


class Receipt(data.Struct):
    """The target's view of a connection."""

    executed: unsigned(PSN_BITS)  # the first packet that has not run to its end
    lag: unsigned(12)  # executed packets that the cumulative ACK does not cover yet
    quiet: unsigned(12)  # executed packets since the last with responses, while `lag` is not 0
    owed: unsigned(1)  # no ACK packet has carried the cumulative ACK yet
    timing: unsigned(1)  # an ACK timer is running
    congested: unsigned(1)  # an ECN mark waits for its echo


def arrival_layout(config: SuetEndpointConfig) -> data.StructLayout:
    """A packet that has passed its CRC and whose chain is well formed."""
    return data.StructLayout(
        {"peer": config.peer_bits, "congested": 1, "header": PacketHeader, "has_chain": 1}
    )


def rider_signature(config: SuetEndpointConfig) -> stream.Signature:
    """A cumulative ACK that rode on a request: the low bits of the PSN."""
    return stream.Signature(data.StructLayout({"peer": config.peer_bits, "psn": 16}))


def restart_signature(config: SuetEndpointConfig) -> stream.Signature:
    """Tells a part to begin a connection afresh, at this PSN."""
    return stream.Signature(data.StructLayout({"peer": config.peer_bits, "psn": PSN_BITS}))


def accepted_layout(config: SuetEndpointConfig) -> data.StructLayout:
    """A request packet that the target will run or answer."""
    return data.StructLayout(
        {
            "peer": config.peer_bits,
            "psn": PSN_BITS,
            "uncleared": 12,  # earlier packets whose ACKs the initiator may still lack
            "ack_wanted": 1,
            "retx": 1,
            "congested": 1,
            "nack": 1,  # it does not run, and gets a NACK,
            "closes": 1,  # which ends the connection
            "repeated": 1,  # it has run before,
            "rewinds": 1,  # and the responses that are kept for its peer must go again
        }
    )


def reply_layout(config: SuetEndpointConfig) -> data.StructLayout:
    """The response to one command, in its slot."""
    return data.StructLayout(
        {
            "slot": index_bits(config.response_slots),
            "code": 6,  # 0 until the memory has answered
            "start": config.lane_bits,
            "size": 9,  # of the data that it returns
            "log_element": 2,
            "ends_packet": 1,
        }
    )


def sent_signature(config: SuetEndpointConfig) -> stream.Signature:
    """A command whose last byte has been read from its slot."""
    fields = {"queue": config.peer_bits, "slot": index_bits(config.request_slots), "entry": Sent}
    return stream.Signature(data.StructLayout(fields), always_ready=True)
