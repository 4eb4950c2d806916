"""Works out what an ACK means for the packets in flight."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import less, named
from .config import SuetEndpointConfig
from .records import Connection, Progress, arrival_layout
from .wire import NACK_CLOSING, PSN_BITS, PSNS, PacketType


class Meaning(data.Struct):
    covered: unsigned(11)  # the connection's, from now on
    covers: unsigned(1)  # that is more than before
    answers: unsigned(1)  # the ACK has the responses of a packet in flight,
    packets_before: unsigned(11)  # which has so many before it
    wrong_ids: unsigned(1)
    stale: unsigned(1)  # it is a NACK, or has responses, for a packet that is not in flight
    nacks: unsigned(1)  # a packet in flight
    closes: unsigned(1)  # and the target will take no more
    shows_gap: unsigned(1)  # an earlier ACK is missing
    congested: unsigned(1)  # it echoes an ECN mark
    is_kept: unsigned(1)  # the target keeps it until it is cleared
    is_sent: unsigned(1)  # the packet that it is for is in flight
    clears: unsigned(1)  # it is no ACK but a CLEAR, for this end's target


class AckReader(wiring.Component):
    """Reads what came in the response class on ``arrival`` or, with ``rode``, the ACK ``rider``.

    ``progress``, ``next_psn`` and ``connection`` describe its peer. Of a rider's ``meaning``, only
    ``covered`` and ``covers`` count. The answers that follow a delivery ACK have their request's
    PSN, and count as an ACK with responses that covers nothing.

    Latency: 1 cycle, through which ``arrival`` and ``rode`` must hold.
    """

    arrival: Any
    rider: Signal
    rode: Signal
    progress: Any
    next_psn: Signal
    connection: Any
    meaning: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "arrival": In(arrival_layout(config)),
                "rider": In(16),
                "rode": In(1),
                "progress": In(Progress),
                "next_psn": In(PSN_BITS),
                "connection": In(Connection),
                "meaning": Out(Meaning),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, header, ids = self.config, self.arrival.header, self.connection
        has_offset, is_nack = header.type == PacketType.ACK, header.type == PacketType.NACK

        # All four count packets from the oldest in flight.
        reach = Signal(PSN_BITS, reset_less=True)  # to the cumulative ACK
        answered = Signal(PSN_BITS, reset_less=True)  # to the packet that the ACK is for
        in_flight = Signal.like(self.meaning.covered, reset_less=True)
        covered = Signal.like(self.meaning.covered, reset_less=True)
        has_our_ids = Signal(reset_less=True)
        psn = Mux(is_nack, header.expected, header.psn) if config.retransmit else header.psn
        psn = Cat(Mux(self.rode, self.rider, psn[:16]), psn[16:])
        cumulative = named(m, PSNS.distance(self.progress.oldest, psn))
        m.d.sync += [
            reach.eq(Mux(self.rode, cumulative[: config.ack_bits], cumulative)),
            answered.eq(cumulative + Mux(has_offset, header.offset, 0)),
            in_flight.eq(PSNS.distance(self.progress.oldest, self.next_psn)),
            covered.eq(self.progress.covered),
            has_our_ids.eq((header.spdcid == ids.remote_id) & (header.dpdcid == ids.local_id)),
        ]

        bits, meaning, has_responses = len(covered), self.meaning, self.arrival.has_chain
        is_news = named(
            m, (reach[bits:] == 0) & less(reach[:bits], in_flight) & ~less(reach[:bits], covered)
        )
        is_sent = named(m, (answered[bits:] == 0) & less(answered[:bits], in_flight))
        is_ours = ~self.rode & has_our_ids
        is_ack = is_ours & has_offset
        code = header.offset[8:]
        m.d.comb += [
            meaning.packets_before.eq(answered),
            meaning.wrong_ids.eq(~has_our_ids),
            meaning.stale.eq(has_our_ids & ~is_sent & (is_nack | has_responses)),
            meaning.nacks.eq(has_our_ids & is_nack & is_sent),
            meaning.closes.eq(meaning.nacks & (code == NACK_CLOSING)),
            meaning.congested.eq(has_our_ids & (has_offset | is_nack) & header.flags.ack.congested),
            meaning.is_sent.eq(is_sent),
            meaning.clears.eq(is_ours & (header.type == PacketType.CLEAR)),
            meaning.covered.eq(covered),
        ]
        with m.If((is_ack | self.rode) & is_news):
            m.d.comb += [meaning.covered.eq(reach + 1), meaning.covers.eq(1)]

        if config.acks_delivery:
            is_oldest = answered[:bits] == 0
            m.d.comb += [
                meaning.is_kept.eq(is_ours & has_responses),
                meaning.answers.eq(meaning.is_kept & is_sent & is_oldest),
                meaning.shows_gap.eq(meaning.is_kept & is_sent & ~is_oldest),
            ]
            return m

        # Where the answered packet lies from the first that is not covered, even by this ACK.
        offset = header.offset
        is_next = Mux(is_news, offset == 1, answered[:bits] == covered)
        is_beyond = Mux(is_news, ~offset[-1] & offset[1:].any(), less(covered, answered[:bits]))
        m.d.comb += [
            meaning.is_kept.eq(is_ack & header.flags.ack.please_clear),
            meaning.answers.eq(is_ack & is_sent & ~is_beyond & has_responses),
            meaning.shows_gap.eq(is_ack & is_sent & is_beyond),
        ]
        with m.If(is_ack & is_sent & is_next & ~has_responses):
            m.d.comb += [meaning.covered.eq(answered + 1), meaning.covers.eq(1)]
        return m
