"""The command codec's receiving half: the grammars of request and response packets."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, unsigned
from amaranth.lib import data

from ..lib.bits import at_most, low_ones, reverse_bytes, view
from ..memory.port import ADDRESS_BITS, AtomicOp, Op, Status, has_two_operands, leaves_block
from .records import Access, Ending
from .unpacker import Step, Unpacker
from .wire import (
    RESPONSE_WITH_DATA,
    TWO_OPERAND_BYTES,
    AtomicHeader,
    Code,
    CommandWord,
    FullAddress,
    NextHeader,
    Opcode,
    PacketType,
    ResponseWord,
    extension_words,
    status_of,
)


def _field(m: Module, layout: Any, wire: Any) -> Any:
    """The big-endian ``layout`` at the start of ``wire``."""
    field = view(layout, name=layout.__name__.lower())
    m.d.comb += field.eq(reverse_bytes(wire[: data.Layout.cast(layout).size]))
    return field


class Command(data.Struct):
    """A command in the terms of the transaction port."""

    code: unsigned(6)  # its return code, or 0 if that is for the memory to say
    op: Op
    address: unsigned(ADDRESS_BITS)
    size: unsigned(9)
    atomic: AtomicOp
    signed: unsigned(1)
    log_element: unsigned(2)
    two_operands: unsigned(1)


class _Heard(data.Struct):
    """A command as the wire has it."""

    word: CommandWord
    full: FullAddress  # also if the address came as an offset
    is_atomic: unsigned(1)
    atomic: AtomicHeader


class RequestUnpacker(Unpacker):
    """Gives each command with its full address, or with the code that refuses it."""

    entry_shape, entry_words, carry_shape = Command, 2, Access

    def accepts(self, header: Any) -> Any:
        return (header.type == PacketType.REQUEST) & (header.next_header == NextHeader.COMMANDS)

    def read_entry(self, m: Module, words: Any, first: Any, go: Any) -> tuple[Any, Any]:
        step = view(Step)
        heard = view(_Heard, reset_less=True)
        length = Cat(heard.word.length, heard.full.length_high)
        at_atomic_header = Signal()
        with m.If(go):
            m.d.sync += at_atomic_header.eq(step.partial)
        # An atomic that the walker gave up on must not colour the next packet.
        with m.If(self.verdict.ready):
            m.d.sync += at_atomic_header.eq(0)

        with m.If(at_atomic_header):
            m.d.comb += [
                step.header_words.eq(1),
                step.data_bytes.eq(length),
                step.more.eq(heard.word.more),
            ]
            with m.If(go):
                m.d.sync += [heard.is_atomic.eq(1), heard.atomic.eq(reverse_bytes(words[:32]))]
        with m.Else():
            self._read_command(m, step, words, first, go, heard)

        # The low half of a full address is the third word.
        lacks_low_half = Signal()
        m.d.sync += lacks_low_half.eq(
            go & ~at_atomic_header & ~_field(m, CommandWord, words).compressed
        )
        with m.If(lacks_low_half):
            m.d.sync += heard.full.address[:32].eq(reverse_bytes(words[:32]))
        return step, self._translate(m, heard, length)

    def _read_command(
        self, m: Module, step: Any, words: Any, first: Any, go: Any, heard: Any
    ) -> None:
        word, given = (
            _field(m, CommandWord, words),
            _field(m, FullAddress, Cat(words[32:], Const(0, 32))),
        )
        full = view(FullAddress)
        m.d.comb += full.address.eq(heard.full.address + reverse_bytes(words[32:]).as_signed())
        with m.If(word.compressed):
            m.d.comb += full.extension.eq(heard.full.extension)
        with m.Else():
            m.d.comb += full.as_value()[32:].eq(given.as_value()[32:])

        is_vendor = word.opcode.matches(*range(Opcode.VENDOR_FIRST, Opcode.VENDOR_LAST + 1))
        has_data = (word.opcode == Opcode.WRITE) | is_vendor
        m.d.comb += [
            step.header_words.eq(Mux(word.compressed, 2, 3) + extension_words(full.extension)),
            step.data_bytes.eq(Mux(has_data, Cat(word.length, full.length_high), 0)),
            step.malformed.eq(
                ~at_most(word.opcode, Opcode.FETCH) & ~is_vendor
                | word.compressed & first
                | (word.version != 0)
            ),
            step.partial.eq(word.opcode.matches(Opcode.ATOMIC, Opcode.FETCH)),
            step.more.eq(word.more),
        ]
        with m.If(go):
            m.d.sync += [
                heard.word.eq(word),
                heard.full.eq(full),
                heard.is_atomic.eq(0),
                heard.atomic.eq(0),
            ]

    def _translate(self, m: Module, heard: Any, length: Any) -> Any:
        command = view(Command)
        word, address, atomic = heard.word, heard.full.address, heard.atomic
        element_bytes = Const(1) << atomic.log_size
        m.d.comb += [
            command.address.eq(address),
            command.size.eq(Mux(heard.is_atomic, element_bytes, length)),
            command.atomic.eq(atomic.operation),
            command.signed.eq(heard.is_atomic & ~atomic.is_unsigned),
            command.log_element.eq(atomic.log_size),
            command.two_operands.eq(has_two_operands(atomic.operation[:5])),
        ]
        with m.Switch(word.opcode[:3]):
            for op in Op:
                with m.Case(Opcode[op.name].value):
                    m.d.comb += command.op.eq(op)

        operand_bytes = Mux(command.two_operands, TWO_OPERAND_BYTES, element_bytes)
        is_known = at_most(atomic.operation, AtomicOp.MASKED_SWAP.value)
        rules = [
            (word.initiator_error, Code.INITIATOR_ERROR),
            (word.job != self.config.job, Code.BAD_JOB),
            (~at_most(word.opcode, Opcode.FETCH), Code.UNSUPPORTED_OPERATION),
            (word.opcode == Opcode.NO_OP, Code.OK),
            (address[ADDRESS_BITS:].any(), Code.BAD_ADDRESS),
            (~heard.is_atomic & leaves_block(address, length), Code.UNSUPPORTED_SIZE),
            (~heard.is_atomic & (length == 0), Code.OK),
            (~heard.is_atomic, 0),
            (~is_known, Code.UNSUPPORTED_ATOMIC_OPERATION),
            (atomic.exotic != 0, Code.UNSUPPORTED_ATOMIC_TYPE),
            (length != operand_bytes, Code.UNSUPPORTED_ATOMIC_SIZE),
            ((address[:3] & low_ones(atomic.log_size, 3)).any(), Code.UNALIGNED_ATOMIC),
        ]
        for applies, code in reversed(rules):  # the first rule that applies decides
            with m.If(applies):
                m.d.comb += command.code.eq(code)
        return command


class Response(data.Struct):
    status: Status
    length: unsigned(14)


class ResponseUnpacker(Unpacker):
    """Gives each response, or each answer that follows a delivery ACK, with its status."""

    entry_shape, entry_words, carry_shape = Response, 1, Ending

    def accepts(self, header: Any) -> Any:
        bare_types = [PacketType.ACK, PacketType.NACK] + [PacketType.CLEAR] * self.config.retransmit
        chain_type, chain = PacketType.ACK, NextHeader.RESPONSES
        if self.config.acks_delivery:
            chain_type, chain = PacketType.REQUEST, NextHeader.COMMANDS
        is_bare = header.type.matches(*bare_types) & (header.next_header == NextHeader.NONE)
        return is_bare | (header.type == chain_type) & (header.next_header == chain)

    def read_entry(self, m: Module, words: Any, first: Any, go: Any) -> tuple[Any, Any]:
        step = view(Step)
        response = view(Response, reset_less=True)
        read = self._read_answer if self.config.acks_delivery else self._read_response
        read(m, step, words, go, response)
        return step, response

    def _read_answer(self, m: Module, step: Any, words: Any, go: Any, response: Any) -> None:
        """A command word and a full address, and in a second step the code in its extension."""
        word, more, at_extension = _field(m, CommandWord, words), Signal(), Signal()
        with m.If(go):
            m.d.sync += at_extension.eq(step.partial)
        with m.If(self.verdict.ready):
            m.d.sync += at_extension.eq(0)
        with m.If(at_extension):
            m.d.comb += [
                step.header_words.eq(1),
                step.data_bytes.eq(response.length),
                step.more.eq(more),
            ]
            with m.If(go):
                m.d.sync += response.status.eq(status_of(m, words[:8]))
        with m.Else():
            is_answer = (word.opcode == Opcode.VENDOR_FIRST) & ~word.compressed
            m.d.comb += [
                step.header_words.eq(3),
                step.malformed.eq(~is_answer | (word.version != 0)),
                step.partial.eq(1),
            ]
            with m.If(go):
                m.d.sync += [response.length.eq(word.length), more.eq(word.more)]

    def _read_response(self, m: Module, step: Any, words: Any, go: Any, response: Any) -> None:
        word = _field(m, ResponseWord, words)
        status = status_of(m, word.code)
        m.d.comb += [
            step.header_words.eq(1 + extension_words(word.extension)),
            step.data_bytes.eq(Mux(word.opcode == RESPONSE_WITH_DATA, word.length, 0)),
            step.malformed.eq(~at_most(word.opcode, RESPONSE_WITH_DATA) | (word.version != 0)),
            step.more.eq(word.more),
        ]
        with m.If(go):
            m.d.sync += [response.status.eq(status), response.length.eq(step.data_bytes)]
