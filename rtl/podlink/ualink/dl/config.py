"""The data link layer's parameters, and the defaults of its settings."""

from dataclasses import dataclass

from ...lib.config import WIDTHS, check_choice, check_power_of_two, check_range

MAX_REPLAY_FLITS = 255
"""The window: less than half of the 511 sequence numbers."""

FULL_RATE = 31250
"""The TL rate that stands for one TL flit in every beat: 1562.5 MHz in units of 50 kHz."""

ACK_TIMEOUT = 40_000
"""Flit times in 1 ms at 200 Gb/s."""

SILENCE_LIMIT = 128
"""Flit times without an intact flit. Traffic held up for so long is far from its own time-out."""

ANSWER_TIMEOUT = 1024
"""Flits to wait for a step in opening the TL's channel: twice the longest round trip."""

FOREIGN_ACKS = 32
"""Acks out of range, while that channel opens, that show a partner in another connection."""

INTERLEAVE = 4
"""Flits in an FEC interleave group."""


@dataclass(frozen=True, kw_only=True)
class UalinkDlConfig:
    replay_flits: int = 48  # DL flits in the replay buffer, 1 to 255: the round trip, for full rate
    phy_width: int = 512  # bits per PHY beat: 64, 128, 256 or 512
    uart_words: int = 128  # 32-bit words in each UART buffer: a power of two from 2 to 2,048

    def __post_init__(self) -> None:
        check_range(self, "replay_flits", 1, MAX_REPLAY_FLITS)
        check_choice(self, "phy_width", WIDTHS)
        check_power_of_two(self, "uart_words", 2, 2048)

    @property
    def replay_limit(self) -> int:
        """Flit times before a replay request is repeated: twice the buffer's round trip."""
        return max(50, 2 * self.replay_flits)
