"""The timers and the replay buffer that a scenario's wires ask of an Ethernet pod."""

import math
from dataclasses import dataclass

from podlink_sim.memory import BLOCK_BYTES

from .rules import BadKeyError
from .timing import FRAME_BYTES, Timing

_LINK_CYCLES = 40  # more than two links' pipelines add to an ACK's round trip
_SLOT_CYCLES = 420  # the cores and two packets' line time keep a response slot about this long
_ACK_BYTES = 8192  # the line time of two spacings between ACKs, as one may be lost
_LEAST_REPLAY_TIMER_NS = 1000
_MAX_REPLAY_TIMER = 2**24 - 1
_MAX_TIMEOUT = 2**31 - 1
_STOCK_REPLAY_BYTES = (1 << 15, 1 << 16, 1 << 17, 1 << 18)
_WRITE_BYTES = 300  # about what a largest transaction takes on a wire
_MOST_SLOWDOWN = 20  # a link that replays slow down by more than this counts as broken
_DATA_AGE = 8  # in times to flush; it is a last resort
_MAX_RETRIES = 7
_RETRIES_OVER_LINK_RETRY = 3  # a packet is then lost only with its link


@dataclass(frozen=True)
class EthernetTiming(Timing):
    """All times are in cycles. A key that is 0 is sized from the round trip."""

    @property
    def wires(self) -> int:
        """The delays of one link, there and back."""
        link, switch = self.scenario.link, self.scenario.switch
        return self.cycles(2 * link.delay_ns + switch.extra_latency_ns)

    @property
    def ack_wait(self) -> int:
        """The longest that a healthy link takes to acknowledge a frame."""
        line_time = math.ceil((2 * FRAME_BYTES + _ACK_BYTES) / self.bytes_per_cycle)
        return self.wires + _LINK_CYCLES + line_time

    @property
    def replay_bytes(self) -> int:
        """By default one of a few sizes that keep the line busy, so that a sweep compiles few."""
        needed = self.ack_wait * self.bytes_per_cycle + FRAME_BYTES
        stock = next((n for n in _STOCK_REPLAY_BYTES if n >= needed), _STOCK_REPLAY_BYTES[-1])
        return self.scenario.link.replay_bytes or stock

    @property
    def response_slots(self) -> int:
        """One of a few numbers that cover the memory, and the round trip until data is cleared.

        With reads both ways, that clearing can wait behind all of the far end's data.
        """
        scenario, keys = self.scenario, self.scenario.workload
        held = self.cycles(scenario.round_trip_delay_ns) + self.memory + _SLOT_CYCLES
        needed = held * self.bytes_per_cycle / BLOCK_BYTES
        if keys.op == "read" and keys.pattern in ("exchange", "uniform", "all-to-all"):
            needed = scenario.request_slots
        return next(n for n in (128, 256, 512, 1024) if n >= min(needed, scenario.request_slots))

    @property
    def memory_slots(self) -> int:
        """An RDMA engine's reads in flight: one of two numbers."""
        pulled = self.memory / 2 * self.bytes_per_cycle  # the other access is the target's
        return 64 if pulled <= 48 * BLOCK_BYTES else 256

    @property
    def window(self) -> int:
        """An RDMA engine's packets in flight to one peer."""
        return min(self.scenario.request_slots, 512)

    @property
    def replay_timer(self) -> int:
        sized = max(2 * self.ack_wait, self.cycles(_LEAST_REPLAY_TIMER_NS))
        return self.cycles(self.scenario.link.replay_timer_ns) or min(sized, _MAX_REPLAY_TIMER)

    @property
    def flush_after(self) -> int:
        """The longest outage that link retry rides out."""
        return self.replay_timer * (self.scenario.link.replay_limit + 1)

    @property
    def link_recovery(self) -> int:
        """The longest that link retry holds a frame, until it declares its link dead."""
        return self.flush_after + self.replay_timer if self.scenario.link.retry else 0

    @property
    def retry_limits(self) -> dict[str, int]:
        """The fields of a link's input of that name. A lost signal counts like a silent one."""
        return {
            "replay_cycles": self.replay_timer,
            "replays": self.scenario.link.replay_limit,
            "pcs_lost_cycles": self.flush_after,
            "data_age_cycles": min(_DATA_AGE * self.flush_after, 2**32 - 1),
        }

    def transport_timeout(self, in_flight: int) -> int:
        """The endpoints' timer. It may be shorter if it only resends than if it gives up."""
        if asked := self.scenario.transport.timeout_ns:
            return self.cycles(asked)
        if not self.scenario.retransmits:
            return min(self._slowest(in_flight), _MAX_TIMEOUT)
        queue = in_flight * max(_WRITE_BYTES / self.bytes_per_cycle, self.queue_cycles / 4)
        loaded = (queue + 2 * (self.crossing + self.memory)) * self._slowdown
        return min(math.ceil(loaded) + self.link_recovery, _MAX_TIMEOUT)

    @property
    def retries(self) -> int:
        sized = _RETRIES_OVER_LINK_RETRY if self.scenario.link.retry else _MAX_RETRIES
        return self.scenario.transport.retries or sized

    def deadline(self, in_flight: int) -> int:
        """By when an endpoint has failed a silent peer. The timer doubles with each retry."""
        timeouts = 2 ** (self.retries + 1) if self.scenario.retransmits else 1
        return min(timeouts * self.transport_timeout(in_flight), _MAX_TIMEOUT)

    def check(self) -> None:
        """Raises ``BadKeyError`` for timers that cannot work together."""
        link, transport = self.scenario.link, self.scenario.transport
        if link.retry and not self.ack_wait < self.replay_timer <= _MAX_REPLAY_TIMER:
            raise BadKeyError(
                f"link.replay_timer_ns must be more than {self.ns(self.ack_wait):.10g}, which a "
                f"healthy link can take to acknowledge a frame, and at most "
                f"{self.ns(_MAX_REPLAY_TIMER):.10g}, not {link.replay_timer_ns:.10g}",
                *("link.replay_timer_ns", "link.delay_ns", "link.gbps"),
            )
        if not transport.timeout_ns:
            return
        least = self.link_recovery + self.crossing + self.memory
        if not least < self.cycles(transport.timeout_ns) <= _MAX_TIMEOUT:
            reason = f"an idle round trip can take {self.ns(self.crossing + self.memory):.10g} ns"
            if link.retry:
                reason += (
                    f", and link retry can hold a frame for {self.ns(self.link_recovery):.10g} ns "
                    "more, which is link.replay_timer_ns times (link.replay_limit + 2)"
                )
            raise BadKeyError(
                f"transport.timeout_ns must be more than {self.ns(least):.10g} and at most "
                f"{self.ns(_MAX_TIMEOUT):.10g}, not {transport.timeout_ns:.10g}: {reason}",
                "transport.timeout_ns",
            )

    def _slowest(self, in_flight: int) -> int:
        """More than a transaction can take if no packet is lost."""
        return math.ceil(self.timeout(in_flight) * self._slowdown) + self.link_recovery

    @property
    def _slowdown(self) -> float:
        """What replays and a short replay buffer cost a link."""
        link = self.scenario.link
        if not link.retry:
            return 1
        frame = FRAME_BYTES / self.bytes_per_cycle
        hit = 1 - (1 - link.bit_error_rate) ** (8 * FRAME_BYTES)
        lost = (hit * self.ack_wait + hit**2 * self.replay_timer) / frame
        replays = min((1 + lost) / max(1 - hit, 1e-9), _MOST_SLOWDOWN)
        return replays * max(1, float(self.ack_wait * self.bytes_per_cycle) / self.replay_bytes)
