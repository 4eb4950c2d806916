"""Small combinational helpers."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.utils import ceil_log2


def index_bits(count: int) -> int:
    """Bits that number ``count`` things. Never 0, since Verilog has no empty vector."""
    return max(1, ceil_log2(count))


def view(shape: Any, *, name: str | None = None, reset_less: bool = False) -> Any:
    """A signal of a struct shape, typed so that the checker accepts its fields."""
    return Signal(shape, name=name, reset_less=reset_less, src_loc_at=1)


def reverse_bytes(value: Any) -> Value:
    """Turns a big-endian field into wire order, where byte 0 is the lowest bits, and back."""
    value = Value.cast(value)
    return Cat(value[bit : bit + 8] for bit in reversed(range(0, len(value), 8)))


def low_ones(count: Value, width: int) -> Value:
    """A mask of ``width`` bits whose lowest ``count`` are set."""
    return ~(Const(-1, width).as_unsigned() << count)[:width]


def named(m: Module, value: Any, name: str | None = None) -> Signal:
    """``value`` as a signal. Amaranth writes an expression out again for each use."""
    signal = Signal(Value.cast(value).shape(), name=name, src_loc_at=1)
    m.d.comb += signal.eq(value)
    return signal


def at_most(value: Value, limit: int) -> Value:
    """``value <= limit``, for an unsigned value, as gates: synthesis would spend a carry chain."""
    bound = limit + 1
    if bound >> len(value):
        return Const(1)
    ones = (n for n in range(len(value)) if bound >> n & 1)
    return Cat(value[n:] == (bound >> n) - 1 for n in ones).any()


def less(a: Value, b: Value) -> Value:
    """``a < b``, for unsigned values, as a bare carry chain: synthesis may add an equality test."""
    return (a - b)[-1]


def from_lowest_one(m: Module, mask: Value) -> Value:
    """A mask of the lowest set bit of ``mask``, and of all the bits above it."""
    for level in range(ceil_log2(len(mask))):
        mask = named(m, mask | mask.shift_left(1 << level)[: len(mask)], f"spread{level}")
    return mask


def encode_one_hot(one_hot: Value) -> Value:
    """The index of the only set bit, or 0 if there is none."""
    width = len(one_hot)
    return Cat(
        (one_hot & sum(1 << index for index in range(width) if index >> bit & 1)).any()
        for bit in range(index_bits(width))
    )


def count_low_ones(mask: Value) -> Value:
    """The inverse of :func:`low_ones`."""
    return encode_one_hot(Cat(1, mask) & ~Cat(mask, 0))


def mask_bytes(data: Value, keep: Value) -> Value:
    """``data`` with zeros in the lanes whose ``keep`` bit is clear."""
    return Cat(Mux(keep[lane], data.word_select(lane, 8), 0) for lane in range(len(keep)))
