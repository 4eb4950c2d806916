"""Turns typed lines into commands."""

from amaranth.hdl import Module, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.stream import Stream, fire
from podlink.memory.traffic import LIMITS

NUMBER_BITS = max(high for _, high in LIMITS.values()).bit_length()


class Command(data.Struct):
    letter: unsigned(7)  # 0 for an empty line
    number: unsigned(NUMBER_BITS)
    has_number: unsigned(1)
    bad: unsigned(1)  # the line is not a letter and at most one number, or lost a byte


class LineParser(wiring.Component):
    """Gives a command on ``o`` for each line of bytes on ``i``.

    A line ends with CR, LF or both. Spaces do not count. ``lost`` spoils the line being read.
    """

    i: Stream
    lost: Signal
    o: Stream

    def __init__(self) -> None:
        super().__init__(
            {"i": In(stream.Signature(8)), "lost": In(1), "o": Out(stream.Signature(Command))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        command, byte = self.o.p, self.i.payload
        after_return = Signal()
        m.d.comb += self.i.ready.eq(~self.o.valid)
        with m.If(fire(self.o)):
            m.d.sync += [self.o.valid.eq(0), command.eq(0)]

        with m.If(fire(self.i)):
            m.d.sync += after_return.eq(byte == ord("\r"))
            number = (command.number << 3) + (command.number << 1) + byte[:4]
            with m.Switch(byte):
                with m.Case(ord("\r")):
                    m.d.sync += self.o.valid.eq(1)
                with m.Case(ord("\n")):
                    m.d.sync += self.o.valid.eq(~after_return)
                with m.Case(ord(" ")):
                    pass
                with m.Case(*b"0123456789"):
                    m.d.sync += [command.number.eq(number), command.has_number.eq(1)]
                    with m.If((command.letter == 0) | number[NUMBER_BITS:].any()):
                        m.d.sync += command.bad.eq(1)
                with m.Default():
                    m.d.sync += command.letter.eq(byte)
                    with m.If((command.letter != 0) | (byte[5:] != ord("a") >> 5)):
                        m.d.sync += command.bad.eq(1)

        spoilt = Signal()  # a command on offer must not change, so a loss may have to wait
        m.d.sync += spoilt.eq(self.lost | spoilt & self.o.valid)
        with m.If(spoilt & ~self.o.valid):
            m.d.sync += command.bad.eq(1)
        return m
