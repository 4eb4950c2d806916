"""The receive half of the RGMII MAC, in the receive clock's domain."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.stream import Stream, first_beat, packets
from .format import PREAMBLE, SFD, RgmiiCycle


class Faults(data.Struct):
    """A pulse for each frame that suffers the fault. The MAC's counters have the same names."""

    bad_mac_error: unsigned(1)
    bad_mac_overflow: unsigned(1)
    drop_mac_overflow: unsigned(1)
    drop_mac_preamble: unsigned(1)


class Receiver(wiring.Component):
    """Strips each frame's preamble, which may have any length, and gathers its bytes into beats.

    The wire cannot wait, so ``o`` offers a beat for one cycle only. If that is not taken, the
    frame is dropped or, if it has begun, ended with a ``bad`` beat as soon as ``o`` is ready.

    Latency: 3 cycles from a beat's last byte. Reset: the frame that is arriving is ignored.
    """

    wires: Any
    o: Stream
    faults: Any

    def __init__(self, width: int) -> None:
        super().__init__({"wires": In(RgmiiCycle), "o": Out(packets(width)), "faults": Out(Faults)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.faults.eq(0)
        self._offer(m, *self._gather(m))
        return m

    def _gather(self, m: Module) -> tuple[Any, Signal]:
        """A beat, and a pulse when it is complete."""
        # A byte is handled once the next has come, which tells whether it is the last.
        ahead, byte = view(RgmiiCycle, reset_less=True), Signal(8, reset_less=True)
        active, error = Signal(init=1), Signal(reset_less=True)
        is_preamble, is_sfd = Signal(reset_less=True), Signal(reset_less=True)
        more = ahead.control[0]
        m.d.sync += [
            ahead.eq(self.wires),
            byte.eq(ahead.data),
            active.eq(more),
            error.eq(ahead.control.xor()),
            is_preamble.eq(ahead.data == PREAMBLE),
            is_sfd.eq(ahead.data == SFD),
        ]

        beat, complete = view(self.o.payload.shape(), reset_less=True), Signal()
        lane = Signal(len(beat.keep), reset_less=True)  # one-hot
        for number, selected in enumerate(lane):
            with m.If(selected):
                m.d.sync += beat.data.word_select(number, 8).eq(byte)
        m.d.sync += [
            beat.keep.eq(Mux(lane[0], 1, Cat(1, beat.keep))),
            beat.last.eq(~more),
            complete.eq(0),
            lane.eq(1),
        ]

        errored = Signal(reset_less=True)
        m.d.sync += [errored.eq(0), beat.bad.eq(~more & (errored | error))]
        with m.FSM():
            with m.State("IGNORE"), m.If(~active):
                m.next = "PREAMBLE"
            with m.State("PREAMBLE"), m.If(active):
                with m.If(error | ~more | ~is_preamble & ~is_sfd):
                    m.d.sync += self.faults.drop_mac_preamble.eq(1)
                    m.next = "IGNORE"
                with m.Elif(is_sfd):
                    m.next = "FRAME"
            with m.State("FRAME"):
                m.d.sync += [
                    lane.eq(lane.rotate_left(1)),
                    errored.eq(errored | error),
                    complete.eq(lane[-1] | ~more),
                ]
                with m.If(~more):
                    m.next = "PREAMBLE"
        return beat, complete

    def _offer(self, m: Module, beat: Any, complete: Signal) -> None:
        skipping = Signal()  # the rest of a frame that has lost a beat
        cut = Signal()  # such a frame is still owed its last beat
        begun = ~first_beat(m, self.o)
        offered = complete & ~skipping
        lost = offered & (cut | ~self.o.ready)
        m.d.comb += [
            self.o.valid.eq(offered | cut),
            self.o.payload.eq(beat),
            self.o.p.last.eq(beat.last | cut),
            self.o.p.bad.eq(beat.bad | cut),
        ]
        with m.If(complete):
            m.d.sync += skipping.eq((skipping | lost) & ~beat.last)
        m.d.sync += [
            cut.eq(~self.o.ready & (cut | offered & begun)),
            self.faults.bad_mac_error.eq(offered & ~lost & beat.bad),
            self.faults.bad_mac_overflow.eq(lost & begun & ~cut),
            self.faults.drop_mac_overflow.eq(lost & (~begun | cut)),
        ]
