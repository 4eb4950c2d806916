"""The end of priority flow control that obeys pauses."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import count, counter_layout
from ..lib.stream import Stream, packets
from .config import EthernetLinkConfig
from .format import ETHERTYPE_OFFSET
from .pfc_format import ENABLE_OFFSET, HOLD_QUANTA, PFC_SIGNATURE, TIME_BYTES, TIMES_OFFSET
from .scan import beat_position, capture


class PauseReceiver(wiring.Component):
    """Watches the frames on ``i``, and raises a bit of ``stop`` while its class is paused.

    A good PFC frame sets the timers of the classes that it enables, and each ``quantum`` counts
    them down. ``down`` sets them all to ``HOLD_QUANTA``, since a pause may have been lost.

    Latency: 2 cycles from a last beat to ``stop``. Reset: nothing is paused.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        "pfc_received": "good PFC frames received",
        "pfc_stopped": "cycles in which a class was paused",
    }

    i: Stream
    quantum: Signal
    down: Signal
    stop: Signal
    counters: Any

    def __init__(self, config: EthernetLinkConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(packets(config.width, always_ready=True)),
                "quantum": In(1),
                "down": In(1),
                "stop": Out(config.classes),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        position = beat_position(m, self.i)
        signature = capture(m, self.i, position, ETHERTYPE_OFFSET, len(PFC_SIGNATURE))
        enabled = capture(m, self.i, position, ENABLE_OFFSET, 1)
        ended = Signal()
        m.d.sync += ended.eq(self.i.valid & self.i.p.last & ~self.i.p.bad)
        received = ended & (signature == int.from_bytes(PFC_SIGNATURE))

        for index in range(self.config.classes):
            time = capture(m, self.i, position, TIMES_OFFSET + TIME_BYTES * index, TIME_BYTES)
            timer = Signal.like(time, name=f"timer{index}")
            stop = self.stop[index]
            with m.If(self.down):
                m.d.sync += [timer.eq(HOLD_QUANTA), stop.eq(1)]
            with m.Elif(received & enabled[index]):
                m.d.sync += [timer.eq(time), stop.eq(time.any())]
            with m.Elif(self.quantum & stop):
                m.d.sync += [timer.eq(timer - 1), stop.eq(timer != 1)]
        count(m, self.counters.pfc_received, received)
        count(m, self.counters.pfc_stopped, self.stop.any())
        return m
