"""Packet streams, and the register slice that separates cores."""

from typing import Any, TypeAlias

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .bits import view

Stream: TypeAlias = Any
"""A ``stream.Interface``, for annotations. The checker cannot see a payload's fields."""


def beat_layout(width: int, **sideband: Any) -> data.StructLayout:
    """One beat of a packet.

    Byte 0 is ``data[:8]``. ``keep`` is all ones, except on a ``last`` beat, where it is contiguous
    from bit 0 and not empty. ``bad`` counts on a last beat and marks the whole packet. Sideband
    fields count on a first beat.
    """
    return data.StructLayout({"data": width, "keep": width // 8, "last": 1, "bad": 1, **sideband})


def packets(width: int, *, always_ready: bool = False, **sideband: Any) -> stream.Signature:
    """The signature of a stream of :func:`beat_layout` beats."""
    return stream.Signature(beat_layout(width, **sideband), always_ready=always_ready)


def channel(layout: Any, name: str) -> Stream:
    """A stream inside a module."""
    return stream.Signature(layout).create(path=(name,))


def fire(port: Any) -> Any:
    """High in a cycle in which ``port`` transfers a beat."""
    return port.valid & port.ready


def stalled(port: Any) -> Any:
    """High in a cycle in which ``port`` offers a beat that is not taken."""
    return port.valid & ~port.ready


def forward(m: Module, source: Stream, sink: Stream) -> None:
    """Joins two streams, whether they belong to submodules or to the component itself."""
    m.d.comb += [sink.valid.eq(source.valid), sink.payload.eq(source.payload)]
    if isinstance(source.ready, Signal):
        m.d.comb += source.ready.eq(sink.ready)


def first_beat(m: Module, port: Stream) -> Signal:
    """High while the next beat of ``port`` begins a packet."""
    first = Signal(init=1)
    with m.If(fire(port)):
        m.d.sync += first.eq(port.p.last)
    return first


class SkidBuffer(wiring.Component):
    """A register slice: ``o`` and ``i.ready`` all come from registers.

    Latency: 1 cycle. Throughput: 1 beat per cycle. Reset: both entries are emptied.
    """

    i: Stream
    o: Stream

    def __init__(self, shape: Any) -> None:
        self.shape = shape
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        front = view(self.shape, reset_less=True)
        spare = view(self.shape, reset_less=True)
        spare_used = Signal()
        m.d.comb += [self.i.ready.eq(~spare_used), self.o.payload.eq(front)]

        with m.If(~spare_used):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(~stalled(self.o)):
            m.d.sync += [self.o.valid.eq(spare_used | self.i.valid), spare_used.eq(0)]
            with m.If(spare_used):
                m.d.sync += front.eq(spare)
            with m.Else():
                m.d.sync += front.eq(self.i.payload)
        with m.Elif(self.i.valid):
            m.d.sync += spare_used.eq(1)
        return m


def register(m: Module, source: Stream) -> Stream:
    """``source``, one cycle later. Half a :class:`SkidBuffer`: ``ready`` passes through."""
    delayed: Stream = stream.Signature(source.payload.shape()).create(path=("delayed",))
    payload = view(source.payload.shape(), name="delayed", reset_less=True)
    m.d.comb += [source.ready.eq(delayed.ready | ~delayed.valid), delayed.payload.eq(payload)]
    with m.If(source.ready):
        m.d.sync += [delayed.valid.eq(source.valid), payload.eq(source.payload)]
    return delayed


def register_ready(m: Module, source: Stream) -> Stream:
    """``source``, with no delay, and room for one beat so that its ``ready`` is a register."""
    passed: Stream = stream.Signature(source.payload.shape()).create(path=("passed",))
    spare = view(source.payload.shape(), reset_less=True)
    spare_used = Signal()
    m.d.comb += [
        source.ready.eq(~spare_used),
        passed.valid.eq(spare_used | source.valid),
        passed.payload.eq(Mux(spare_used, spare, source.payload)),
    ]
    m.d.sync += [spare.eq(passed.payload), spare_used.eq(stalled(passed))]
    return passed
