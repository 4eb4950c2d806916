"""Works out what an ACK means for the packets in flight."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import less, named
from .config import SuetEndpointConfig
from .records import Connection, Progress, arrival_layout
from .wire import PSN_BITS, PacketType


class Meaning(data.Struct):
    covered: unsigned(11)  # the connection's, from now on
    covers: unsigned(1)  # that is more than before
    answers: unsigned(1)  # the ACK has the responses of a packet in flight,
    packets_before: unsigned(11)  # which has so many before it
    wrong_ids: unsigned(1)
    stale: unsigned(1)  # it is a NACK, or has responses, for a packet that is not in flight
    nacks: unsigned(1)  # a packet in flight
    shows_gap: unsigned(1)  # an earlier ACK is missing


class AckReader(wiring.Component):
    """Reads the ACK or NACK in ``arrival`` or, with ``rode``, the cumulative ACK ``rider``.

    ``progress``, ``next_psn`` and ``connection`` describe its peer. Of a rider's ``meaning``, only
    ``covered`` and ``covers`` count.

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
        header, ids, meaning = self.arrival.header, self.connection, self.meaning
        is_nack, has_responses = header.type == PacketType.NACK, self.arrival.has_chain

        # All four count packets from the oldest in flight.
        reach = Signal(PSN_BITS, reset_less=True)  # to the cumulative ACK
        answered = Signal(PSN_BITS, reset_less=True)  # to the packet that the ACK is for
        in_flight = Signal.like(meaning.covered, reset_less=True)
        covered = Signal.like(meaning.covered, reset_less=True)
        has_our_ids = Signal(reset_less=True)
        psn = Cat(Mux(self.rode, self.rider, header.psn[:16]), header.psn[16:])
        cumulative = named(m, (psn - self.progress.oldest)[:PSN_BITS])
        m.d.sync += [
            reach.eq(Mux(self.rode, cumulative[: self.config.ack_bits], cumulative)),
            answered.eq(cumulative + Mux(is_nack, 0, header.offset)),
            in_flight.eq(self.next_psn - self.progress.oldest),
            covered.eq(self.progress.covered),
            has_our_ids.eq((header.spdcid == ids.remote_id) & (header.dpdcid == ids.local_id)),
        ]

        bits = len(covered)
        is_news = named(
            m, (reach[bits:] == 0) & less(reach[:bits], in_flight) & ~less(reach[:bits], covered)
        )
        is_sent = named(m, (answered[bits:] == 0) & less(answered[:bits], in_flight))
        # Where the answered packet lies from the first that is not covered, even by this ACK.
        offset = header.offset
        is_next = Mux(is_news, offset == 1, answered[:bits] == covered)
        is_beyond = Mux(is_news, ~offset[-1] & offset[1:].any(), less(covered, answered[:bits]))
        is_ack = ~self.rode & has_our_ids & ~is_nack
        m.d.comb += [
            meaning.answers.eq(is_ack & is_sent & ~is_beyond & has_responses),
            meaning.packets_before.eq(answered),
            meaning.wrong_ids.eq(~has_our_ids),
            meaning.stale.eq(has_our_ids & ~is_sent & (is_nack | has_responses)),
            meaning.nacks.eq(has_our_ids & is_nack & is_sent),
            meaning.shows_gap.eq(is_ack & is_sent & is_beyond),
        ]
        with m.If(is_ack & is_sent & is_next & ~has_responses):
            m.d.comb += [meaning.covered.eq(answered + 1), meaning.covers.eq(1)]
        with m.Elif((is_ack | self.rode) & is_news):
            m.d.comb += [meaning.covered.eq(reach + 1), meaning.covers.eq(1)]
        with m.Else():
            m.d.comb += meaning.covered.eq(covered)
        return m
