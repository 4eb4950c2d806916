"""The command codec's receiving half: the grammars of request and response packets."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, unsigned
from amaranth.lib import data

from ..lib.bits import reverse_bytes, view
from ..memory.port import BLOCK_BYTES, has_two_operands
from .unpacker import Step, Unpacker
from .wire import (
    RESPONSE_WITH_DATA,
    TWO_OPERAND_BYTES,
    AtomicHeader,
    CommandWord,
    FullAddress,
    NextHeader,
    Opcode,
    PacketType,
    ResponseWord,
    extension_bytes,
    whole_words,
)


def _field(m: Module, layout: Any, wire: Any) -> Any:
    """The big-endian ``layout`` at the start of ``wire``."""
    field = view(layout, name=layout.__name__.lower())
    m.d.comb += field.eq(reverse_bytes(wire[: data.Layout.cast(layout).size]))
    return field


class Command(data.Struct):
    opcode: unsigned(6)
    job: unsigned(8)
    initiator_error: unsigned(1)
    address: unsigned(60)
    length: unsigned(14)
    crosses_block: unsigned(1)
    atomic: AtomicHeader


class RequestUnpacker(Unpacker):
    """Gives each command with its full address, and its data in the lanes of that address.

    An atomic's operands are one beat each, still big-endian. The data of a write that crosses a
    block, and of a vendor command, is skipped.
    """

    entry_shape = Command

    def accepts(self, header: Any) -> Any:
        return (header.type == PacketType.REQUEST) & (header.next_header == NextHeader.COMMANDS)

    def read_entry(self, m: Module, words: Any, first: Any, go: Any, entry: Any) -> Any:
        step = view(Step)
        at_atomic_header = Signal()
        more = Signal(reset_less=True)
        with m.If(go):
            m.d.sync += [at_atomic_header.eq(step.partial), more.eq(step.more)]
        # An atomic that the walker gave up on must not colour the next packet.
        with m.If(self.damaged | self.malformed):
            m.d.sync += at_atomic_header.eq(0)

        with m.If(at_atomic_header):
            m.d.comb += step.more.eq(more)
            self._read_atomic(m, step, words, go, entry)
        with m.Else():
            self._read_command(m, step, words, first, go, entry)
        return step

    def _read_command(
        self, m: Module, step: Any, words: Any, first: Any, go: Any, entry: Any
    ) -> None:
        word, full = _field(m, CommandWord, words), _field(m, FullAddress, words[32:])
        offset = reverse_bytes(words[32:64]).as_signed()
        last_extension = Signal(2, reset_less=True)
        address = Signal.like(entry.address)
        length = Signal.like(entry.length)
        extension = Mux(word.compressed, last_extension, full.extension)

        is_write = word.opcode == Opcode.WRITE
        is_vendor = (word.opcode >= Opcode.VENDOR_FIRST) & (word.opcode <= Opcode.VENDOR_LAST)
        crosses_block = address[:8] + length > BLOCK_BYTES
        m.d.comb += [
            address.eq(Mux(word.compressed, entry.address + offset, full.address)),
            length.eq(Cat(word.length, Mux(word.compressed, 0, full.length_high))),
            step.needs.eq(Mux(word.compressed, 8, 12)),
            step.data_at.eq(step.needs + extension_bytes(extension)),
            step.advance.eq(step.data_at + Mux(is_write | is_vendor, whole_words(length), 0)),
            step.malformed.eq(
                (word.opcode > Opcode.FETCH) & ~is_vendor
                | word.compressed & first
                | (word.version != 0)
            ),
            step.partial.eq(word.opcode.matches(Opcode.ATOMIC, Opcode.FETCH)),
            step.more.eq(word.more),
            step.size.eq(Mux(is_write & ~crosses_block, length, 0)),
            step.lane.eq(address[: self.config.lane_bits]),
        ]
        with m.If(go):
            m.d.sync += [
                last_extension.eq(extension),
                entry.opcode.eq(word.opcode),
                entry.job.eq(word.job),
                entry.initiator_error.eq(word.initiator_error),
                entry.address.eq(address),
                entry.length.eq(length),
                entry.crosses_block.eq(crosses_block),
            ]

    def _read_atomic(self, m: Module, step: Any, words: Any, go: Any, entry: Any) -> None:
        atomic = _field(m, AtomicHeader, words)
        size = Const(1) << atomic.log_size
        aligned = entry.address[: self.config.lane_bits] >> atomic.log_size << atomic.log_size
        m.d.comb += [
            step.needs.eq(4),
            step.advance.eq(4 + whole_words(entry.length)),
            step.twice.eq(has_two_operands(atomic.operation) & (entry.length == TWO_OPERAND_BYTES)),
            step.data_at.eq(4 + Mux(step.twice, TWO_OPERAND_BYTES // 2 - size, 0)),
            step.size.eq(size),
            step.lane.eq(aligned),
        ]
        with m.If(go):
            m.d.sync += entry.atomic.eq(atomic)


class Response(data.Struct):
    code: unsigned(6)
    length: unsigned(14)


class ResponseUnpacker(Unpacker):
    """Gives each response with its data from lane 0. Data longer than a block is skipped."""

    entry_shape = Response

    def accepts(self, header: Any) -> Any:
        bare = header.next_header == NextHeader.NONE
        return (header.type == PacketType.NACK) & bare | (header.type == PacketType.ACK) & (
            bare | (header.next_header == NextHeader.RESPONSES)
        )

    def read_entry(self, m: Module, words: Any, first: Any, go: Any, entry: Any) -> Any:
        step = view(Step)
        word = _field(m, ResponseWord, words)
        length = Mux(word.opcode == RESPONSE_WITH_DATA, word.length, 0)
        m.d.comb += [
            step.needs.eq(4),
            step.data_at.eq(4 + extension_bytes(word.extension)),
            step.advance.eq(step.data_at + whole_words(length)),
            step.malformed.eq((word.opcode > RESPONSE_WITH_DATA) | (word.version != 0)),
            step.more.eq(word.more),
            step.size.eq(Mux(length <= BLOCK_BYTES, length, 0)),
        ]
        with m.If(go):
            m.d.sync += [entry.code.eq(word.code), entry.length.eq(length)]
        return step
