"""Pairs the commands in flight with their responses."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.stream import Stream, fire
from ..memory.port import Status
from .ack_reader import Meaning
from .decoders import ResponseUnpacker
from .records import Sent


class Judge(wiring.Component):
    """Gives the ``status`` of a peer's oldest command, ``sent``, during one event of the completer.

    The event ``begins``; if it ``has_packet``, that has a ``meaning``, and if it ``has_chain`` its
    responses come on ``i``. They are ``unread`` until the last is taken, and ``drain`` discards
    them. ``awaits`` is high until the packet that they are for is complete; ``moves`` pulses for
    each packet that is.

    While the judge is ``asked``, it either says that the outcome is ``known``, or skips a response,
    or finds that a read's data is ``lost``. All three are combinational.
    """

    begins: Signal
    has_packet: Signal
    has_chain: Signal
    meaning: Any
    i: Stream
    unread: Signal
    drain: Signal
    awaits: Signal
    moves: Signal
    sent: Any
    failed: Signal
    asked: Signal
    known: Signal
    lost: Signal
    status: Any

    def __init__(self) -> None:
        inputs = ("begins", "has_packet", "has_chain", "drain", "moves", "failed", "asked")
        super().__init__(
            {
                **dict.fromkeys(inputs, In(1)),
                **dict.fromkeys(("unread", "awaits", "known", "lost"), Out(1)),
                "meaning": In(Meaning),
                "i": In(ResponseUnpacker.entry_signature()),
                "sent": In(Sent),
                "status": Out(Status),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        packets_before = Signal.like(self.meaning.packets_before, reset_less=True)
        at_answer = Signal()  # the packet that the responses are for is the oldest
        with m.If(fire(self.i) & self.i.p.ends_packet):
            m.d.sync += self.unread.eq(0)
        with m.If(self.begins):
            answers = self.has_packet & self.meaning.answers
            m.d.sync += [
                self.awaits.eq(answers),
                packets_before.eq(self.meaning.packets_before),
                at_answer.eq(answers & (self.meaning.packets_before == 0)),
                self.unread.eq(self.has_packet & self.has_chain),
            ]
        with m.Elif(self.moves):
            m.d.sync += [
                self.awaits.eq(self.awaits & ~at_answer),
                packets_before.eq(packets_before - 1),
                at_answer.eq(self.awaits & (packets_before == 1)),
            ]

        reads = self.drain | self.asked & ~self.failed & at_answer
        m.d.comb += self.i.ready.eq(self.unread & reads)
        with m.If(self.failed):
            m.d.comb += self.known.eq(self.asked)
        # Skip the responses of commands that a cumulative ACK has completed.
        with m.Elif(at_answer):
            is_its_own = self.i.valid & (self.i.p.index == self.sent.index)
            m.d.comb += self.known.eq(self.asked & (~self.unread | is_its_own))
        # These responses are for a later packet, so a read's own have been lost.
        with m.Elif(self.sent.ticket.has_data):
            m.d.comb += self.lost.eq(self.asked)
        with m.Else():
            m.d.comb += self.known.eq(self.asked)
        self._status(m, at_answer)
        return m

    def _status(self, m: Module, at_answer: Signal) -> None:
        response, ticket = self.i.p.entry, self.sent.ticket
        last_error = Signal(Status, reset_less=True)
        is_ok = response.status == Status.OK
        with m.If(fire(self.i)):
            m.d.sync += last_error.eq(Mux(is_ok, Status.PROTOCOL_ERROR, response.status))

        with m.If(self.failed):
            m.d.comb += self.status.eq(Status.UNDELIVERABLE)
        with m.Elif(~at_answer):
            m.d.comb += self.status.eq(Status.OK)
        # One error can stand for the rest of the packet.
        with m.Elif(~self.unread):
            m.d.comb += self.status.eq(last_error)
        with m.Elif(is_ok & ticket.has_data & (response.length != ticket.size)):
            m.d.comb += self.status.eq(Status.PROTOCOL_ERROR)
        with m.Else():
            m.d.comb += self.status.eq(response.status)
