"""Follows a burst beat by beat, as W and R must."""

from typing import Any

from amaranth.hdl import Module, Value
from amaranth.lib import data

from ...lib.bits import low_ones, view
from ...lib.stream import Stream, channel, fire
from .config import BLOCK_BITS, AxiBridgeConfig
from .signals import PAGE_BITS


def lanes_from(first: Value, last: Value, lanes: int) -> Value:
    """A mask of the lanes from ``first`` to ``last``, with both."""
    return ~low_ones(first, lanes) & ~(~low_ones(last, lanes) << 1)[:lanes]


def after(offset: Value, within: Value, wrap: Value) -> Value:
    """The offset that follows the aligned span ``within`` around ``offset``."""
    return offset & ~wrap | ((offset | within) + 1) & wrap


def walk(m: Module, config: AxiBridgeConfig, bursts: Stream) -> Stream:
    """An entry for each beat of ``bursts``, whose payload has a ``path``. There are no gaps.

    A *piece* is the beats that make one transaction, and a *word* those that make one beat of it.
    """
    layout: dict[str, Any] = {"burst": bursts.p.shape(), "lanes": config.lanes}
    layout |= {"offset": PAGE_BITS, "top": BLOCK_BITS}  # of the first byte, and of the last
    layout |= {"last": 1, "ends_piece": 1, "ends_word": 1}
    beats = channel(data.StructLayout(layout), "beats")
    burst = view(bursts.p.shape(), name="walked", reset_less=True)
    last = view(1, reset_less=True)
    path, beat, lane_bits = burst.path, beats.p, config.lane_bits

    m.d.comb += bursts.ready.eq(~beats.valid | beats.ready & last)
    with m.If(bursts.ready):
        m.d.sync += [
            beats.valid.eq(bursts.valid),
            burst.eq(bursts.p),
            last.eq(bursts.p.path.length == 0),
        ]
    with m.Elif(fire(beats)):
        m.d.sync += [
            path.offset.eq(after(path.offset, path.unit, path.wrap)),
            path.length.eq(path.length - 1),
            last.eq(path.length == 1),
        ]

    m.d.comb += [
        beat.burst.eq(burst),
        beat.offset.eq(path.offset),
        beat.top.eq(path.offset | path.unit),
        beat.lanes.eq(lanes_from(path.offset[:lane_bits], beat.top[:lane_bits], config.lanes)),
        beat.last.eq(last),
        beat.ends_piece.eq(last | (beat.top | ~path.piece).all()),
        beat.ends_word.eq(last | (beat.top | ~path.piece)[:lane_bits].all()),
    ]
    return beats
