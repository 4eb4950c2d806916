"""What a scenario's wires ask of a UALink link."""

import math
from dataclasses import dataclass

from podlink.ualink import UalinkDlConfig
from podlink.ualink.dl.config import MAX_REPLAY_FLITS

from ..link.sizing import replay_flits_needed, replay_limit, stock_buffer
from .scenario import Scenario
from .timing import Timing

BEAT_BYTES = 64

FLIT_BYTES = 640
_REQUEST_FLITS = 16  # what a replay costs beyond the round trip
_MOST_SLOWDOWN = 20  # a link that replays slow down by more than this counts as broken
_MAX_TIMEOUT = 2**31 - 1


@dataclass(frozen=True)
class LinkTiming:
    scenario: Scenario

    @property
    def delay(self) -> int:
        """The beats that a wire holds, as the mean of both directions."""
        return math.ceil(self.scenario.wire_bytes / BEAT_BYTES)

    @property
    def replay_flits(self) -> int:
        asked = math.ceil(self.scenario.link.replay_bytes / FLIT_BYTES)
        return min(asked, MAX_REPLAY_FLITS) or stock_buffer(self.delay)

    @property
    def replay_limit(self) -> int:
        return replay_limit(self.delay, UalinkDlConfig(replay_flits=self.replay_flits))

    def timeout(self, in_flight: int) -> int:
        """That of any pod, stretched by what replays and a short replay buffer cost."""
        round_trip = replay_flits_needed(self.delay)
        intact = (1 - self.scenario.link.bit_error_rate) ** (8 * FLIT_BYTES)
        # A flit's replay must arrive whole up to the next number in full, 7 flits on.
        replays = 1 + (1 - intact) * (round_trip + _REQUEST_FLITS) / max(intact**7, 1e-9)
        slowdown = min(replays, _MOST_SLOWDOWN) * max(1, round_trip / self.replay_flits)
        return min(math.ceil(Timing(self.scenario).timeout(in_flight) * slowdown), _MAX_TIMEOUT)
