"""Prints messages of fixed text and decimal numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import index_bits
from podlink.lib.stream import Stream

# The ROM holds ASCII, and these.
_END = 0
_FIRST_NUMBER = 128


class Printer(wiring.Component):
    """For each number on ``i``, gives the bytes of that message on ``o``.

    A message is a sequence of ASCII strings and unsigned values; ``index`` has the number of each
    by its name. A value is read when its turn comes, and printed in decimal. A line feed is sent
    as CR LF. ``i.ready`` is high only while nothing is being printed.
    """

    i: Stream
    o: Stream

    def __init__(self, messages: Mapping[str, Sequence[Any]]) -> None:
        self.index = {name: n for n, name in enumerate(messages)}
        self._rom: list[int] = []
        self._starts: list[int] = []
        self._values: list[Value] = []
        for parts in messages.values():
            self._starts.append(len(self._rom))
            for part in parts:
                if isinstance(part, str):
                    self._rom += part.replace("\n", "\r\n").encode("ascii")
                else:
                    self._rom.append(_FIRST_NUMBER + len(self._values))
                    self._values.append(Value.cast(part))
            self._rom.append(_END)
        numbers = stream.Signature(index_bits(len(messages)))
        super().__init__({"i": In(numbers), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        shape = max(self._rom).bit_length() if self._values else 8
        m.submodules.rom = rom = memory.Memory(shape=shape, depth=len(self._rom), init=self._rom)
        text = rom.read_port()
        address = Signal(range(len(self._rom) + 1))
        m.d.comb += text.addr.eq(address)

        width = max((len(value) for value in self._values), default=1)
        places = len(str(2**width - 1))
        binary = Signal(width, reset_less=True)
        decimal = Signal(4 * places, reset_less=True)
        steps = Signal(range(width + 1), reset_less=True)
        begun = Signal(reset_less=True)  # a digit of this number has been printed
        code = Signal(shape, reset_less=True)

        def send(byte: Any) -> None:
            m.d.sync += [self.o.valid.eq(1), self.o.payload.eq(byte)]

        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += address.eq(Array(self._starts)[self.i.payload])
                with m.If(self.i.valid & (self.i.payload < len(self._starts))):
                    m.next = "address"
            with m.State("address"):
                m.next = "read"
            with m.State("read"):
                m.d.sync += [code.eq(text.data), address.eq(address + 1)]
                m.next = "decode"
            with m.State("decode"), m.If(~self.o.valid):
                with m.If(code == _END):
                    m.next = "idle"
                with m.Elif(code < _FIRST_NUMBER):
                    send(code)
                    m.next = "read"
                with m.Else():
                    with m.Switch(code):
                        for n, value in enumerate(self._values):
                            with m.Case(_FIRST_NUMBER + n):
                                m.d.sync += binary.eq(value)
                    m.d.sync += [decimal.eq(0), steps.eq(width), begun.eq(0)]
                    m.next = "convert"
            # Double dabble: add 3 to each digit from 5 up, then shift in a bit.
            with m.State("convert"):
                digits = (decimal.word_select(n, 4) for n in range(places))
                adjusted = Cat(Mux(digit >= 5, digit + 3, digit)[:4] for digit in digits)
                m.d.sync += [Cat(binary, decimal).eq(Cat(0, binary, adjusted)), steps.eq(steps - 1)]
                with m.If(steps == 1):
                    m.d.sync += steps.eq(places)
                    m.next = "digits"
            with m.State("digits"), m.If(~self.o.valid):
                m.d.sync += [decimal.eq(decimal << 4), steps.eq(steps - 1)]
                with m.If(begun | (decimal[-4:] != 0) | (steps == 1)):
                    send(decimal[-4:] | ord("0"))
                    m.d.sync += begun.eq(1)
                with m.If(steps == 1):
                    m.next = "read"
        return m
