"""The command codec's sending half."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import reverse_bytes, view
from ..memory.port import ADDRESS_BITS
from .config import REQUESTS, SuetEndpointConfig
from .records import Answer, packer_config
from .wire import (
    RESPONSE_WITH_DATA,
    AtomicHeader,
    CommandWord,
    FullAddress,
    Opcode,
    ResponseWord,
    swap_elements,
)

COMMAND_WORDS = 4
"""The longest command header that is sent: an atomic's, with a full address."""


class Encoder(wiring.Component):
    """Gives the bytes of the command or response in ``beat``: ``header``, then ``data``.

    An address is compressed whenever it lies within 2 GiB of the previous one in the packet.
    ``taken`` is high in the cycle in which the beat is used. The outputs are combinational.
    """

    beat: Any
    taken: Signal
    header: Signal
    header_bytes: Signal
    data: Signal

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "beat": In(packer_config(config).beat),
                "taken": In(1),
                "header": Out(COMMAND_WORDS * 32),
                "header_bytes": Out(range(COMMAND_WORDS * 4 + 1)),
                "data": Out(config.width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_request = self.beat.place.cls == REQUESTS
        log_element = Mux(is_request, 0, self.beat.control.response.log_element)
        m.d.comb += self.data.eq(swap_elements(m, self.beat.data, log_element))
        with m.If(self.beat.head):
            with m.If(is_request):
                self._command(m)
            with m.Elif(self.beat.control.response.answer == Answer.RESPONSES):
                self._response(m)
        return m

    def _emit(self, m: Module, *fields: Any) -> None:
        wire = Cat(reverse_bytes(field) for field in fields)
        m.d.comb += [self.header.eq(wire), self.header_bytes.eq(len(wire) // 8)]

    def _command(self, m: Module) -> None:
        control, place = self.beat.control.request, self.beat.place
        address = Cat(control.ticket.start, control.block)
        previous = Signal(ADDRESS_BITS, reset_less=True)
        with m.If(self.taken):
            m.d.sync += previous.eq(address)

        offset = Signal(signed(ADDRESS_BITS + 1))
        is_atomic = control.opcode.matches(Opcode.ATOMIC, Opcode.FETCH)
        word = view(CommandWord)
        full = view(FullAddress)
        atomic = view(AtomicHeader)
        m.d.comb += [
            offset.eq(address - previous),
            word.compressed.eq(~place.first & (offset[31:].all() | ~offset[31:].any())),
            word.more.eq(~place.last),
            word.opcode.eq(control.opcode),
            word.wait_visible.eq(is_atomic),
            word.job.eq(self.config.job),
            word.length.eq(Mux(is_atomic, self.beat.size, control.ticket.size)),
            full.address.eq(address),
            atomic.operation.eq(control.atomic),
            atomic.log_size.eq(control.ticket.log_element),
            atomic.is_unsigned.eq(~control.is_signed),
        ]
        with m.Switch(Cat(is_atomic, word.compressed)):
            with m.Case(0b00):
                self._emit(m, word, full)
            with m.Case(0b01):
                self._emit(m, word, full, atomic)
            with m.Case(0b10):
                self._emit(m, word, offset[:32])
            with m.Case(0b11):
                self._emit(m, word, offset[:32], atomic)

    def _response(self, m: Module) -> None:
        word = view(ResponseWord)
        m.d.comb += [
            word.more.eq(~self.beat.place.last),
            word.opcode.eq(RESPONSE_WITH_DATA),
            word.code.eq(self.beat.control.response.code),
            word.length.eq(self.beat.size),
        ]
        self._emit(m, word)
