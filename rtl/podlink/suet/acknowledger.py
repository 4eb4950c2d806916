"""Decides how and when each executed packet is acknowledged."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits, view
from ..lib.fifo import Fifo
from ..lib.sequence import SequenceSpace
from ..lib.stream import Stream, fire, forward, stalled
from ..lib.table import Table, lookup_signature, share
from ..transport.commands import Framing
from ..transport.packer import URGENT_BURST
from .config import RESPONSES, SuetEndpointConfig
from .connections import load_on_restart
from .records import (
    Answer,
    Numbering,
    Receipt,
    ResponseControl,
    accepted_layout,
    packer_config,
    reply_layout,
    restart_signature,
)

RIDES_BEFORE_ACK = 15
"""ACK delays for which riding on requests is enough, before an ACK packet repeats the news."""


class Acknowledger(wiring.Component):
    """Sends operational ACKs: a packet is acknowledged once all its commands have run.

    - A packet with data or an error to report gets an ACK with a response for every command.
    - The cumulative ACK stays below such a packet until the initiator clears it, or a lost error
      would later read as success. Meanwhile each packet gets an ACK of its own.
    - Otherwise the cumulative ACK is enough. It goes at once if the packet asked for it. If not, it
      has ``ack_delay`` cycles in which to ride on a request.
    - A request that carries an ACK can be held up by other requests, and a response must not be. So
      an ACK packet follows in the end even if the news has ridden.

    The first two kinds must keep their order, and go through the response queues on ``push``. A
    purely cumulative ACK is right in any order, and takes the short way, ``urgent``. ``free``
    returns the slots of replies that are not sent.

    Throughput: 1 reply per cycle, and 1 cycle more for each packet.
    """

    accepted: Stream
    reply: Stream
    outcome: Stream
    push: Stream
    urgent: Stream
    free: Stream
    receipt: Any
    numbering: Any
    restart: Stream

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "accepted": In(stream.Signature(accepted_layout(config))),
                "reply": In(stream.Signature(reply_layout(config))),
                "outcome": In(stream.Signature(1)),
                "push": Out(packer_config(config).push),
                "urgent": Out(packer_config(config).urgent),
                "free": Out(stream.Signature(index_bits(config.response_slots))),
                "receipt": In(lookup_signature(Receipt, config.peers)),
                "numbering": Out(lookup_signature(Numbering, config.peers)),
                "restart": In(restart_signature(config)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        timer = {"peer": config.peer_bits, "since": 16, "news": 16, "rides": 4}
        m.submodules.table = table = Table(Receipt, config.peers, readers=3)
        m.submodules.packets = packets = Fifo(accepted_layout(config), config.response_slots)
        m.submodules.timers = timers = Fifo(data.StructLayout(timer), config.peers + 1)
        m.submodules.acks = acks = Fifo(self.urgent.payload.shape(), URGENT_BURST)
        share(m, table.read[2], self.receipt)
        load_on_restart(m, self.restart, table, executed=self.restart.p.psn)
        forward(m, self.accepted, packets.i)
        forward(m, acks.o, self.urgent)

        now = Signal.like(timers.i.p.since)
        m.d.sync += now.eq(now + 1)
        m.d.comb += [timers.i.p.since.eq(now), acks.i.p.cls.eq(RESPONSES)]

        # Packets come first. Timers get the cycles in which a packet's replies pass.
        control = view(ResponseControl, reset_less=True)
        peer = Signal(config.peer_bits, reset_less=True)
        queued = Signal(reset_less=True)
        busy = Signal()
        looked_up = Signal()  # the tables show the oldest timer's peer
        m.d.sync += looked_up.eq(stalled(timers.o))
        m.d.comb += [
            table.read[0].addr.eq(packets.o.p.peer),
            table.read[1].addr.eq(timers.o.p.peer),
            self.numbering.addr.eq(timers.o.p.peer),
        ]
        with m.If(~busy & self.outcome.valid & acks.i.ready):
            m.d.comb += [self.outcome.ready.eq(1), packets.o.ready.eq(1)]
            m.d.sync += [busy.eq(1), peer.eq(packets.o.p.peer)]
            self._decide(m, packets.o.payload, table, timers.i, acks.i, control, queued)
        with m.Elif(looked_up):
            self._expire(m, now, table, timers, acks.i)

        with m.If(busy):
            self._dispose(m, peer, control, queued)
            with m.If(fire(self.reply) & self.reply.p.ends_packet):
                m.d.sync += busy.eq(0)
        return m

    def _decide(
        self,
        m: Module,
        packet: Any,
        table: Table,
        timer: Stream,
        ack: Stream,
        control: Any,
        queued: Signal,
    ) -> None:
        old, new, has_news = table.read[0].data, table.write.data, self.outcome.payload
        uncleared = Mux(packet.uncleared < old.lag, packet.uncleared, old.lag)
        held = uncleared > old.quiet  # a packet with responses is among the uncleared
        congested = packet.congested | old.congested
        m.d.comb += [
            table.write.addr.eq(packet.peer),
            new.executed.eq(packet.psn + 1),
            new.lag.eq(Mux(held, uncleared + 1, has_news)),
            new.quiet.eq(Mux(held & ~has_news, old.quiet + 1, 0)),
            new.timing.eq(old.timing),
        ]
        m.d.sync += [
            queued.eq(0),
            control.answer.eq(Mux(has_news, Answer.RESPONSES, Answer.BARE_ACK)),
            control.psn.eq(packet.psn),
            control.lag.eq(new.lag),
            control.congested.eq(congested),
            control.retx.eq(packet.retx),
        ]

        with m.If(packet.nack):
            m.d.sync += [
                queued.eq(1),
                control.answer.eq(Answer.NACK),
                control.lag.eq(packet.psn - old.executed),
            ]
        # If not, the connection was reopened while this packet ran, and nobody awaits its ACK.
        with m.Elif(packet.psn == old.executed):
            m.d.comb += table.write.en.eq(1)
            with m.If(held | has_news):
                m.d.sync += queued.eq(1)
            with m.Elif(packet.ack_wanted | ~timer.ready):
                self._send_cumulative(m, ack, packet.peer, packet.psn, congested)
                m.d.comb += ack.p.control.response.retx.eq(packet.retx)
            with m.Else():
                m.d.comb += [
                    new.owed.eq(1),
                    new.timing.eq(1),
                    new.congested.eq(congested),
                    timer.valid.eq(~old.timing),
                    timer.p.peer.eq(packet.peer),
                    timer.p.news.eq(new.executed),
                ]

    def _expire(self, m: Module, now: Signal, table: Table, timers: Fifo, ack: Stream) -> None:
        """Ends the oldest timer when it is due. All have one length, so they end in order."""
        timer, old, new = timers.o.payload, table.read[1].data, table.write.data
        # `told` may be of any age, so it counts only if it lies between the news and the present.
        steps = SequenceSpace(16).distance
        has_ridden = steps(timer.news, self.numbering.data.told) <= steps(timer.news, old.executed)
        due = steps(timer.since, now) >= self.config.ack_delay

        with m.If(due & ack.ready):
            m.d.comb += [
                timers.o.ready.eq(1),
                table.write.en.eq(1),
                table.write.addr.eq(timer.peer),
                new.eq(old),
            ]
            with m.If(~old.owed):
                m.d.comb += new.timing.eq(0)
            with m.Elif(has_ridden & (timer.rides != RIDES_BEFORE_ACK) & timers.i.ready):
                m.d.comb += [
                    timers.i.valid.eq(1),
                    timers.i.p.peer.eq(timer.peer),
                    timers.i.p.news.eq(old.executed),
                    timers.i.p.rides.eq(timer.rides + 1),
                ]
            with m.Else():
                m.d.comb += [new.timing.eq(0), new.owed.eq(0), new.congested.eq(0)]
                self._send_cumulative(m, ack, timer.peer, old.executed - 1, old.congested)

    def _send_cumulative(self, m: Module, ack: Stream, peer: Any, psn: Any, congested: Any) -> None:
        m.d.comb += [
            ack.valid.eq(1),
            ack.p.peer.eq(peer),
            ack.p.control.response.psn.eq(psn),
            ack.p.control.response.congested.eq(congested),
        ]

    def _dispose(self, m: Module, peer: Signal, control: Any, queued: Signal) -> None:
        """Queues the packet's replies, or frees them. An ACK without responses needs one slot."""
        reply, command = self.reply.payload, self.push.p.command
        keep = queued & ((control.answer == Answer.RESPONSES) | reply.ends_packet)
        m.d.comb += [
            self.reply.ready.eq(keep | self.free.ready),
            self.free.valid.eq(self.reply.valid & ~keep),
            self.free.payload.eq(reply.slot),
            self.push.valid.eq(self.reply.valid & keep),
            self.push.p.peer.eq(peer),
            self.push.p.slot.eq(reply.slot),
            command.control.response.eq(control),
            command.control.response.code.eq(reply.code),
            command.control.response.log_element.eq(reply.log_element),
            command.start.eq(reply.start),
            command.size.eq(reply.size),
            command.framing.eq(Mux(reply.ends_packet, Framing.ENDS, Framing.JOINED)),
        ]
