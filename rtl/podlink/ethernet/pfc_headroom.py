"""How much of a buffer priority flow control must keep free, worked out from the link.

Sizes are counted in beats, as a client buffers them, so a frame's last beat counts whole.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from .config import (
    CLIENT_PIPELINE_BEATS,
    CUT_THROUGH_BEATS,
    OVERFLOW_BEATS,
    STOP_SLACK,
    EthernetLinkConfig,
)
from .format import FCS_BYTES, MIN_FRAME_BYTES, ORDERED_SET_BYTES, ORDERED_SET_SPACING
from .pfc_format import COPIES

RATE_BITS = 16
"""``rate`` is the line rate over the datapath's, in units of 2 ** -RATE_BITS."""

DEFAULT_ROUND_TRIP = 48
"""The cycles of cable and PHYs, there and back, that the built-in threshold allows for."""

SEND_CYCLES = 3
"""From ``held`` reaching the threshold to a PFC frame on ``phy_o``, if that is free."""

LEAST_THRESHOLD_BYTES = 1024

_MOST_GAP, _LEAST_GAP = 20, 9  # wire bytes between frames, with the preamble
_PHY_CYCLES = 4  # a PHY takes a beat up to two cycles ahead of the wire, at each end


@dataclass(frozen=True, kw_only=True)
class PfcSettings:
    """What one end of a link needs. ``threshold`` and ``rate`` go on its ``pfc`` input."""

    headroom: int  # bytes that can still arrive once a class's buffer has reached the threshold
    threshold: int  # beats
    rate: int


def arrival_cycles(link: EthernetLinkConfig) -> int:
    """The most cycles from a beat on ``phy_i`` to ``o``."""
    return link.stages + 1 + (link.retry and link.registered)


def receive_cycles(link: EthernetLinkConfig) -> int:
    """The cycles from a PFC frame's last beat on ``phy_i`` to ``stop``."""
    return link.fcs_latency + link.registered + 2


def headroom_bytes(
    link: EthernetLinkConfig,
    peer: EthernetLinkConfig,
    *,
    bytes_per_cycle: float | Fraction,
    round_trip_cycles: float,
) -> int:
    """The most that ``peer`` can add to a buffer behind ``link``, once that is at its threshold.

    ``round_trip_cycles`` covers the cable and the PHYs, there and back.
    """
    # A largest frame delays the pause, and all but its last copy may be lost.
    frames = [link.max_frame_bytes] + [MIN_FRAME_BYTES] * COPIES
    waiting = sum(max(_wire_bytes(size) / bytes_per_cycle, link.beats(size)) for size in frames)
    reacting = arrival_cycles(link) + SEND_CYCLES + _PHY_CYCLES + receive_cycles(peer)
    cycles = waiting + round_trip_cycles + reacting
    on_wire = math.ceil(cycles * min(1, bytes_per_cycle * _beats_per_byte(link)))

    # Then the peer sends what it has queued, and its client ends what it has begun.
    least = peer.beats(MIN_FRAME_BYTES - FCS_BYTES)  # what one beat of a client can be padded to
    begun = (STOP_SLACK + 1) * least + peer.beats(peer.max_frame_bytes - FCS_BYTES)
    queued = on_wire + _queued_beats(peer, begun)
    return (CLIENT_PIPELINE_BEATS + OVERFLOW_BEATS + queued + begun) * link.lanes


def pfc_settings(
    link: EthernetLinkConfig,
    peer: EthernetLinkConfig,
    *,
    bytes_per_cycle: float | Fraction,
    round_trip_cycles: float,
) -> PfcSettings:
    """The highest threshold at which ``link`` drops nothing that ``peer`` sends.

    Raises ``ValueError`` if its buffer has too little room for the headroom.
    """
    if not 0 < bytes_per_cycle <= link.lanes or round_trip_cycles < 0:
        raise ValueError(
            f"PFC needs a line rate above 0 and of at most {link.lanes} bytes a cycle, and a round "
            f"trip of at least 0 cycles, not {bytes_per_cycle} and {round_trip_cycles}"
        )
    headroom = headroom_bytes(
        link, peer, bytes_per_cycle=bytes_per_cycle, round_trip_cycles=round_trip_cycles
    )
    threshold = _threshold(link, headroom, round_trip_cycles)
    default_threshold(link)  # without which the link cannot be built
    rate = math.ceil(Fraction(bytes_per_cycle) / link.lanes * (1 << RATE_BITS))
    return PfcSettings(
        headroom=headroom,
        threshold=threshold,
        rate=rate % (1 << RATE_BITS),  # 0 is the datapath's rate
    )


def default_threshold(link: EthernetLinkConfig) -> int:
    """The threshold for a short cable at any rate, to a like link that may or may not cut through.

    Raises ``ValueError`` as :func:`pfc_settings` does.
    """
    worst_rate = 1 / _beats_per_byte(link)  # the slowest that can fill a beat in every cycle
    headroom = max(
        headroom_bytes(
            link,
            replace(link, start_beats=beats),
            bytes_per_cycle=worst_rate,
            round_trip_cycles=DEFAULT_ROUND_TRIP,
        )
        for beats in (0, CUT_THROUGH_BEATS)
    )
    return _threshold(link, headroom, DEFAULT_ROUND_TRIP)


def _threshold(link: EthernetLinkConfig, headroom: int, round_trip_cycles: float) -> int:
    least = headroom + LEAST_THRESHOLD_BYTES
    if link.buffer_bytes < least:
        raise ValueError(
            f"buffer_bytes must be at least {least} with PFC, not {link.buffer_bytes}: a round "
            f"trip of {math.ceil(round_trip_cycles)} cycles and frames of up to "
            f"{link.max_frame_bytes} bytes need {headroom} bytes of headroom, above a threshold "
            f"of at least {LEAST_THRESHOLD_BYTES}"
        )
    return (link.buffer_bytes - headroom) // link.lanes


def _wire_bytes(size: int) -> int:
    return size + _MOST_GAP + ORDERED_SET_BYTES * -(-size // ORDERED_SET_SPACING)


def _beats_per_byte(link: EthernetLinkConfig) -> Fraction:
    """The most beats of buffer for a byte of wire: short frames that just start a last beat."""
    sizes = range(MIN_FRAME_BYTES, 2 * MIN_FRAME_BYTES + 1)
    worst = max(Fraction(link.beats(size - FCS_BYTES), size + _LEAST_GAP) for size in sizes)
    return max(worst, Fraction(1, link.lanes))


def _queued_beats(peer: EthernetLinkConfig, begun: int) -> int:
    """What ``peer`` can hold between ``i`` and ``phy_o``, ahead of the ``begun`` beats."""
    if peer.start_beats:
        return max(0, peer.fifo_beats - begun)  # its own ``stop`` keeps room for those
    least = peer.beats(MIN_FRAME_BYTES - FCS_BYTES)
    return (1 << (peer.fifo_beats - 1).bit_length()) + (peer.stages + 2) * least
