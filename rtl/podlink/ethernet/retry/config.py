"""The sizes of link-level retry, and the limits that can change while it runs."""

from dataclasses import dataclass

from amaranth.lib import data

from ...lib.sequence import SequenceSpace
from .format import SEQUENCE_BITS

RETRY_LIMITS = data.StructLayout(
    {
        "replay_cycles": 24,  # without an acknowledgement, before a replay
        "replays": 8,  # without progress, before a flush
        "data_age_cycles": 32,  # without progress, before a flush
        "pcs_lost_cycles": 32,  # of ``phy_down``, before a flush
    }
)
"""A field that is 0 has the value in ``DEFAULT_LIMITS``."""

DEFAULT_LIMITS = {
    "replay_cycles": 2048,
    "replays": 8,
    "data_age_cycles": 131072,
    "pcs_lost_cycles": 20480,
}

ENDLESS_REPLAYS = 255
"""As ``replays``: their number never causes a flush."""

ROOM_LAG = 2
"""Beats, each perhaps a frame, that may be stored before the test for room has seen them."""


@dataclass(frozen=True, kw_only=True)
class RetryConfig:
    """A link derives this from its own config. The proofs make far smaller ones."""

    width: int  # bits per beat
    store_beats: int  # the replay store
    store_frames: int  # the most frames that may be unacknowledged
    frame_beats: int  # of a largest frame
    spacing_beats: int  # link time between two ACKs
    registered: bool = False  # whether received frames pass a register
    discards: bool = True  # whether a link that stays down becomes dead
    sequence_bits: int = SEQUENCE_BITS

    @property
    def numbers(self) -> SequenceSpace:
        return SequenceSpace(self.sequence_bits)
