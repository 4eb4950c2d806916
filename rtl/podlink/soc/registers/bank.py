"""The logic of pages of registers."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ...lib.bits import view
from ...lib.stream import Stream, fire
from .model import PAGE_BYTES, WORD_BITS, WORD_BYTES, Access, Page, Register

ACCESS = data.StructLayout(
    {
        "word": exact_log2(PAGE_BYTES // WORD_BYTES),
        "page": 8,
        "write": 1,
        "data": WORD_BITS,
        "strobe": WORD_BYTES,
    }
)
REPLY = data.StructLayout({"data": WORD_BITS, "found": 1, "refused": 1})
"""A register was ``found`` at the address, and may have ``refused`` the write."""

_READ_ONLY = (Access.STATUS, Access.CAPTURE)


class Bank(wiring.Component):
    """Drives and shows the pins of ``pages``, which are numbered from ``first``.

    Latency: 3 cycles from ``i`` to ``o``. One access runs at a time. Reset: all registers are 0.
    """

    i: Stream
    o: Stream
    irq: Signal

    def __init__(self, pages: Sequence[Page], first: int = 0) -> None:
        self.pages, self.first = pages, first
        streams = {"i": In(stream.Signature(ACCESS)), "o": Out(stream.Signature(REPLY))}
        super().__init__(streams | {"irq": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        access, acting, acted = view(ACCESS, reset_less=True), Signal(), Signal()
        m.d.comb += self.i.ready.eq(~acting & ~acted & ~self.o.valid)
        m.d.sync += [acting.eq(fire(self.i)), acted.eq(acting)]
        with m.If(self.i.ready):
            m.d.sync += access.eq(self.i.p)

        replies = []
        for number, page in enumerate(self.pages, self.first):
            m.submodules[page.name] = inner = Module()
            replies.append(self._page(inner, page, access, acting & (access.page == number)))
        with m.If(~self.o.valid):
            m.d.sync += [self.o.valid.eq(acted), self.o.p.eq(reduce(or_, replies))]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        raised = (page["irq_status"].pin & page["irq_enable"].pin for page in self.pages)
        m.d.sync += self.irq.eq(Cat(raised).any())
        return m

    def _page(self, m: Module, page: Page, access: Any, selected: Value) -> Value:
        """Returns the page's reply, which is zero but in the cycle after it was ``selected``."""
        m.d.comb += [sink.eq(source) for sink, source in page.wires]
        m.d.sync += [sink.eq(source) for sink, source in page.delays]
        mask = Signal(WORD_BITS)
        m.d.comb += mask.eq(Cat(bit.replicate(8) for bit in access.strobe))
        shown, reply = view(REPLY), view(REPLY)
        m.d.sync += reply.eq(Mux(selected, shown, 0))

        contents = []
        for register in page.registers:
            written = selected & access.write & (access.word == register.offset // WORD_BYTES)
            contents.append(self._register(m, register, written, access.data, mask))
        with m.Switch(access.word):
            for register, value in zip(page.registers, contents, strict=True):
                busy = register.when if register.access is Access.SETTING else 0
                refuses = access.write & (busy | (register.access in _READ_ONLY))
                with m.Case(register.offset // WORD_BYTES):
                    m.d.comb += [shown.data.eq(value), shown.found.eq(1), shown.refused.eq(refuses)]
        return reply.as_value()

    def _register(
        self, m: Module, register: Register, written: Value, word: Value, mask: Value
    ) -> Value:
        """Returns what a read of ``register`` gives."""
        if register.access is Access.STATUS:
            return register.pin
        held, when = Signal(register.width, name=register.name), register.when
        word, mask = word[: register.width], mask[: register.width]
        ones = Mux(written, word & mask, 0)
        following = {
            Access.SETTING: Mux(written & ~when, word & mask | held & ~mask, held),
            Access.CAPTURE: Mux(when, register.pin, held),
            Access.PULSE: ones,
            Access.START: ones | (held | register.also) & ~when,
            Access.FLAGS: when | held & ~ones,
        }
        m.d.sync += held.eq(following[register.access])
        if register.access is not Access.CAPTURE:
            m.d.comb += register.pin.eq(held)
        return held
