"""Turns what the completer learns into releases, resends and CLEAR packets."""

from dataclasses import replace
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.stream import Stream, fire
from ..lib.table import Table
from ..transport.orders import Orders
from .ack_reader import Meaning
from .config import RESPONSES, SuetEndpointConfig
from .records import packer_config
from .wire import NEAR_PSNS, PSN_BITS, PSNS, PacketHeader, PacketType


def report_signature(config: SuetEndpointConfig) -> wiring.Signature:
    """The course of one of the completer's events, which may begin only while ``ready``."""
    return wiring.Signature(
        {
            "ready": In(1),
            "peer": Out(config.peer_bits),  # from a cycle before `begins`
            "oldest": Out(PSN_BITS),  # its first packet that is not complete
            "begins": Out(1),
            "has_packet": Out(1),  # with `begins`: `header` and `meaning` count
            "header": Out(PacketHeader),
            "meaning": Out(Meaning),
            "moves": Out(1),  # a packet is complete
            "ends": Out(1),
        }
    )


class Recovery(wiring.Component):
    """Acts at the end of each event on ``report``.

    - Completed packets are released on ``requests``, and a NACK rewinds there.
    - An ACK that the target keeps is cleared at once, by a packet on ``urgent``. A request could
      say the same, but there may be none, or it may wait for the very slots that it would free.
    - After a gap in such ACKs, the CLEAR asks for them again. It asks once for each pass.
    - A kept ACK that is not in flight is cleared by its own PSN. The CLEAR for it was lost, or it
      is from before a restart.
    - The far end's CLEAR releases this end's kept ACKs, on ``responses``.

    CLEARs that wait for one peer merge, so this never waits for the link. The target's own ``acks``
    take turns with them, and its news of what is ``kept`` with the far end's CLEARs.
    """

    report: Any
    acks: Stream
    kept: Stream
    requests: Stream
    responses: Stream
    urgent: Stream

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        packer = packer_config(config)
        super().__init__(
            {
                "report": In(report_signature(config)),
                "acks": In(packer.urgent),
                "kept": In(packer.feedback),
                "requests": Out(packer.feedback),
                "responses": Out(packer.feedback),
                "urgent": Out(packer.urgent),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        whole_psns = replace(packer_config(self.config), number_bits=PSN_BITS)
        m.submodules.clears = clears = Orders(whole_psns, is_numbered=False)
        report, header, meaning = self.report, self.report.header, self.report.meaning
        cleared: Stream = stream.Signature(self.kept.payload.shape()).create(path=("cleared",))
        _either(m, cleared, self.kept, self.responses)
        _either(m, self._as_packet(m, clears.o), self.acks, self.urgent)
        outputs = self.requests, cleared, clears.feedback
        peer, number = Signal.like(report.peer), Signal(PSN_BITS, reset_less=True)
        for output in outputs:
            m.d.comb += [output.p.peer.eq(peer), output.p.number.eq(number)]
            with m.If(output.ready):
                m.d.sync += output.valid.eq(0)
        m.d.comb += report.ready.eq(~Cat(output.valid for output in outputs).any())

        moved, rewinds, is_kept, is_clear, has_gap = (Signal() for _ in range(5))
        psn = Signal(PSN_BITS)  # that an ACK is for, or a CLEAR reaches
        m.d.comb += psn.eq(header.psn + Mux(header.type == PacketType.ACK, header.offset, 0))
        with m.If(report.begins):
            m.d.sync += [
                peer.eq(report.peer),
                number.eq(Mux(meaning.is_sent & ~meaning.clears, report.oldest, PSNS.after(psn))),
                moved.eq(0),
                rewinds.eq(report.has_packet & meaning.nacks & ~meaning.closes),
                is_kept.eq(report.has_packet & meaning.is_kept),
                is_clear.eq(report.has_packet & meaning.clears),
                has_gap.eq(report.has_packet & meaning.shows_gap),
                cleared.p.rewind.eq(header.flags.ack.retx),
            ]
            with m.If(header.type == PacketType.NACK):
                m.d.sync += number.eq(header.expected)
        with m.If(report.moves):
            m.d.sync += moved.eq(1)

        # A NACK or a CLEAR completes packets only on a failed connection. Then their release has
        # the one number, and the far end's timer makes up for the CLEAR.
        asks = has_gap & self._begins_pass(m, psn, has_gap, moved)
        m.d.comb += [cleared.p.release.eq(1), clears.feedback.p.release.eq(1)]
        with m.If(report.ends):
            m.d.sync += [
                self.requests.valid.eq(moved | rewinds),
                self.requests.p.release.eq(moved),
                self.requests.p.rewind.eq(~moved),
                cleared.valid.eq(is_clear & ~moved),
                clears.feedback.valid.eq(asks | is_kept & ~has_gap),
                clears.feedback.p.rewind.eq(asks),
            ]
            with m.If(moved):
                m.d.sync += number.eq(report.oldest)
        return m

    def _begins_pass(self, m: Module, psn: Signal, has_gap: Signal, moved: Signal) -> Value:
        """Whether an ACK is the first after a gap, or no later than the one before it."""
        row = data.StructLayout({"has_gap": 1, "latest": NEAR_PSNS.bits})
        m.submodules.gaps = gaps = Table(row, self.config.peers)
        old, near = gaps.read[0].data, Signal(NEAR_PSNS.bits, reset_less=True)
        with m.If(self.report.begins):
            m.d.sync += near.eq(psn)
        m.d.comb += [
            gaps.read[0].addr.eq(self.report.peer),
            gaps.write.addr.eq(self.report.peer),
            gaps.write.en.eq(self.report.ends & (moved | has_gap)),
            gaps.write.data.has_gap.eq(has_gap),
            gaps.write.data.latest.eq(near),
        ]
        return moved | ~old.has_gap | ~NEAR_PSNS.precedes(old.latest, near)

    def _as_packet(self, m: Module, clear: Stream) -> Stream:
        packet: Stream = stream.Signature(self.urgent.payload.shape()).create(path=("clear",))
        response = packet.p.control.response
        m.d.sync += clear.ready.eq(fire(packet))  # which settles late
        m.d.comb += [
            packet.valid.eq(clear.valid & ~clear.ready),
            packet.p.peer.eq(clear.p.peer),
            packet.p.cls.eq(RESPONSES),
            response.clears.eq(1),
            response.psn.eq(clear.p.order.upto),
            response.lag.eq(1),
            response.retx.eq(clear.p.order.rewind),
        ]
        return packet


def _either(m: Module, first: Stream, second: Stream, sink: Stream) -> None:
    """Two sources take turns at a ``sink`` that reads its payload only as it takes it."""
    was_first = Signal()
    is_first = first.valid & ~(second.valid & was_first)
    with m.If(fire(sink)):
        m.d.sync += was_first.eq(is_first)
    m.d.comb += [
        sink.valid.eq(first.valid | second.valid),
        sink.payload.eq(Mux(is_first, first.payload, second.payload)),
        first.ready.eq(sink.ready & is_first),
        second.ready.eq(sink.ready & ~is_first),
    ]
