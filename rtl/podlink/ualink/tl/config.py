"""The transaction layer's parameters."""

from dataclasses import dataclass

from ...lib.config import check_choice, check_power_of_two, check_range

MAX_CREDITS = 1024
"""The most credits of one kind that an end gives, and the least that it can hold."""

_ROWS = {"accelerator": ("dst", "src"), "switch": ("src", "dst"), "direct": ("dst", "dst")}
"""For each role, the id that picks the address cache's row: when sending, and when receiving."""


@dataclass(frozen=True, kw_only=True)
class UalinkTlConfig:
    role: str = "accelerator"  # "accelerator" faces a "switch"; "direct" faces its like
    command_credits: int = 128  # requests that the receiver holds, and responses: 1 to 1,024
    data_credits: int = 256  # 64-byte beats that it holds for each of the two: 4 to 1,024
    send_beats: int = 64  # beats in each of the two send queues: a power of two from 8 to 512
    cache_rows: int = 16  # ids below this get compressed requests: 1 to 1,024, alike at both ends

    def __post_init__(self) -> None:
        check_choice(self, "role", tuple(_ROWS))
        check_range(self, "command_credits", 1, MAX_CREDITS)
        check_range(self, "data_credits", 4, MAX_CREDITS)
        check_power_of_two(self, "send_beats", 8, 512)
        check_range(self, "cache_rows", 1, 1024)

    @property
    def send_row(self) -> str:
        """The field of a request that picks its row in the sender's address cache."""
        return _ROWS[self.role][0]

    @property
    def receive_row(self) -> str:
        """The same in the receiver's."""
        return _ROWS[self.role][1]
