"""What a round trip asks of the replay buffer."""

from podlink.ualink import UalinkDlConfig
from podlink.ualink.dl.config import MAX_REPLAY_FLITS

FLIT_CYCLES = 10
FLIT_BYTES_STORED = 633
MAX_REPLAY_LIMIT = 1023

FULL_RATE = 628 / 640
"""The most TL flits per cycle that the format carries."""

_CORE_CYCLES = 54
"""A flit's time in the buffer with no wire: both cores' pipelines, and the waits for a header."""

_LIMIT_MARGIN = 16  # flit times for the copies of a request, which may be lost
_STOCK_SIZES = (UalinkDlConfig().replay_flits, 128, MAX_REPLAY_FLITS)


def replay_flits_needed(delay: int) -> int:
    """The smallest buffer that keeps the full rate over ``delay`` cycles of wire each way.

    It may be more than the 255 that the sequence numbers allow.
    """
    return -(-(2 * delay + _CORE_CYCLES) // FLIT_CYCLES)


def stock_buffer(delay: int) -> int:
    """One of a few sizes that suits ``delay``, so that a sweep compiles few cores."""
    return next((n for n in _STOCK_SIZES if n >= replay_flits_needed(delay)), MAX_REPLAY_FLITS)


def replay_limit(delay: int, config: UalinkDlConfig) -> int:
    """The core's own limit, unless it would repeat a request before the answer could arrive."""
    round_trip = replay_flits_needed(delay)
    if config.replay_limit >= round_trip + _LIMIT_MARGIN:
        return config.replay_limit
    return min(2 * round_trip, MAX_REPLAY_LIMIT)
