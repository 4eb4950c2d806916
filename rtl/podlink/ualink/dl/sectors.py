"""Moves sectors within a beat: rotation, masks, and the byte map between halves and the wire.

In most beats the wire has a half-segment one sector up from the bottom. The packer and the unpacker
have a rotator anyway, so they keep each half rotated by that ``skew``, and the byte map is left
with only a few bytes to move.
"""

from collections.abc import Iterator
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from .format import BEAT_BITS, BEAT_BYTES, BEATS, HALF_SECTORS, SECTOR_BITS, SECTORS, sector_offsets

_FIRST_SECTORS = [sum(HALF_SECTORS[:beat]) for beat in range(BEATS)]
_SKEWS = [sector_offsets(first)[0] % BEAT_BYTES // 4 for first in _FIRST_SECTORS]


def skew(beat: Any) -> Value:
    """The lane, 0 or 1, in which ``beat`` has the lowest sector of its half."""
    return ~beat.matches(*(index for index in range(BEATS) if not _SKEWS[index]))


def shortfall(beat: Any) -> Value:
    """The sectors, 0 to 2, that the half in ``beat`` lacks to 16."""
    lacking = [SECTORS - size for size in HALF_SECTORS]
    return Cat(beat.matches(*(n for n in range(BEATS) if lacking[n] & bit)) for bit in (1, 2))


def fills_half(taken: Any, beat: Any) -> Value:
    """Whether ``taken`` sectors, fewer than 16, leave no room in the half in ``beat``."""
    lacking = shortfall(beat)
    return lacking.any() & (taken == SECTORS - 1) | lacking[1] & (taken == SECTORS - 2)


def overruns_half(taken: Any, beat: Any) -> Value:
    """Whether they do not even fit. One sector is then left over."""
    return shortfall(beat)[1] & (taken == SECTORS - 1)


def top_sectors(count: Any) -> Value:
    """One bit for each sector of a TL flit, of which the highest ``count`` are set."""
    return Cat(count.matches(*range(SECTORS - lane, SECTORS)) for lane in range(SECTORS))


def spread(lanes: Value) -> Value:
    """Turns a mask of sectors into a mask of bits."""
    return Cat(Mux(lane, (1 << SECTOR_BITS) - 1, 0) for lane in lanes)


def rotate(m: Module, sectors: Value, amount: Value, stride: int) -> Value:
    """``sectors``, moved up by ``amount`` times ``stride`` lanes."""
    for bit, chosen in enumerate(amount):
        before = Signal(BEAT_BITS, name="rotating")
        m.d.comb += before.eq(sectors)
        sectors = Mux(chosen, before.rotate_left(SECTOR_BITS * stride << bit), before)
    return sectors


def half_to_wire(m: Module, beat: Value, half: Value, previous: Value) -> Signal:
    """The wire's ``beat``, from its skewed half and the one before. Headers are left to fill."""
    wire = Signal(BEAT_BITS)
    m.d.comb += wire.eq(half)
    with m.Switch(beat):
        for index in range(BEATS):
            with m.Case(index):
                m.d.comb += [
                    _byte(wire, offset - index * BEAT_BYTES).eq(_byte(source, place))
                    for source, origin in ((half, index), (previous, index - 1))
                    for place, offset in _moved_bytes(origin)
                    if offset // BEAT_BYTES == index
                ]
    return wire


def wire_to_half(m: Module, beat: Value, wire: Value, following: Value) -> Signal:
    """The skewed half of ``beat``, from that beat of the wire and the one after it."""
    half = Signal(BEAT_BITS)
    m.d.comb += half.eq(wire)
    with m.Switch(beat):
        for index in range(BEATS):
            with m.Case(index):
                for place, offset in _moved_bytes(index):
                    source = wire if offset // BEAT_BYTES == index else following
                    m.d.comb += _byte(half, place).eq(_byte(source, offset % BEAT_BYTES))
    return half


def _moved_bytes(beat: int) -> Iterator[tuple[int, int]]:
    """Each byte of a skewed half that the wire has elsewhere: its place, and its flit offset."""
    for sector in range(HALF_SECTORS[beat] if beat >= 0 else 0):
        lane = (sector + _SKEWS[beat]) % SECTORS
        for byte, offset in enumerate(sector_offsets(_FIRST_SECTORS[beat] + sector)):
            if offset != beat * BEAT_BYTES + 4 * lane + byte:
                yield 4 * lane + byte, offset


def _byte(value: Value, index: int) -> Value:
    return value[8 * index : 8 * index + 8]
