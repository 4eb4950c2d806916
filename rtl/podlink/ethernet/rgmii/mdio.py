"""The management interface of IEEE 802.3 clause 22, from the station's side."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from ...lib.stream import Stream, fire

_PREAMBLE_BITS = 32
_COMMAND_BITS = 14  # start, operation and both addresses
_FRAME_BITS = 32
_START, _READ, _WRITE, _TURNAROUND = 0b01, 0b10, 0b01, 0b10


class Access(data.Struct):
    data: unsigned(16)  # to write
    register: unsigned(5)
    phy: unsigned(5)
    write: unsigned(1)


class Answer(data.Struct):
    data: unsigned(16)
    absent: unsigned(1)  # nobody drove the turnaround of a read, so the pull-up won


class Mdio(wiring.Component):
    """Makes each :class:`Access` on ``i`` one frame on the wires, and gives its answer on ``o``.

    ``mdc`` is high for ``half_period`` cycles and low for as many. ``mdio_o`` changes as it falls,
    and ``mdio_i`` is sampled two cycles before it rises. A write's answer means only that it is
    done. The wire needs a pull-up.

    Latency: 65 periods of ``mdc``, the last of them idle. Reset: the wire is released.
    """

    i: Stream
    o: Stream
    mdc: Signal
    mdio_i: Signal
    mdio_o: Signal
    mdio_oe: Signal

    def __init__(self, half_period: int) -> None:
        if type(half_period) is not int or half_period < 2:
            raise ValueError(f"half_period must be at least 2 cycles, not {half_period!r}")
        self.half_period = half_period
        super().__init__(
            {
                "i": In(stream.Signature(Access)),
                "o": Out(stream.Signature(Answer, always_ready=True)),
                "mdc": Out(1),
                "mdio_i": In(1),
                "mdio_o": Out(1),
                "mdio_oe": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        level = Signal()
        m.submodules.mdio_cdc = FFSynchronizer(self.mdio_i, level)

        busy, writing = Signal(), Signal(reset_less=True)
        timer = Signal(range(self.half_period), reset_less=True)
        bit = Signal(range(_PREAMBLE_BITS + _FRAME_BITS + 1), reset_less=True)
        frame = Signal(_FRAME_BITS, reset_less=True)  # leaves at the top, and comes in below
        in_frame = bit // _FRAME_BITS == 1
        m.d.comb += [self.i.ready.eq(~busy), self.o.payload.eq(frame)]
        m.d.sync += [self.o.valid.eq(0), timer.eq(timer + 1)]

        access = self.i.p
        with m.If(fire(self.i)):
            operation = Mux(access.write, Const(_WRITE, 2), Const(_READ, 2))
            command = Cat(access.register, access.phy, operation, Const(_START, 2))
            m.d.sync += [
                frame.eq(Cat(access.data, Const(_TURNAROUND, 2), command)),
                writing.eq(access.write),
                *(signal.eq(1) for signal in (busy, self.mdio_o, self.mdio_oe)),
                *(signal.eq(0) for signal in (timer, bit)),
            ]
        with m.Elif(busy & (timer == self.half_period - 1)):
            m.d.sync += [timer.eq(0), self.mdc.eq(~self.mdc)]
            with m.If(~self.mdc & in_frame):
                m.d.sync += frame.eq(Cat(level, frame))
            with m.If(self.mdc):
                driven = _PREAMBLE_BITS + Mux(writing, _FRAME_BITS, _COMMAND_BITS)
                m.d.sync += [
                    bit.eq(bit + 1),
                    self.mdio_o.eq(frame[-1] | (bit < _PREAMBLE_BITS - 1)),
                    self.mdio_oe.eq(bit < driven - 1),
                ]
                with m.If(bit == _PREAMBLE_BITS + _FRAME_BITS):
                    m.d.sync += [busy.eq(0), self.o.valid.eq(1)]
        return m
