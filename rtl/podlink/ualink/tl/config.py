"""The transaction layer's parameters."""

from dataclasses import dataclass

from ...lib.config import check_power_of_two, check_range

MAX_CREDITS = 4096


@dataclass(frozen=True, kw_only=True)
class UalinkTlConfig:
    command_credits: int = 128  # requests that the receiver holds, and responses: 1 to 4,096
    data_credits: int = 256  # 64-byte beats that it holds for each of the two: 4 to 4,096
    send_beats: int = 64  # beats in each of the two send queues: a power of two from 8 to 512
    cache_rows: int = 16  # ids below this get compressed requests: 1 to 1,024, alike at both ends

    def __post_init__(self) -> None:
        check_range(self, "command_credits", 1, MAX_CREDITS)
        check_range(self, "data_credits", 4, MAX_CREDITS)
        check_power_of_two(self, "send_beats", 8, 512)
        check_range(self, "cache_rows", 1, 1024)

    @property
    def most_credits(self) -> int:
        """The sender can hold at least this many of each kind. It ignores a partner's excess."""
        return max(1024, self.command_credits, self.data_credits)
