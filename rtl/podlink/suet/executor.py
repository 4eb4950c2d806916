"""Presents the commands of each accepted packet to the memory."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, index_bits
from ..lib.counters import count, counter_layout, gather
from ..lib.relay import relay
from ..lib.stream import Stream, fire, forward
from ..lib.table import lookup_signature, share
from ..memory.port import Op, request_layout
from ..transport.packet_store import fetch_signature, fetched_signature
from .config import SuetEndpointConfig
from .decoders import RequestUnpacker
from .records import (
    Access,
    Connection,
    accepted_layout,
    arrival_layout,
    reply_layout,
    restart_signature,
    rider_signature,
)
from .sequencer import Sequencer
from .wire import Code


class Executor(wiring.Component):
    """Runs each packet that its :class:`Sequencer` accepts, and drops any other.

    Each command takes a response ``slot``, whose number is its tag on ``o``, and is announced on
    ``reply``. Unless it has a code already, a ``fetch`` of its data takes it to the memory.
    A NACK that may not overtake responses takes a slot too, with one empty reply.

    Latency: 3 cycles from ``arrival`` to ``fetch``; ``o`` is combinational in ``fetched``.
    Throughput: 1 command in 2 cycles, and 2 cycles more for each packet.
    """

    COUNTERS: ClassVar = {
        **Sequencer.COUNTERS,
        "commands_refused": "Commands answered with an error, without asking the memory",
    }

    arrival: Stream
    i: Stream
    fetch: Stream
    fetched: Stream
    o: Stream
    slot: Stream
    reply: Stream
    accepted: Stream
    rider: Stream
    connection: Any
    restart: Stream
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "arrival": In(stream.Signature(arrival_layout(config))),
                "i": In(RequestUnpacker.entry_signature()),
                "fetch": Out(fetch_signature(config.width, Access)),
                "fetched": In(fetched_signature(config.width, Access)),
                "o": Out(stream.Signature(request_layout(config.width))),
                "slot": In(stream.Signature(index_bits(config.response_slots))),
                "reply": Out(stream.Signature(reply_layout(config))),
                "accepted": Out(stream.Signature(accepted_layout(config))),
                "rider": Out(rider_signature(config)),
                "connection": Out(lookup_signature(Connection, config.peers)),
                "restart": In(restart_signature(config)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sequencer = sequencer = Sequencer(self.config)
        for source, sink in (
            (self.arrival, sequencer.arrival),
            (self.restart, sequencer.restart),
            (sequencer.accepted, self.accepted),
            (sequencer.rider, self.rider),
        ):
            forward(m, source, sink)
        share(m, self.connection, sequencer.connection)
        gather(m, self.counters, sequencer)
        refused = Signal()
        m.d.sync += refused.eq(0)
        count(m, self.counters.commands_refused, refused)

        peer = Signal.like(self.arrival.p.peer, reset_less=True)
        fetch: Stream = stream.Signature(self.fetch.payload.shape()).create()
        forward(m, relay(m, fetch), self.fetch)
        self._present(m, fetch, peer)
        packet_ends = fire(self.i) & self.i.p.ends_packet

        with m.FSM():
            with m.State("WAIT"):
                m.d.comb += sequencer.enable.eq(1)
                m.d.sync += peer.eq(self.arrival.p.peer)
                with m.If(sequencer.runs):
                    m.next = "RUN"
                with m.If(sequencer.drops):
                    m.next = "DROP"
                if not self.config.hurries_nacks:
                    with m.If(sequencer.drops & self.accepted.valid):
                        m.next = "NACK"

            with m.State("RUN"):
                self._run(m, fetch, refused)
                with m.If(packet_ends):
                    m.next = "WAIT"

            with m.State("NACK"):
                m.d.comb += [
                    self.reply.valid.eq(self.slot.valid),
                    self.reply.p.code.eq(Code.OK),
                    self.reply.p.size.eq(0),
                    self.reply.p.ends_packet.eq(1),
                ]
                with m.If(fire(self.reply)):
                    m.next = "DROP"

            with m.State("DROP"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(packet_ends):
                    m.next = "WAIT"
        return m

    def _run(self, m: Module, fetch: Stream, refused: Signal) -> None:
        command = self.i.p.entry
        can_go = self.i.valid & self.slot.valid & self.reply.ready
        m.d.comb += [
            fetch.valid.eq(can_go & (command.code == 0)),
            self.i.ready.eq(can_go & ((command.code != 0) | fetch.ready & ~fetch.p.carry.more)),
            self.reply.valid.eq(self.i.ready),
        ]
        m.d.sync += refused.eq(self.i.ready & ~at_most(command.code, Code.OK))

    def _present(self, m: Module, fetches: Stream, peer: Signal) -> None:
        """The command as a reply, as a fetch and, once that is answered, as a request."""
        command, fetch, reply = self.i.p.entry, fetches.payload, self.reply.payload
        second = Signal()
        with m.If(fire(fetches)):
            m.d.sync += second.eq(fetch.carry.more)
        # Each of two operands lies at the end of 16 bytes.
        operand_at = Mux(command.two_operands, Cat((-command.size)[:4], second), 0)
        returns_data = (command.op == Op.READ) | (command.op == Op.FETCH)
        copied = ("op", "address", "size", "atomic", "signed")
        m.d.comb += [
            self.slot.ready.eq(fire(self.reply)),
            reply.slot.eq(self.slot.payload),
            reply.code.eq(command.code),
            reply.start.eq(command.address),
            reply.size.eq(Mux(returns_data, command.size, 0)),
            reply.log_element.eq(command.log_element),
            reply.ends_packet.eq(self.i.p.ends_packet),
            fetch.at.eq((self.i.p.word << 2) + operand_at),
            fetch.lane.eq(command.address),
            fetch.size.eq(Mux(command.op == Op.READ, 0, command.size)),
            fetch.log_element.eq(command.log_element),
            *(fetch.carry[name].eq(command[name]) for name in copied),
            fetch.carry.peer.eq(peer),
            fetch.carry.tag.eq(self.slot.payload),
            fetch.carry.more.eq(command.two_operands & ~second),
        ]

        beat = self.fetched.payload
        m.d.comb += [
            self.o.valid.eq(self.fetched.valid),
            self.fetched.ready.eq(self.o.ready),
            self.o.p.data.eq(beat.data),
            self.o.p.strobe.eq(beat.keep),
            self.o.p.last.eq(beat.last & ~beat.carry.more),
            *(self.o.p[name].eq(beat.carry[name]) for name in (*copied, "peer", "tag")),
        ]
