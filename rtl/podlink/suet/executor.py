"""Accepts request packets in sequence, and presents their commands to the memory."""

from typing import Any, ClassVar

from amaranth.hdl import Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits, low_ones
from ..lib.counters import count, counter_layout
from ..lib.stream import Stream, fire, first_beat
from ..lib.table import Table, lookup_signature
from ..memory.port import ADDRESS_BITS, AtomicOp, Op, has_two_operands, request_layout
from .config import SuetEndpointConfig
from .connections import load_on_restart
from .decoders import RequestUnpacker
from .records import (
    Connection,
    accepted_layout,
    arrival_layout,
    reply_layout,
    restart_signature,
    rider_signature,
)
from .wire import MAX_WINDOW, PSN_BITS, TWO_OPERAND_BYTES, Code, Opcode, swap_elements


class Executor(wiring.Component):
    """Runs the packet with the expected PSN, and drops any other. The first gap earns a NACK.

    Each command takes a response ``slot``, whose number is its tag on ``o``, and is announced on
    ``reply``. ``issued`` pulses with its first beat. A command that the port cannot express, or
    that has nothing to do, gets its code here and never reaches the memory.

    Latency: 2 cycles from ``arrival`` to ``o``, which is combinational in ``i``.
    Throughput: 1 beat per cycle, and 2 cycles more for each packet.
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
    o: Stream
    slot: Stream
    issued: Signal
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
                "i": In(RequestUnpacker.entry_signature(config)),
                "o": Out(stream.Signature(request_layout(config.width))),
                "slot": In(stream.Signature(index_bits(config.response_slots))),
                "issued": Out(1),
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
        row = data.StructLayout({"expected": PSN_BITS, "nacked": 1})
        m.submodules.table = table = Table(row, self.config.peers)
        load_on_restart(m, self.restart, table, expected=self.restart.p.psn)
        peer = self.arrival.p.peer
        m.d.comb += [
            table.read[0].addr.eq(peer),
            table.write.addr.eq(peer),
            self.connection.addr.eq(peer),
            self.reply.p.slot.eq(self.slot.payload),
            self.slot.ready.eq(fire(self.reply)),
        ]
        packet_ends = fire(self.i) & self.i.p.last & self.i.p.ends_packet

        with m.FSM():
            with m.State("LOOK_UP"), m.If(self.arrival.valid & table.ready):
                m.next = "CHECK"

            with m.State("CHECK"), m.If(self.accepted.ready & self.rider.ready):
                self._check(m, table)

            with m.State("RUN"):
                self._run(m)
                with m.If(packet_ends):
                    m.d.comb += self.arrival.ready.eq(1)
                    m.next = "LOOK_UP"

            with m.State("NACK"):
                m.d.comb += [
                    self.reply.valid.eq(self.slot.valid),
                    self.reply.p.code.eq(Code.OK),
                    self.reply.p.ends_packet.eq(1),
                ]
                with m.If(fire(self.reply)):
                    m.next = "DROP"

            with m.State("DROP"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(packet_ends):
                    m.d.comb += self.arrival.ready.eq(1)
                    m.next = "LOOK_UP"
        return m

    def _check(self, m: Module, table: Table) -> None:
        header, state = self.arrival.p.header, table.read[0].data
        flags, ids = header.flags.request, self.connection.data
        ahead = (header.psn - state.expected)[:PSN_BITS].as_signed()
        uncleared = (~header.offset).as_unsigned()  # -clear_offset - 1
        m.d.comb += [
            self.accepted.p.peer.eq(self.arrival.p.peer),
            self.accepted.p.psn.eq(header.psn),
            self.accepted.p.uncleared.eq(
                Mux(flags.has_ack | (uncleared > MAX_WINDOW), MAX_WINDOW, uncleared)
            ),
            self.accepted.p.ack_wanted.eq(flags.ack_wanted | flags.retx),
            self.accepted.p.retx.eq(flags.retx),
            self.accepted.p.congested.eq(self.arrival.p.congested),
            self.rider.p.peer.eq(self.arrival.p.peer),
            self.rider.p.psn.eq(header.offset),
        ]

        m.next = "DROP"
        with m.If((header.spdcid != ids.remote_id) | ~flags.syn & (header.dpdcid != ids.local_id)):
            count(m, self.counters.drop_request_ids)
        with m.Elif(ahead == 0):
            m.d.comb += [
                self.accepted.valid.eq(1),
                self.rider.valid.eq(flags.has_ack),
                table.write.en.eq(1),
                table.write.data.expected.eq(header.psn + 1),
            ]
            m.next = "RUN"
        with m.Elif((ahead > MAX_WINDOW) | (ahead < -MAX_WINDOW)):
            count(m, self.counters.drop_outside_window)
        with m.Elif(ahead < 0):
            count(m, self.counters.drop_duplicate)
        with m.Else():
            count(m, self.counters.drop_out_of_order)
            with m.If(~state.nacked):
                m.d.comb += [
                    self.accepted.valid.eq(1),
                    self.accepted.p.nack.eq(1),
                    table.write.en.eq(1),
                    table.write.data.expected.eq(state.expected),
                    table.write.data.nacked.eq(1),
                ]
                m.next = "NACK"

    def _run(self, m: Module) -> None:
        command, request, lanes = self.i.p.entry, self.o.payload, self.config.lanes
        is_atomic = command.opcode.matches(Opcode.ATOMIC, Opcode.FETCH)
        log_element = Mux(is_atomic, command.atomic.log_size, 0)
        size = Mux(is_atomic, Const(1) << command.atomic.log_size, command.length[:9])
        code = self._early_code(m, is_atomic, size)

        first = first_beat(m, self.i)
        start = command.address[: self.config.lane_bits]
        end = (start + size)[: self.config.lane_bits]
        strobe = Mux(first | is_atomic, ~low_ones(start, lanes), -1) & Mux(
            (self.i.p.last | is_atomic) & (end != 0), low_ones(end, lanes), -1
        )
        with m.Switch(command.opcode):
            for op in Op:
                with m.Case(Opcode[op.name]):
                    m.d.comb += request.op.eq(op)
        with m.If(is_atomic):
            m.d.comb += [
                request.atomic.eq(command.atomic.operation),
                request.signed.eq(~command.atomic.is_unsigned),
            ]
        with m.If(command.opcode != Opcode.READ):
            m.d.comb += [
                request.data.eq(swap_elements(m, self.i.p.data, log_element)),
                request.strobe.eq(strobe),
            ]

        can_start = self.slot.valid & self.reply.ready
        returns_data = command.opcode.matches(Opcode.READ, Opcode.FETCH)
        m.d.comb += [
            request.last.eq(self.i.p.last),
            request.peer.eq(self.arrival.p.peer),
            request.tag.eq(self.slot.payload),
            request.address.eq(command.address),
            request.size.eq(size),
            self.o.valid.eq(self.i.valid & can_start & (code == 0)),
            self.i.ready.eq(can_start & (self.o.ready | (code != 0))),
            self.issued.eq(fire(self.o) & first),
            self.reply.valid.eq(fire(self.i) & self.i.p.last),
            self.reply.p.code.eq(code),
            self.reply.p.start.eq(start),
            self.reply.p.size.eq(Mux(returns_data, size, 0)),
            self.reply.p.log_element.eq(log_element),
            self.reply.p.ends_packet.eq(self.i.p.ends_packet),
        ]
        count(m, self.counters.commands_refused, self.reply.valid & (code > Code.OK))

    def _early_code(self, m: Module, is_atomic: Any, size: Any) -> Signal:
        """The command's return code, or 0 if that is for the memory to say."""
        command, atomic = self.i.p.entry, self.i.p.entry.atomic
        operand_bytes = Mux(has_two_operands(atomic.operation), TWO_OPERAND_BYTES, size)
        rules = [
            (command.initiator_error, Code.INITIATOR_ERROR),
            (command.job != self.config.job, Code.BAD_JOB),
            (command.opcode > Opcode.FETCH, Code.UNSUPPORTED_OPERATION),
            (command.opcode == Opcode.NO_OP, Code.OK),
            (command.address[ADDRESS_BITS:].any(), Code.BAD_ADDRESS),
            (~is_atomic & command.crosses_block, Code.UNSUPPORTED_SIZE),
            (~is_atomic & (command.length == 0), Code.OK),
            (~is_atomic, 0),
            (atomic.operation > AtomicOp.MASKED_SWAP.value, Code.UNSUPPORTED_ATOMIC_OPERATION),
            (atomic.exotic != 0, Code.UNSUPPORTED_ATOMIC_TYPE),
            (command.length != operand_bytes, Code.UNSUPPORTED_ATOMIC_SIZE),
            ((command.address[:3] & low_ones(atomic.log_size, 3)).any(), Code.UNALIGNED_ATOMIC),
        ]
        code = Signal(6)
        for applies, answer in reversed(rules):  # the first rule that applies decides
            with m.If(applies):
                m.d.comb += code.eq(answer)
        return code
