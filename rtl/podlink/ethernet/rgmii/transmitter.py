"""The transmit half of the RGMII MAC, in the transmit clock's domain."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.stream import Stream, packets
from .format import GAP_BYTES, PREAMBLE, PREAMBLE_BYTES, SFD, RgmiiCycle


class Transmitter(wiring.Component):
    """Sends each frame of ``i`` a byte at a time, behind a preamble and ahead of the least gap.

    The bytes of a ``bad`` last beat carry the error mark. If a beat is missing when its turn comes,
    the frame ends with a marked byte, ``starved`` pulses, and the frame's rest is discarded.

    Latency: 2 cycles from a first beat to the preamble. Reset: a gap begins.
    """

    i: Stream
    wires: Any
    starved: Signal

    def __init__(self, width: int) -> None:
        super().__init__({"i": In(packets(width)), "wires": Out(RgmiiCycle), "starved": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = view(self.i.payload.shape(), reset_less=True)  # its next byte is the lowest
        left = Signal(range(GAP_BYTES), init=GAP_BYTES - 1)  # more bytes of preamble or gap

        def send(byte: Any, error: Any = 0) -> None:
            m.d.sync += [self.wires.data.eq(byte), self.wires.control.eq(Cat(1, error == 0))]

        # ``ready`` is worked out a cycle ahead, which keeps the crossing's paths short.
        m.d.sync += [self.wires.eq(0), self.starved.eq(0), self.i.ready.eq(0)]
        with m.If(self.i.ready):
            m.d.sync += beat.eq(self.i.payload)
        with m.Else():
            m.d.sync += [beat.data.eq(beat.data >> 8), beat.keep.eq(beat.keep >> 1)]

        with m.FSM():
            with m.State("GAP"):
                with m.If(left != 0):
                    m.d.sync += left.eq(left - 1)
                with m.Elif(self.i.valid):
                    m.d.sync += left.eq(PREAMBLE_BYTES - 1)
                    m.next = "PREAMBLE"
            with m.State("PREAMBLE"):
                send(Mux(self.i.ready, SFD, PREAMBLE))
                m.d.sync += [left.eq(left - 1), self.i.ready.eq(left == 1)]
                with m.If(self.i.ready):
                    m.next = "FRAME"
            with m.State("FRAME"):
                send(beat.data[:8], beat.last & beat.bad)
                m.d.sync += [
                    left.eq(GAP_BYTES - 1),
                    self.i.ready.eq(~beat.last & beat.keep[1] & ~beat.keep[2]),
                ]
                with m.If(beat.last & ~beat.keep[1]):
                    m.next = "GAP"
                with m.Elif(self.i.ready & ~self.i.valid):
                    m.next = "ABORT"
            with m.State("ABORT"):
                send(0, error=1)
                m.d.sync += [self.starved.eq(1), self.i.ready.eq(1)]
                m.next = "DISCARD"
            with m.State("DISCARD"):
                with m.If(self.i.valid & self.i.p.last):
                    m.next = "GAP"
                with m.Else():
                    m.d.sync += self.i.ready.eq(1)
        return m
