"""The command codec's sending half."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import reverse_bytes, view
from ..lib.stream import Stream
from ..memory.port import ADDRESS_BITS
from .config import REQUESTS, SuetEndpointConfig
from .records import Answer, lagging_psn, packer_config
from .wire import RESPONSE_WITH_DATA, AtomicHeader, CommandWord, FullAddress, Opcode, ResponseWord

COMMAND_WORDS = 4
"""The longest command header that is sent: an atomic's, with a full address."""


class Encoder(wiring.Component):
    """Gives the ``header`` of the command or response that came last on ``i``, and its ``words``.

    An address is compressed whenever it lies within 2 GiB of the previous one in the packet.
    For a NACK, the header is the PSN that was expected. After a delivery ACK, a response is a
    command of its own, whose address names the command that it answers.

    Latency: 1 cycle.
    """

    i: Stream
    header: Signal
    words: Signal

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(packer_config(config).beat, always_ready=True)),
                "header": Out(COMMAND_WORDS * 32),
                "words": Out(range(COMMAND_WORDS + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, place = self.i.payload, self.i.p.place
        request, response = beat.control.request, beat.control.response
        word = view(CommandWord, reset_less=True)  # or whatever else comes first
        full = view(FullAddress, reset_less=True)
        offset = Signal(32, reset_less=True)
        atomic = view(AtomicHeader, reset_less=True)
        is_request, is_atomic, is_bare = (
            Signal(name=name, reset_less=True) for name in ("is_request", "is_atomic", "is_bare")
        )

        address = Cat(request.ticket.start, request.block)
        step = Signal(signed(ADDRESS_BITS + 1))
        m.d.comb += step.eq(address - full.address[:ADDRESS_BITS])
        is_near = step[31:].all() | ~step[31:].any()
        with m.If(self.i.valid):
            m.d.sync += [
                is_request.eq(place.cls == REQUESTS),
                is_atomic.eq(request.opcode.matches(Opcode.ATOMIC, Opcode.FETCH)),
                is_bare.eq(response.answer == Answer.BARE_ACK),
                full.eq(0),
                full.address.eq(address),
                offset.eq(step),
                atomic.eq(0),
                atomic.operation.eq(request.atomic),
                atomic.log_size.eq(request.ticket.log_element),
                atomic.is_unsigned.eq(~request.is_signed),
            ]
            with m.If(place.cls == REQUESTS):
                m.d.sync += word.eq(self._command_word(m, compressed=is_near & ~place.first))
            with m.Elif(response.answer == Answer.NACK):
                m.d.sync += word.eq(lagging_psn(response))
            with m.Else():
                m.d.sync += word.eq(self._response_word(m))
            if self.config.acks_delivery:
                # An answer has the shape of an atomic: its extension is where that header is.
                is_answer = (place.cls != REQUESTS) & (response.answer == Answer.RESPONSES)
                m.d.sync += full.extension.eq(is_answer)
                with m.If(is_answer):
                    m.d.sync += [
                        is_request.eq(1),
                        is_atomic.eq(1),
                        word.eq(self._answer_word(m)),
                        full.address.eq(Cat(response.index, response.psn)),
                        atomic.eq(response.code << 24),
                    ]

        with m.Switch(Cat(is_atomic, word.compressed, is_request)):
            with m.Case(0b100):
                self._emit(m, word, full)
            with m.Case(0b101):
                self._emit(m, word, full, atomic)
            with m.Case(0b110):
                self._emit(m, word, offset)
            with m.Case(0b111):
                self._emit(m, word, offset, atomic)
            with m.Default(), m.If(~is_bare):
                self._emit(m, word)
        return m

    def _emit(self, m: Module, *fields: Any) -> None:
        wire = Cat(reverse_bytes(field) for field in fields)
        m.d.comb += [self.header.eq(wire), self.words.eq(len(wire) // 32)]

    def _command_word(self, m: Module, compressed: Any) -> Any:
        control = self.i.p.control.request
        is_atomic = control.opcode.matches(Opcode.ATOMIC, Opcode.FETCH)
        word = view(CommandWord)
        m.d.comb += [
            word.compressed.eq(compressed),
            word.more.eq(~self.i.p.place.last),
            word.opcode.eq(control.opcode),
            word.wait_visible.eq(is_atomic),
            word.job.eq(self.config.job),
            word.length.eq(Mux(is_atomic, self.i.p.size, control.ticket.size)),
        ]
        return word

    def _answer_word(self, m: Module) -> Any:
        word = view(CommandWord)
        m.d.comb += [
            word.more.eq(~self.i.p.place.last),
            word.opcode.eq(Opcode.VENDOR_FIRST),
            word.job.eq(self.config.job),
            word.length.eq(self.i.p.size),
        ]
        return word

    def _response_word(self, m: Module) -> Any:
        word = view(ResponseWord)
        m.d.comb += [
            word.more.eq(~self.i.p.place.last),
            word.opcode.eq(RESPONSE_WITH_DATA),
            word.code.eq(self.i.p.control.response.code),
            word.length.eq(self.i.p.size),
        ]
        return word
