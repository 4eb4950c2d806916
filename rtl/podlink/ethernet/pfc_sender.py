"""The end of priority flow control that has the buffers, and asks for pauses."""

from typing import Any, ClassVar

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.stream import Stream, fire, forward
from .config import EthernetLinkConfig
from .credit_receiver import held_layout
from .format import MIN_FRAME_BYTES
from .pfc_format import COPIES, REFRESH_QUANTA, pfc_frame


class PauseSender(wiring.Component):
    """Passes whole frames from ``i`` to ``o``, and puts PFC frames between them, with their FCS.

    A class is paused once ``held`` reaches ``threshold`` beats, and resumed below three quarters
    of that. Each frame gives the state of every class. A change is sent ``COPIES`` times, and again
    every ``REFRESH_QUANTA`` while a class is paused and once after that. Reset and the end of
    ``down`` count as changes. Any sideband of a PFC frame is 0.

    Latency: none from ``i`` to ``o``, and ``o.ready`` passes through. 3 cycles from ``held`` to a
    PFC frame, if no frame is under way. Reset: nothing is paused.
    """

    COUNTERS: ClassVar = {
        "pfc_sent": "PFC frames sent; `tx_frames` leaves them out",
        "pfc_pauses": "times that this end began to pause a class",
    }

    i: Stream
    o: Stream
    held: Any
    threshold: Signal
    quantum: Signal
    down: Signal
    counters: Any

    def __init__(self, config: EthernetLinkConfig, frames: wiring.Signature) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(frames),
                "o": Out(frames),
                "held": In(held_layout(config.classes)),
                "threshold": In(16),
                "quantum": In(1),
                "down": In(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        events = event_flags(self.COUNTERS)
        count_events(m, self.counters, events)

        paused = self._watch(m)
        before = Signal.like(paused)
        m.d.sync += before.eq(paused)
        m.d.comb += events.pfc_pauses.eq((paused & ~before).any())

        owed = Signal(range(COPIES + 1), init=COPIES)  # frames that have yet to begin
        was_down = Signal()
        m.d.sync += was_down.eq(self.down)
        changed = (paused != before) | was_down & ~self.down
        begins, ends = self._insert(m, before, owed.any())
        refresh = self._refresh(m, paused.any() | changed, begins)
        with m.If(changed):
            m.d.sync += owed.eq(COPIES)
        with m.Elif(begins):
            m.d.sync += owed.eq(owed - 1)
        with m.Elif(refresh & (owed == 0)):
            m.d.sync += owed.eq(1)
        m.d.comb += events.pfc_sent.eq(ends)
        return m

    def _watch(self, m: Module) -> Signal:
        """A bit for each class, high while it should be paused."""
        paused = Signal(self.config.classes)
        resume = Signal.like(self.threshold)
        m.d.sync += resume.eq(self.threshold - self.threshold[2:])
        for index in range(self.config.classes):
            level = Mux(paused[index], resume, self.threshold)
            m.d.sync += paused[index].eq(self.held[index] >= level)
        return paused

    def _refresh(self, m: Module, wanted: Value, restart: Value) -> Value:
        """A pulse ``REFRESH_QUANTA`` after ``restart``, if ``wanted`` was high since the last."""
        elapsed = Signal(range(REFRESH_QUANTA + 1))
        armed = Signal()
        refresh = armed & (elapsed == REFRESH_QUANTA)
        m.d.sync += armed.eq(wanted | armed & ~refresh)
        with m.If(restart | refresh | ~armed):
            m.d.sync += elapsed.eq(0)
        with m.Elif(self.quantum):
            m.d.sync += elapsed.eq(elapsed + 1)
        return refresh

    def _insert(self, m: Module, paused: Signal, due: Value) -> tuple[Value, Value]:
        """Joins ``i`` to ``o``. The results are high before a PFC frame, and on its last beat."""
        config = self.config
        beats = config.beats(MIN_FRAME_BYTES)
        beat = Signal(index_bits(beats))
        last = beat == beats - 1
        stated = Signal.like(paused, reset_less=True)
        sending = Signal()
        inside = Signal()  # a frame has begun

        forward(m, self.i, self.o)
        with m.If(sending):
            m.d.comb += [
                self.i.ready.eq(0),
                self.o.valid.eq(1),
                self.o.payload.eq(0),
                self.o.p.data.eq(self._frame(stated).word_select(beat, config.width)),
                self.o.p.keep.eq(-1),
                self.o.p.last.eq(last),
            ]
            with m.If(self.o.ready):
                m.d.sync += beat.eq(Mux(last, 0, beat + 1))

        # ``o`` is free in the next cycle if a frame ends in this one, or none is begun or offered.
        ends = fire(self.o) & self.o.p.last
        free = ends | ~inside & ~self.o.valid
        m.d.sync += inside.eq(~free)
        with m.If(free):
            m.d.sync += [sending.eq(due), stated.eq(paused)]
        return free & due, ends & sending

    def _frame(self, paused: Signal) -> Value:
        """The whole frame. A CRC is linear, so each class flips fixed bits, FCS and all."""

        def bits(only: int | None) -> int:
            states = [index == only for index in range(len(paused))]
            return int.from_bytes(pfc_frame(self.config.source_address, states), "little")

        frame: Value = Const(bits(None), 8 * MIN_FRAME_BYTES)
        for index in range(len(paused)):
            frame ^= Mux(paused[index], bits(index) ^ bits(None), 0)
        return frame
