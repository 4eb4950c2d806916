"""The receiving side of go-back-N, for one channel."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, named
from ..lib.counters import event_flags
from ..lib.fifo import Fifo
from ..lib.sequence import SequenceSpace
from ..lib.stream import Stream, forward
from ..lib.table import Table
from .config import SueEndpointConfig
from .receiver import facts_layout
from .wire import PSN_BITS, Feedback

WINDOW = 1024
"""A packet is ignored unless its number is within so many of the one that is expected."""

_NUMBERS = SequenceSpace(PSN_BITS)
_CLOCK_BITS = 13


class _Receipt(data.Struct):
    expected: unsigned(PSN_BITS)
    has_gap: unsigned(1)  # a later packet came first, and only the first such gets a NACK
    in_line: unsigned(1)  # the peer waits its turn for a bare packet,
    owes_ack: unsigned(1)  # which is sent even if it has no news,
    owes_nack: unsigned(1)  # and is a NACK
    heard: unsigned(PSN_BITS)  # the first of our packets that the peer has not acknowledged
    closed: unsigned(1)  # the peer has restarted


def telling_signature(config: SueEndpointConfig) -> wiring.Signature:
    """The sender's view of the ``peer`` that it named a cycle ago. It has ``told`` it that."""
    asked = {"peer": Out(config.peer_bits), "told": Out(1)}
    return wiring.Signature({**asked, "expected": In(PSN_BITS), "has_gap": In(1), "closed": In(1)})


class Sequencer(wiring.Component):
    """Accepts each peer's packets once and in order, and sees to it that the peer hears of it.

    ``i`` has the facts of a sound packet, whose peer was on ``next_peer`` a cycle before. One that
    is ``in_order`` counts as received if it ``fits``. An ACK waits ``ack_delay`` cycles for a
    packet to ride on, and then asks for one of its own on ``bare``. A gap or a duplicate ends all
    waiting. What the packets say of the other direction leaves on ``feedback``.

    An old number on a packet that has not been sent before means that its peer has restarted.
    Nothing more of that peer's is accepted or acknowledged until ``restart``: its first packets
    would be lost as duplicates, and the later ones delivered.

    Throughput: 1 packet per cycle. Reset: every peer is at number 0 after ``peers`` cycles.
    """

    COUNTERS: ClassVar = {
        "drop_duplicate": "Packets that had been received before",
        "drop_out_of_order": "Packets behind a gap",
        "drop_out_of_window": f"Packets more than {WINDOW:,} away from the expected number",
        "drop_closed": "Packets on a connection that was closed because its peer had restarted",
        "peer_restarts": "Connections that were closed because a new packet had an old number",
        "stale_acks": "ACKs and NACKs that are behind the one before them",
        "feedback_overruns": "ACKs and NACKs that came too fast, and were ignored",
    }

    next_peer: Signal
    i: Stream
    in_order: Signal
    fits: Signal
    telling: Any
    bare: Stream
    feedback: Stream
    restart: Stream
    events: Any

    def __init__(self, config: SueEndpointConfig) -> None:
        self.config = config
        bare = data.StructLayout({"peer": config.peer_bits, "is_nack": 1})
        super().__init__(
            {
                "next_peer": In(config.peer_bits),
                "i": In(stream.Signature(facts_layout(config), always_ready=True)),
                "in_order": Out(1),
                "fits": In(1),
                "telling": In(telling_signature(config)),
                "bare": Out(stream.Signature(bare)),
                "feedback": Out(config.packer.feedback),
                "restart": In(config.packer.restart),
                "events": Out(event_flags(self.COUNTERS).shape()),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.receipts = receipts = Table(_Receipt, config.peers, readers=3)
        m.submodules.told = told = Table(PSN_BITS, config.peers)
        turn = data.StructLayout({"peer": config.peer_bits, "since": _CLOCK_BITS})
        m.submodules.line = line = Fifo(turn, config.peers, lut=True)

        asked = Signal.like(self.telling.peer, reset_less=True)
        m.d.sync += asked.eq(self.telling.peer)
        m.d.comb += [
            receipts.read[2].addr.eq(self.telling.peer),
            self.telling.expected.eq(receipts.read[2].data.expected),
            self.telling.has_gap.eq(receipts.read[2].data.has_gap),
            self.telling.closed.eq(receipts.read[2].data.closed),
            told.write.en.eq(self.telling.told),
            told.write.addr.eq(asked),
            told.write.data.eq(self.telling.expected),
        ]

        clock, hurries = Signal(_CLOCK_BITS), Signal()
        m.d.sync += [clock.eq(clock + 1), hurries.eq(hurries & line.o.valid)]
        m.d.comb += line.i.p.since.eq(clock)
        self._judge(m, receipts, line.i, hurries)
        self._pass_feedback(m, receipts)
        waited = named(m, (clock - line.o.p.since)[:_CLOCK_BITS])
        self._answer(m, receipts, told, line.o, hurries | ~at_most(waited, config.ack_delay - 1))
        return m

    def _judge(self, m: Module, receipts: Table, line: Stream, hurries: Signal) -> None:
        packet, old, new = self.i.payload, receipts.read[0].data, receipts.write.data
        is_numbered = self.i.valid & packet.has_commands & receipts.ready
        counts = named(m, is_numbered & ~old.closed)
        ahead = named(m, _NUMBERS.distance(old.expected, packet.npsn))
        is_near = at_most(ahead, WINDOW) | ~at_most(ahead, (1 << PSN_BITS) - WINDOW - 1)
        is_old = named(m, counts & is_near & ahead[-1])
        is_duplicate, closes = is_old & packet.retx, is_old & ~packet.retx
        is_early = named(m, counts & is_near & ~ahead[-1] & ~self.in_order)
        accepts, opens_gap = self.in_order & self.fits, is_early & ~old.has_gap
        answers = named(m, accepts | is_duplicate | opens_gap)
        m.d.comb += [
            self.in_order.eq(counts & (packet.npsn == old.expected)),
            receipts.read[0].addr.eq(self.next_peer),
            receipts.write.en.eq(self.i.valid),
            receipts.write.addr.eq(packet.peer),
            new.expected.eq(Mux(accepts, _NUMBERS.after(old.expected), old.expected)),
            new.has_gap.eq(old.has_gap & ~accepts | is_early),
            new.in_line.eq(old.in_line | answers),
            new.owes_ack.eq(old.owes_ack | is_duplicate),
            new.owes_nack.eq(old.owes_nack | opens_gap),
            new.closed.eq(old.closed | closes),
            line.valid.eq(answers & ~old.in_line),
            line.p.peer.eq(packet.peer),
            self.events.drop_duplicate.eq(is_duplicate),
            self.events.drop_out_of_order.eq(is_early),
            self.events.drop_out_of_window.eq(counts & ~is_near),
            self.events.drop_closed.eq(closes | is_numbered & old.closed),
            self.events.peer_restarts.eq(closes),
        ]
        with m.If(is_duplicate | opens_gap):
            m.d.sync += hurries.eq(1)

    def _pass_feedback(self, m: Module, receipts: Table) -> None:
        """Most ACKs that ride repeat the one before, and the packer need not hear them.

        A bare one always goes on, since the packer may have refused the first as too soon.
        """
        m.submodules.news = news = Fifo(self.feedback.payload.shape(), 16, lut=True)
        forward(m, news.o, self.feedback)
        packet, heard = self.i.payload, receipts.read[0].data.heard
        is_ack, is_nack = packet.op == Feedback.ACK, packet.op == Feedback.NACK
        number = named(m, Mux(is_nack, packet.apsn, _NUMBERS.after(packet.apsn)))
        behind = named(m, _NUMBERS.distance(number, heard))
        is_news = (behind != 0) | ~packet.has_commands
        m.d.comb += [
            news.i.valid.eq(self.i.valid & (is_nack | is_ack & is_news)),
            news.i.p.peer.eq(packet.peer),
            news.i.p.number.eq(number),
            news.i.p.release.eq(1),
            news.i.p.rewind.eq(is_nack),
            receipts.write.data.heard.eq(Mux(news.i.valid & news.i.ready, number, heard)),
            self.events.stale_acks.eq(news.i.valid & (behind != 0) & at_most(behind, WINDOW)),
            self.events.feedback_overruns.eq(news.i.valid & ~news.i.ready),
        ]

    def _answer(self, m: Module, receipts: Table, told: Table, line: Stream, due: Any) -> None:
        """Serves the line and ``restart``, in the cycles in which no packet writes the table."""
        peer = Signal(self.config.peer_bits, reset_less=True)
        old, new = receipts.read[1].data, receipts.load.p.data
        m.d.comb += [
            receipts.read[1].addr.eq(peer),
            told.read[0].addr.eq(receipts.read[1].addr),
            receipts.load.p.addr.eq(peer),
        ]
        with m.If(self.bare.ready):
            m.d.sync += self.bare.valid.eq(0)

        with m.FSM():
            with m.State("CHOOSE"):
                chosen = Mux(self.restart.valid, self.restart.p.peer, line.p.peer)
                m.d.comb += receipts.read[1].addr.eq(chosen)
                m.d.sync += peer.eq(chosen)
                with m.If(self.restart.valid):
                    m.next = "RESTART"
                with m.Elif(line.valid & due & ~self.bare.valid):
                    m.d.comb += line.ready.eq(1)
                    m.next = "ANSWER"

            with m.State("ANSWER"):
                kept = "expected", "has_gap", "heard", "closed"
                m.d.comb += [receipts.load.valid.eq(1), *(new[name].eq(old[name]) for name in kept)]
                with m.If(receipts.load.ready):
                    has_news = told.read[0].data != old.expected
                    m.d.sync += [
                        self.bare.valid.eq((has_news | old.owes_ack | old.owes_nack) & ~old.closed),
                        self.bare.p.peer.eq(peer),
                        self.bare.p.is_nack.eq(old.owes_nack),
                    ]
                    m.next = "CHOOSE"

            with m.State("RESTART"):
                number = self.restart.p.number
                m.d.comb += [
                    receipts.load.valid.eq(1),
                    new.expected.eq(number),
                    new.heard.eq(number),
                    new.in_line.eq(old.in_line),
                    told.load.valid.eq(1),
                    told.load.p.addr.eq(peer),
                    told.load.p.data.eq(number),
                    self.restart.ready.eq(receipts.load.ready & told.load.ready),
                ]
                with m.If(self.restart.ready):
                    m.next = "CHOOSE"
