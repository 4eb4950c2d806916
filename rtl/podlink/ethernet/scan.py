"""Follows a frame as it passes: its fields and its cost."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from ..lib.stream import Stream, fire
from .format import CREDIT_BYTES, MIN_FRAME_BYTES


def beat_position(m: Module, port: Stream, size: int = MIN_FRAME_BYTES) -> Signal:
    """Bit n is high while ``port`` is at beat n of a frame. It covers the first ``size`` bytes."""
    position = Signal(-(-size // len(port.p.keep)), init=1)
    with m.If(fire(port)):
        m.d.sync += position.eq(Mux(port.p.last, 1, position << 1))
    return position


def shorter_than(m: Module, port: Stream, size: int) -> Value:
    """On a last beat of ``port``: whether the frame has fewer than ``size`` bytes."""
    beat, lane = divmod(size - 1, len(port.p.keep))  # of the byte that makes it long enough
    reached = Signal(beat + 2, init=1)  # bit n: this is beat n, or a later one
    with m.If(fire(port)):
        m.d.sync += reached.eq(Mux(port.p.last, 1, Cat(1, reached)))
    return ~reached[beat] | ~reached[beat + 1] & ~port.p.keep[lane]


def capture(m: Module, port: Stream, position: Signal, offset: int, size: int) -> Value:
    """A big-endian field of the frames on ``port``, from the cycle after it passes."""
    field = Signal(8 * size, name=f"bytes_at_{offset}", reset_less=True)
    for index in range(size):
        beat, lane = divmod(offset + index, len(port.p.keep))
        with m.If(fire(port) & position[beat]):
            m.d.sync += field.word_select(size - 1 - index, 8).eq(port.p.data.word_select(lane, 8))
    return field


def starts_credit(m: Module, port: Stream) -> Value:
    """High while the beat on ``port`` is the first of those that one credit pays for."""
    beats = CREDIT_BYTES // len(port.p.keep)
    if beats == 1:
        return Const(1)
    phase = Signal(beats, init=1)
    with m.If(fire(port)):
        m.d.sync += phase.eq(Mux(port.p.last, 1, Cat(phase[-1], phase[:-1])))
    return phase[0]
