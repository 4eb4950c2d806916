"""Turns typed lines into commands."""

from amaranth.hdl import Module, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.fifo import Fifo
from podlink.lib.stream import Stream, fire, stalled
from podlink.memory.traffic import LIMITS

NUMBER_BITS = max(high for _, high in LIMITS.values()).bit_length()
TYPE_AHEAD = 16


class _Typed(data.Struct):
    byte: unsigned(8)
    after_gap: unsigned(1)  # bytes were lost just before this one


class Command(data.Struct):
    letter: unsigned(7)  # 0 for an empty line
    number: unsigned(NUMBER_BITS)
    has_number: unsigned(1)
    bad: unsigned(1)  # the line is not a letter and at most one number, or lost a byte


class LineParser(wiring.Component):
    """Gives a command on ``o`` for each line of bytes on ``i``.

    A line ends with CR, LF or both. Spaces do not count. Up to ``TYPE_AHEAD`` bytes wait while
    ``o`` stalls, and further ones are lost. That spoils their line, as does a pulse on ``lost``.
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
        m.submodules.typed = typed = Fifo(_Typed, TYPE_AHEAD)
        gap = Signal()
        m.d.comb += [
            self.i.ready.eq(1),
            typed.i.valid.eq(self.i.valid),
            typed.i.p.byte.eq(self.i.payload),
            typed.i.p.after_gap.eq(gap),
        ]
        m.d.sync += gap.eq(self.lost | stalled(typed.i) | gap & ~self.i.valid)

        command, byte = self.o.p, typed.o.p.byte
        after_return = Signal()
        m.d.comb += typed.o.ready.eq(~self.o.valid)
        with m.If(fire(self.o)):
            m.d.sync += [self.o.valid.eq(0), command.eq(0)]
        with m.If(fire(typed.o)):
            with m.If(typed.o.p.after_gap):
                m.d.sync += command.bad.eq(1)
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
        return m
