"""The two forms of SUE-T's transport header: the general one, and the one folded into UFH_16.

Sequencing knows only :class:`PacketHeader`. The functions here turn that into either form and back.
"""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Value, signed, unsigned
from amaranth.lib import data

from ..lib.bits import reverse_bytes, view
from .config import SuetEndpointConfig
from .wire import (
    FOLDED_BITS,
    HEADER_BYTES,
    NACK_CLOSING,
    NACK_OUT_OF_ORDER,
    PSN_BITS,
    Flags,
    PacketHeader,
    PacketType,
    TransportHeader,
)


class FoldedRequest(data.Struct):
    """Without ``syn``, the PSN is not sent but hidden in the CRC. With it, it is the state."""

    state_low: unsigned(16)  # the state is clear_offset, then rev_cack
    spdcid: unsigned(FOLDED_BITS)
    state_high: unsigned(8)
    dpdcid: unsigned(FOLDED_BITS)
    syn: unsigned(1)
    ack_wanted: unsigned(1)
    retx: unsigned(1)
    next_header: unsigned(4)
    type: unsigned(5)


class FoldedAck(data.Struct):
    """One word follows, the cumulative ACK. A NACK is the same, and acknowledges nothing."""

    offset: signed(16)
    spdcid: unsigned(FOLDED_BITS)
    dpdcid_low: unsigned(4)
    reserved: unsigned(4)
    dpdcid_high: unsigned(8)
    flags: Flags
    next_header: unsigned(4)
    type: unsigned(5)


class Folded(data.Union):
    """UFH_16's opaque bits."""

    request: FoldedRequest
    ack: FoldedAck


class FoldedHeader(data.Struct):
    psn: unsigned(PSN_BITS)  # a request's hidden PSN, or else the packet's first word
    opaque: Folded


_COMMON = ("type", "next_header", "spdcid")
_REQUEST_FLAGS = ("syn", "ack_wanted", "retx")


def header_words(config: SuetEndpointConfig) -> int:
    """The words of transport header before a chain. A folded request has none."""
    return 1 if config.folds else HEADER_BYTES // 4


def wire_layout(config: SuetEndpointConfig) -> Any:
    return FoldedHeader if config.folds else TransportHeader


def route_layout(config: SuetEndpointConfig) -> data.StructLayout:
    """What the encapsulation must know of a packet."""
    rest = {"folded": FoldedHeader} if config.folds else {"flow_label": 16}
    return data.StructLayout({"peer": config.peer_bits, "cls": 1, **rest})


def origin_layout(config: SuetEndpointConfig) -> data.StructLayout:
    """What the encapsulation tells of a packet."""
    rest = {"opaque": Folded} if config.folds else {}
    return data.StructLayout({"peer": config.peer_bits, "congested": 1, **rest})


def verdict_layout(config: SuetEndpointConfig) -> data.StructLayout:
    """What the CRC tells of a packet: whether it ``failed``, or else the ``psn`` that it hides."""
    return data.StructLayout({"failed": 1, **({"psn": PSN_BITS} if config.folds else {})})


def hides_psn(opaque: Any) -> Value:
    return opaque.request.type == PacketType.REQUEST


def to_wire(m: Module, config: SuetEndpointConfig, header: Any) -> Any:
    """A :class:`PacketHeader` in the configuration's :func:`wire_layout`."""
    is_request = header.type == PacketType.REQUEST
    wire = view(wire_layout(config))
    if not config.folds:
        m.d.comb += [wire[name].eq(header[name]) for name, _ in wire.shape().as_shape()]
        with m.If(is_request & header.flags.request.has_ack):
            m.d.comb += wire.offset.eq(header.rev_cack)
        return wire

    request, ack = wire.opaque.request, wire.opaque.ack
    m.d.comb += [wire.psn.eq(header.psn), *(ack[name].eq(header[name]) for name in _COMMON)]
    with m.If(is_request):
        state = Cat(header.rev_cack[:FOLDED_BITS], header.offset)
        m.d.comb += [
            request.ack_wanted.eq(header.flags.request.ack_wanted),
            request.retx.eq(header.flags.request.retx),
            request.dpdcid.eq(header.dpdcid),
            Cat(request.state_low, request.state_high).eq(state),
        ]
    with m.Else():
        m.d.comb += [
            ack.flags.eq(header.flags),
            Cat(ack.dpdcid_low, ack.dpdcid_high).eq(header.dpdcid),
            ack.offset.eq(header.offset),
        ]
        with m.If(header.type == PacketType.NACK):
            m.d.comb += [
                wire.psn.eq(header.expected - 1),
                ack.offset.eq(1),
                ack.flags.ack.please_close.eq(header.offset[8:] == NACK_CLOSING),
            ]
    return wire


def from_wire(m: Module, config: SuetEndpointConfig, packet: Value, origin: Any) -> Any:
    """The :class:`PacketHeader` of a ``packet`` that came from ``origin``, but for a hidden PSN."""
    header = view(PacketHeader)
    flags = header.flags.request
    if not config.folds:
        wire = view(TransportHeader)
        m.d.comb += [
            wire.eq(reverse_bytes(packet[: 8 * HEADER_BYTES])),
            *(header[name].eq(wire[name]) for name, _ in wire.shape().as_shape()),
            header.rev_cack.eq(wire.offset),
            header.has_clear.eq(~flags.has_ack),
            header.expected.eq(reverse_bytes(packet[8 * HEADER_BYTES :][:PSN_BITS])),
        ]
        return header

    request, ack = origin.opaque.request, origin.opaque.ack
    state, word = Cat(request.state_low, request.state_high), reverse_bytes(packet[:PSN_BITS])
    is_nack = ack.type == PacketType.NACK
    m.d.comb += [
        *(header[name].eq(ack[name]) for name in _COMMON),
        header.rev_cack.eq(state[:FOLDED_BITS]),
        header.has_clear.eq(~request.syn),
        header.expected.eq(word + 1),
    ]
    with m.If(hides_psn(origin.opaque)):
        m.d.comb += [
            *(flags[name].eq(request[name]) for name in _REQUEST_FLAGS),
            flags.has_ack.eq(~request.syn),
            header.dpdcid.eq(request.dpdcid),
            header.offset.eq(state[FOLDED_BITS:].as_signed()),
            header.psn.eq(state),
        ]
    with m.Else():
        code = Mux(ack.flags.ack.please_close, NACK_CLOSING, NACK_OUT_OF_ORDER)
        m.d.comb += [
            header.flags.eq(ack.flags),
            header.dpdcid.eq(Cat(ack.dpdcid_low, ack.dpdcid_high)),
            header.offset.eq(Mux(is_nack, code << 8, ack.offset)),
            header.psn.eq(Mux(is_nack, header.expected, word)),
        ]
    return header
