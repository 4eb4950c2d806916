"""Priority flow control: both directions of one end of a link."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import counter_layout, gather
from ..lib.stream import Stream, forward, packets
from .config import EthernetLinkConfig
from .credit_receiver import held_layout
from .pfc_format import QUANTUM_BYTES
from .pfc_headroom import RATE_BITS, default_threshold
from .pfc_receiver import PauseReceiver
from .pfc_sender import PauseSender


class PfcInput(data.Struct):
    """A link's ``pfc`` input, as :func:`pfc_settings` works it out. 0 means the default."""

    threshold: unsigned(16)  # beats in a class's buffer at which it is paused
    rate: unsigned(RATE_BITS)  # the line rate over the datapath's; by default they are equal


class Pfc(wiring.Component):
    """Pauses the far end's classes by ``held``, and this end's on ``stop`` as the far end asks.

    ``i`` and ``o`` have the signature ``frames``, and stand last before the PHY. ``received``
    watches every frame that arrives, once its FCS is checked. ``down`` is a loss of signal.

    Latency: none from ``i`` to ``o``. Reset: nothing is paused, and the far end is told so.
    """

    COUNTERS: ClassVar = PauseSender.COUNTERS | PauseReceiver.COUNTERS

    i: Stream
    o: Stream
    received: Stream
    held: Any
    settings: Any
    down: Signal
    stop: Signal
    counters: Any

    def __init__(self, config: EthernetLinkConfig, frames: wiring.Signature) -> None:
        self.config, self._frames = config, frames
        self._threshold = default_threshold(config)  # which refuses too small a buffer
        super().__init__(
            {
                "i": In(frames),
                "o": Out(frames),
                "received": In(packets(config.width, always_ready=True)),
                "held": In(held_layout(config.classes)),
                "settings": In(PfcInput),
                "down": In(1),
                "stop": Out(config.classes),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sender = sender = PauseSender(self.config, self._frames)
        m.submodules.receiver = receiver = PauseReceiver(self.config)
        forward(m, self.i, sender.i)
        forward(m, sender.o, self.o)
        forward(m, self.received, receiver.i)
        m.d.comb += [sender.held.eq(self.held), self.stop.eq(receiver.stop)]
        given = self.settings.threshold
        threshold = Signal.like(given, init=self._threshold)
        m.d.sync += threshold.eq(Mux(given.any(), given, self._threshold))
        m.d.comb += sender.threshold.eq(threshold)

        quantum = self._keep_time(m)
        for part in sender, receiver:
            m.d.comb += [part.quantum.eq(quantum), part.down.eq(self.down)]
        gather(m, self.counters, sender, receiver)
        return m

    def _keep_time(self, m: Module) -> Signal:
        """A pulse for each quantum of link time."""
        rate = self.settings.rate
        step = Signal(RATE_BITS + 1)
        phase = Signal(range(QUANTUM_BYTES // self.config.lanes << RATE_BITS))
        quantum = Signal()
        m.d.sync += [step.eq(Cat(rate, rate == 0)), Cat(phase, quantum).eq(phase + step)]
        return quantum
