"""Accepts request packets in sequence, and presents their commands to the memory."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, index_bits
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.relay import relay
from ..lib.stream import Stream, fire, forward
from ..lib.table import Table, lookup_signature
from ..memory.port import Op, request_layout
from ..transport.packet_store import fetch_signature, fetched_signature
from .config import SuetEndpointConfig
from .connections import load_on_restart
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
from .wire import MAX_WINDOW, PSN_BITS, Code


class Executor(wiring.Component):
    """Runs the packet with the expected PSN, and drops any other. The first gap earns a NACK.

    Each command takes a response ``slot``, whose number is its tag on ``o``, and is announced on
    ``reply``. Unless it has a code already, a ``fetch`` of its data takes it to the memory.

    Latency: 3 cycles from ``arrival`` to ``fetch``; ``o`` is combinational in ``fetched``.
    Throughput: 1 command in 2 cycles, and 2 cycles more for each packet.
    """

    COUNTERS: ClassVar = {
        "drop_request_ids": "Requests whose connection ids are not those of their source",
        "drop_out_of_order": "Requests that came after a gap in the sequence",
        "drop_duplicate": "Requests whose PSN has been accepted before",
        "drop_outside_window": "Requests whose PSN is far from the expected one",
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
        self._events = event_flags(self.COUNTERS)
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
        count_events(m, self.counters, self._events)
        row = data.StructLayout({"expected": PSN_BITS, "nacked": 1})
        m.submodules.table = table = Table(row, self.config.peers)
        header, state, ids = self.arrival.p.header, table.read[0].data, self.connection.data
        for lookup in (table.read[0], table.write, self.connection):
            m.d.comb += lookup.addr.eq(self.arrival.p.peer)

        # The packet on `arrival` is checked in one cycle, and announced in the next.
        checks, accepts, rejects = Signal(), Signal(), Signal()
        in_doubt = Signal()  # the row is about to be written
        known, is_early, is_late = Signal(), Signal(), Signal()
        ahead = Signal(PSN_BITS, reset_less=True)
        peer = Signal.like(self.arrival.p.peer, reset_less=True)
        has_our_ids = (header.spdcid == ids.remote_id) & (
            header.flags.request.syn | (header.dpdcid == ids.local_id)
        )
        is_next = has_our_ids & (header.psn == state.expected)
        m.d.sync += [
            accepts.eq(checks & is_next),
            is_early.eq(at_most(ahead, MAX_WINDOW)),
            is_late.eq(at_most(~ahead, MAX_WINDOW - 1)),
            known.eq(has_our_ids),
            ahead.eq(header.psn - state.expected),
        ]
        m.d.comb += self.arrival.ready.eq(accepts | rejects)
        load_on_restart(
            m, self.restart, table, unless=checks | in_doubt | rejects, expected=self.restart.p.psn
        )
        self._announce(m, table, accepts)
        fetch: Stream = stream.Signature(self.fetch.payload.shape()).create()
        forward(m, relay(m, fetch), self.fetch)
        self._present(m, fetch, peer)
        packet_ends = fire(self.i) & self.i.p.ends_packet

        with m.FSM():
            with m.State("LOOK_UP"), m.If(self.arrival.valid & table.ready):
                m.next = "CHECK"

            with m.State("CHECK"), m.If(self.accepted.ready & self.rider.ready):
                m.d.comb += checks.eq(1)
                m.d.sync += peer.eq(self.arrival.p.peer)
                with m.If(is_next):
                    m.next = "RUN"
                with m.Else():
                    m.next = "MEASURE"

            with m.State("RUN"):
                self._run(m, fetch)
                with m.If(packet_ends):
                    m.next = "LOOK_UP"

            with m.State("MEASURE"):
                m.d.comb += in_doubt.eq(1)
                m.next = "REJECT"

            with m.State("REJECT"):
                m.d.comb += rejects.eq(1)
                self._reject(m, table, known, is_early, is_late)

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
                    m.next = "LOOK_UP"
        return m

    def _announce(self, m: Module, table: Table, accepts: Signal) -> None:
        header = self.arrival.p.header
        flags = header.flags.request
        uncleared = (~header.offset).as_unsigned()  # -clear_offset - 1
        m.d.comb += [
            self.accepted.valid.eq(accepts),
            self.accepted.p.peer.eq(self.arrival.p.peer),
            self.accepted.p.psn.eq(header.psn),
            self.accepted.p.uncleared.eq(
                Mux(header.has_clear & at_most(uncleared, MAX_WINDOW), uncleared, MAX_WINDOW)
            ),
            self.accepted.p.ack_wanted.eq(flags.ack_wanted | flags.retx),
            self.accepted.p.retx.eq(flags.retx),
            self.accepted.p.congested.eq(self.arrival.p.congested),
            self.accepted.p.nack.eq(~accepts),
            self.rider.valid.eq(accepts & flags.has_ack),
            self.rider.p.peer.eq(self.arrival.p.peer),
            self.rider.p.psn.eq(header.rev_cack),
            table.write.en.eq(self.accepted.valid),
            table.write.data.expected.eq(table.read[0].data.expected + accepts),
            table.write.data.nacked.eq(~accepts),
        ]

    def _reject(self, m: Module, table: Table, known: Any, is_early: Any, is_late: Any) -> None:
        m.next = "DROP"
        with m.If(~known):
            m.d.comb += self._events.drop_request_ids.eq(1)
        with m.Elif(is_late):
            m.d.comb += self._events.drop_duplicate.eq(1)
        with m.Elif(~is_early):
            m.d.comb += self._events.drop_outside_window.eq(1)
        with m.Else():
            m.d.comb += self._events.drop_out_of_order.eq(1)
            with m.If(~table.read[0].data.nacked):
                m.d.comb += self.accepted.valid.eq(1)
                m.next = "NACK"

    def _run(self, m: Module, fetch: Stream) -> None:
        command = self.i.p.entry
        can_go = self.i.valid & self.slot.valid & self.reply.ready
        m.d.comb += [
            fetch.valid.eq(can_go & (command.code == 0)),
            self.i.ready.eq(can_go & ((command.code != 0) | fetch.ready & ~fetch.p.carry.more)),
            self.reply.valid.eq(self.i.ready),
        ]
        refuses = self.i.ready & ~at_most(command.code, Code.OK)
        m.d.comb += self._events.commands_refused.eq(refuses)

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
