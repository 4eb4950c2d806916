"""What a transaction costs on UALink."""

from ..link.sizing import FULL_RATE, replay_flits_needed
from ..pod.ualink_timing import BEAT_BYTES, FLIT_BYTES, LinkTiming
from .traffic import UPLI_SLOTS, Traffic

_HALF_FLIT = BEAT_BYTES // 2

# Bytes of control halves, with the sectors that credits and packing take. Fitted to the RTL.
_REQUEST, _PARTIAL_WRITE, _PARTIAL_READ, _RESPONSE = 9.2, 18.4, 24, 4.6

# A round trip's cycles in pipelines and for each beat, and its waits for DL flits. Fitted too.
_PIPELINE_CYCLES, _BEAT_CYCLES, _FLITS = 135, 5, 5.5
_LINE_COPIES = 3.1  # how often it waits for its data to cross a wire
_CREDIT_CYCLES, _CREDIT_FLITS = 46, 3
_CREDIT_SPARE = 1.15  # credits return in batches
_CHECKED_FLITS = 3  # a replay is lost if one of about so many of its flits is hit


class UalinkModel:
    """As ``EthernetModel``. The packer fills what it can at any load, so packing has no part."""

    most_packed, queued = 1, 10

    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.scenario = traffic, traffic.scenario
        self._beats, self._flit = traffic.beats(traffic.size), FLIT_BYTES / traffic.rate
        self._timing = LinkTiming(self.scenario)

    def idle_cycles(self) -> float:
        data = (
            _BEAT_CYCLES * self._beats + _LINE_COPIES * BEAT_BYTES * self._beats / self.traffic.rate
        )
        return _PIPELINE_CYCLES + data + _FLITS * self._flit

    def line_cycles(self, packed: float) -> float:
        traffic, data = self.traffic, BEAT_BYTES * self._beats
        is_whole = data == traffic.size
        if traffic.reads:
            # A control half of requests alone has no data to fill its flit.
            request = (_REQUEST if is_whole else _PARTIAL_READ) * (1 + 0.5 / self._beats)
            wire = traffic.busiest(request, _RESPONSE + data)
        else:
            request = _REQUEST if is_whole else _PARTIAL_WRITE + _HALF_FLIT
            wire = traffic.busiest(request + data, _RESPONSE)
        return wire / (FULL_RATE * traffic.rate)

    def limits(self, round_trip: float) -> dict[str, float]:
        credits = self.scenario.switch.buffer_bytes // BEAT_BYTES
        short = replay_flits_needed(self._timing.delay) / self._timing.replay_flits
        return {
            "slots": self.traffic.memory / UPLI_SLOTS,
            "switch.buffer_bytes": self._credit_loop * self._beats / credits,
            "link.replay_bytes": self.line_cycles(1) * short * (short > 1),
        }

    def window_cycles(self, round_trip: float, spacing: float) -> float:
        return 0

    def kept_share(self, round_trip: float) -> float:
        intact = (1 - self.scenario.link.bit_error_rate) ** (8 * FLIT_BYTES)
        lost = (1 - intact) * replay_flits_needed(self._timing.delay)
        return 1 / (1 + lost / max(intact**_CHECKED_FLITS, 1e-12))

    def needs(self, cycles: float) -> tuple[float, float]:
        buffer = _CREDIT_SPARE * BEAT_BYTES * self._beats * self._credit_loop / cycles
        return buffer, FLIT_BYTES * replay_flits_needed(self._timing.delay)

    @property
    def _credit_loop(self) -> float:
        return self.traffic.wires + _CREDIT_CYCLES + _CREDIT_FLITS * self._flit
