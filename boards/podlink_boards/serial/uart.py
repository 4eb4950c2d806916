"""A UART with eight data bits, no parity and one stop bit. A bit lasts ``divisor`` cycles."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer  # pyright: ignore[reportMissingImports]
from amaranth.lib.wiring import In, Out

from podlink.lib.stream import Stream, fire

MIN_DIVISOR = 4
_FRAME_BITS = 10


class UartTransmitter(wiring.Component):
    """Sends each byte of ``i`` on ``tx``. Throughput: a byte in ``10 * divisor + 1`` cycles."""

    i: Stream
    tx: Signal

    def __init__(self, divisor: int) -> None:
        self.divisor = divisor
        super().__init__({"i": In(stream.Signature(8)), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        timer = Signal(range(self.divisor))
        left = Signal(range(_FRAME_BITS + 1))
        rest = Signal(8, reset_less=True)
        m.d.comb += self.i.ready.eq(left == 0)

        m.d.sync += timer.eq(timer - 1)
        with m.If(fire(self.i)):
            m.d.sync += [self.tx.eq(0), rest.eq(self.i.payload), left.eq(_FRAME_BITS)]
            m.d.sync += timer.eq(self.divisor - 1)
        with m.Elif((left != 0) & (timer == 0)):
            m.d.sync += [Cat(self.tx, rest).eq(Cat(rest, 1)), left.eq(left - 1)]
            m.d.sync += timer.eq(self.divisor - 1)
        return m


class UartReceiver(wiring.Component):
    """Gives each byte that arrives on ``rx``, which may be asynchronous, on ``o``.

    Drops: a byte with no stop bit, or one that ends while the last still waits. ``dropped`` pulses.
    """

    rx: Signal
    o: Stream
    dropped: Signal

    def __init__(self, divisor: int) -> None:
        self.divisor = divisor
        super().__init__({"rx": In(1, init=1), "o": Out(stream.Signature(8)), "dropped": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        line, before = Signal(init=1), Signal()
        m.submodules.synchroniser = FFSynchronizer(self.rx, line, init=1)
        timer = Signal(range(self.divisor))
        left = Signal(range(_FRAME_BITS + 1))
        byte = Signal(8, reset_less=True)

        m.d.sync += [before.eq(line), timer.eq(timer - 1), self.dropped.eq(0)]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(left == 0):
            with m.If(before & ~line):
                m.d.sync += [left.eq(_FRAME_BITS), timer.eq(self.divisor // 2 - 1)]
        with m.Elif(timer == 0):  # the middle of a bit
            m.d.sync += [byte.eq(Cat(byte[1:], line)), left.eq(left - 1)]
            m.d.sync += timer.eq(self.divisor - 1)
            with m.If((left == _FRAME_BITS) & line):  # a glitch, not a start bit
                m.d.sync += left.eq(0)
            with m.If(left == 1):
                with m.If(line & (self.o.ready | ~self.o.valid)):
                    m.d.sync += [self.o.valid.eq(1), self.o.payload.eq(byte)]
                with m.Else():
                    m.d.sync += self.dropped.eq(1)
        return m
