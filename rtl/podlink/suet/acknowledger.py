"""Decides how and when each executed packet is acknowledged."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, index_bits, less, view
from ..lib.fifo import Fifo
from ..lib.relay import relay
from ..lib.sequence import SequenceSpace
from ..lib.stream import Stream, fire, forward, register, stalled
from ..lib.table import Table, lookup_signature, share
from .answerer import queue_reply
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
from .wire import PSN_BITS, PSNS

RIDES_BEFORE_ACK = 15
"""ACK delays for which riding on requests is enough, before an ACK packet repeats the news."""


def _has_settled(m: Module, source: Stream, changes: Any) -> Signal:
    """High once registers show what follows from the beat on ``source`` and from its peer's row."""
    looked_up, settled = Signal(), Signal()
    m.d.sync += [looked_up.eq(stalled(source)), settled.eq(looked_up & ~source.ready & ~changes)]
    return settled


class Acknowledger(wiring.Component):
    """Acknowledges a packet once all its commands have run, or with delivery ACKs at once.

    - A packet with data or an error to report gets an ACK with a response for every command.
    - The cumulative ACK stays below such a packet until the initiator clears it, or a lost error
      would later read as success. Meanwhile each packet gets an ACK of its own.
    - Otherwise the cumulative ACK is enough. It goes at once if the packet asked for it. If not, it
      has ``ack_delay`` cycles in which to ride on a request.
    - A request that carries an ACK can be held up by other requests, and a response must not be. So
      an ACK packet follows in the end even if the news has ridden.

    The first two kinds must keep their order, and go through the response queues on ``push``. A
    purely cumulative ACK is right in any order, and takes the short way, ``urgent``. ``free``
    returns the slots of replies that are not sent. A delivery ACK is always cumulative.

    With retransmission the packer keeps the first two kinds. ``kept`` releases them as requests
    clear them, and has them sent again for a repeated packet, which also gets the cumulative ACK.

    Throughput: 1 reply per cycle and 1 cycle more for each packet, which takes at least 3.
    """

    accepted: Stream
    reply: Stream
    outcome: Stream
    push: Stream
    urgent: Stream
    free: Stream
    kept: Stream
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
                "kept": Out(packer_config(config).feedback),
                "receipt": In(lookup_signature(Receipt, config.peers)),
                "numbering": Out(lookup_signature(Numbering, config.peers)),
                "restart": In(restart_signature(config)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        timer = {"peer": config.peer_bits, "since": 16, "news": 16, "rides": 4}
        ack = {"peer": config.peer_bits, "psn": PSN_BITS, "congested": 1, "retx": 1}
        if config.hurries_nacks:
            ack |= {"answer": Answer, "lag": 12, "closes": 1}
        m.submodules.table = table = Table(Receipt, config.peers, readers=3)
        m.submodules.packets = packets = Fifo(
            accepted_layout(config), config.response_slots, latency=2
        )
        m.submodules.timers = timers = Fifo(data.StructLayout(timer), config.peers + 1, lut=True)
        m.submodules.acks = acks = Fifo(data.StructLayout(ack), 16, lut=True)
        share(m, table.read[2], self.receipt)
        load_on_restart(m, self.restart, table, executed=self.restart.p.psn)
        forward(m, self.accepted, packets.i)
        self._hurry(m, acks.o)

        now = Signal.like(timers.i.p.since)
        m.d.sync += now.eq(now + 1)
        m.d.comb += timers.i.p.since.eq(now)

        # Packets come first. Timers get the cycles in which a packet's replies pass.
        control = view(ResponseControl, reset_less=True)
        peer = Signal(config.peer_bits, reset_less=True)
        queued = Signal(reset_less=True)
        busy = Signal()
        packet = register(m, packets.o)
        m.d.comb += [
            table.read[0].addr.eq(packet.p.peer),
            table.read[1].addr.eq(timers.o.p.peer),
            self.numbering.addr.eq(timers.o.p.peer),
        ]
        changes = table.write.en | self.restart.valid
        weighed, timed = _has_settled(m, packet, changes), _has_settled(m, timers.o, changes)
        findings = self._weigh(m, packet.payload, table.read[0].data)
        due, has_ridden = self._time(m, now, timers.o.payload, table.read[1].data)
        has_replies = Signal(init=not config.acks_delivery)
        if config.hurries_nacks:
            with m.If(Cat(packet.p.nack, packet.p.repeated).any()):
                m.d.comb += has_replies.eq(0)
        has_room = acks.i.ready
        if config.retransmit:
            has_room = has_room & self._release(m, packet, table.read[0].data)
        with m.If(~busy & weighed & (self.outcome.valid | ~has_replies) & has_room):
            m.d.comb += [self.outcome.ready.eq(has_replies), packet.ready.eq(1)]
            m.d.sync += [busy.eq(has_replies), peer.eq(packet.p.peer)]
            self._decide(m, packet.payload, findings, table, timers.i, acks.i, control, queued)
        with m.Else():
            self._expire(m, timed & due & acks.i.ready, has_ridden, table, timers, acks.i)

        with m.If(busy):
            self._dispose(m, peer, control, queued)
            with m.If(fire(self.reply) & self.reply.p.ends_packet):
                m.d.sync += busy.eq(0)
        return m

    def _release(self, m: Module, packet: Stream, old: Any) -> Any:
        """Drives ``kept`` as ``packet`` is taken. Returns whether it may be."""
        news: Stream = stream.Signature(self.kept.payload.shape()).create(path=("news",))
        forward(m, relay(m, news), self.kept)
        m.d.comb += [
            news.valid.eq(fire(packet) & ~packet.p.nack & (packet.p.rewinds | (old.lag != 0))),
            news.p.peer.eq(packet.p.peer),
            news.p.number.eq(PSNS.distance(packet.p.uncleared, packet.p.psn)),
            news.p.release.eq(1),
            news.p.rewind.eq(packet.p.rewinds),
        ]
        return news.ready

    def _weigh(self, m: Module, packet: Any, old: Any) -> Any:
        """Compares a packet with its connection's row, while its commands still run."""
        layout = data.StructLayout({"uncleared": len(old.lag), "held": 1, "current": 1})
        findings = view(layout, reset_less=True)
        m.d.sync += [
            findings.uncleared.eq(Mux(less(packet.uncleared, old.lag), packet.uncleared, old.lag)),
            # A packet with responses is among the uncleared.
            findings.held.eq(less(old.quiet, packet.uncleared) & less(old.quiet, old.lag)),
            findings.current.eq(packet.psn == old.executed),
        ]
        return findings

    def _time(self, m: Module, now: Signal, timer: Any, old: Any) -> tuple[Signal, Signal]:
        """Whether the oldest timer is due, and whether its news has ridden on a request."""
        due, has_ridden = Signal(), Signal()
        # `told` may be of any age, so it counts only if it lies between the news and the present.
        steps, told = SequenceSpace(16).distance, self.numbering.data.told
        m.d.sync += [
            due.eq(~at_most(steps(timer.since, now), max(0, self.config.ack_delay - 2))),
            has_ridden.eq(~less(steps(timer.news, old.executed), steps(timer.news, told))),
        ]
        return due, has_ridden

    def _decide(
        self,
        m: Module,
        packet: Any,
        findings: Any,
        table: Table,
        timer: Stream,
        ack: Stream,
        control: Any,
        queued: Signal,
    ) -> None:
        old, new, has_news = table.read[0].data, table.write.data, self.outcome.payload
        uncleared, held = findings.uncleared, findings.held
        congested = packet.congested | old.congested
        m.d.comb += [
            table.write.addr.eq(packet.peer),
            new.executed.eq(PSNS.after(packet.psn)),
            new.lag.eq(Mux(held, uncleared + 1, has_news)),
            new.quiet.eq(Mux(held & ~has_news, old.quiet + 1, 0)),
            new.timing.eq(old.timing),
            timer.p.peer.eq(packet.peer),
            timer.p.news.eq(new.executed),
            ack.p.retx.eq(packet.retx),
            ack.p.peer.eq(packet.peer),
            ack.p.psn.eq(packet.psn),
            ack.p.congested.eq(congested),
        ]
        m.d.sync += [
            queued.eq(0),
            control.eq(0),
            control.answer.eq(Mux(has_news, Answer.RESPONSES, Answer.BARE_ACK)),
            control.psn.eq(packet.psn),
            control.lag.eq(new.lag),
            control.congested.eq(congested),
            control.retx.eq(packet.retx),
            control.closes.eq(packet.closes),
        ]

        with m.If(packet.nack):
            lag = Mux(packet.closes, 0, PSNS.distance(old.executed, packet.psn))
            if self.config.hurries_nacks:
                m.d.comb += [
                    ack.valid.eq(1),
                    ack.p.answer.eq(Answer.NACK),
                    ack.p.lag.eq(lag),
                    ack.p.closes.eq(packet.closes),
                ]
            else:
                m.d.sync += [queued.eq(1), control.answer.eq(Answer.NACK), control.lag.eq(lag)]
        # Synthesis cannot see through a FIFO that a flag is never set.
        with m.Elif(packet.repeated if self.config.retransmit else 0):
            m.d.comb += [ack.valid.eq(1), ack.p.psn.eq(old.executed - old.lag - 1)]
        # If not, the connection was reopened while this packet ran, and nobody awaits its ACK.
        with m.Elif(findings.current):
            m.d.comb += table.write.en.eq(1)
            with m.If(held | has_news):
                m.d.sync += queued.eq(1)
            with m.Elif(packet.ack_wanted | ~timer.ready):
                m.d.comb += ack.valid.eq(1)
            with m.Else():
                m.d.comb += [
                    new.owed.eq(1),
                    new.timing.eq(1),
                    new.congested.eq(congested),
                    timer.valid.eq(~old.timing),
                ]

    def _expire(
        self, m: Module, ends: Any, has_ridden: Any, table: Table, timers: Fifo, ack: Stream
    ) -> None:
        """The oldest timer ``ends``. All have one length, so they end in order."""
        timer, old, new = timers.o.payload, table.read[1].data, table.write.data
        m.d.comb += [
            timers.o.ready.eq(ends),
            table.write.en.eq(ends),
            table.write.addr.eq(timer.peer),
            new.eq(old),
            timers.i.p.peer.eq(timer.peer),
            timers.i.p.news.eq(old.executed),
            timers.i.p.rides.eq(timer.rides + 1),
            ack.p.peer.eq(timer.peer),
            ack.p.psn.eq(old.executed - 1),
            ack.p.congested.eq(old.congested),
        ]
        with m.If(~old.owed):
            m.d.comb += new.timing.eq(0)
        with m.Elif(has_ridden & (timer.rides != RIDES_BEFORE_ACK) & timers.i.ready):
            m.d.comb += timers.i.valid.eq(ends)
        with m.Else():
            m.d.comb += [new.timing.eq(0), new.owed.eq(0), new.congested.eq(0), ack.valid.eq(ends)]

    def _hurry(self, m: Module, acks: Stream) -> None:
        """Offers the cumulative ACKs. Each leaves its FIFO a cycle after it is taken."""
        response = self.urgent.p.control.response
        m.d.sync += acks.ready.eq(fire(self.urgent))
        m.d.comb += [
            self.urgent.valid.eq(acks.valid & ~acks.ready),
            self.urgent.p.peer.eq(acks.p.peer),
            self.urgent.p.cls.eq(RESPONSES),
            *(response[name].eq(acks.p[name]) for name, _ in acks.p.shape() if name != "peer"),
        ]

    def _dispose(self, m: Module, peer: Signal, control: Any, queued: Signal) -> None:
        """Queues the packet's replies, or frees them. An ACK without responses needs one slot."""
        reply = self.reply.payload
        keep = queued & ((control.answer == Answer.RESPONSES) | reply.ends_packet)
        m.d.comb += [
            self.reply.ready.eq(keep | self.free.ready),
            self.free.valid.eq(self.reply.valid & ~keep),
            self.free.payload.eq(reply.slot),
            self.push.valid.eq(self.reply.valid & keep),
            self.push.p.peer.eq(peer),
            self.push.p.command.control.response.eq(control),
        ]
        queue_reply(m, self.push, self.reply)
