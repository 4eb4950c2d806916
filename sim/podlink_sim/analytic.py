"""The arithmetic of links, buffers and collectives. Rates are GB/s one way, or bytes per ns."""

import math

COLLECTIVES = {"all-reduce": 2, "all-gather": 1, "reduce-scatter": 1, "all-to-all-uneven": 1}
"""How many times each passes round a ring, or sends to every other XPU."""


def link_bandwidth(
    lanes: int, gbaud: float, bits_per_symbol: float = 1, coding: float = 1
) -> float:
    """``coding`` is the share of the line's bits that are data, such as 8 / 10."""
    return lanes * gbaud * bits_per_symbol * coding / 8


def gbaud_needed(
    bandwidth: float, lanes: int, bits_per_symbol: float = 1, coding: float = 1
) -> float:
    """The least symbol rate at which so many lanes give ``bandwidth``."""
    return bandwidth / link_bandwidth(lanes, 1, bits_per_symbol, coding)


def in_flight(bandwidth: float, round_trip_ns: float) -> float:
    """The bytes that keep a link busy: the least for a buffer that credits or replays cover."""
    return bandwidth * round_trip_ns


def outstanding(bandwidth: float, round_trip_ns: float, size: int = 256) -> int:
    """The requests that hold those bytes."""
    return math.ceil(round(in_flight(bandwidth, round_trip_ns) / size, 9))


def blocking_rate(round_trip_ns: float) -> float:
    """Requests per second, one at a time."""
    return 1e9 / round_trip_ns


def credit_efficiency(buffer_bytes: float, bandwidth: float, round_trip_ns: float) -> float:
    """The share of the bandwidth that so much credit allows."""
    return min(1, buffer_bytes / in_flight(bandwidth, round_trip_ns))


def credit_stall_ns(buffer_bytes: float, bandwidth: float, round_trip_ns: float) -> float:
    """How long a sender waits in each round trip."""
    return max(0, round_trip_ns - buffer_bytes / bandwidth)


def header_efficiency(size: int, header: float, per_packet: int = 1, command: float = 0) -> float:
    """The data's share of a packet with one ``header``, and a ``command`` ahead of each store."""
    return per_packet * size / (per_packet * (size + command) + header)


def steps_ns(steps: int, step_bytes: float, bandwidth: float, step_latency_ns: float = 0) -> float:
    """The time of so many steps, one after another."""
    return steps * (step_bytes / bandwidth + step_latency_ns)


def ring_steps(collective: str, xpus: int) -> int:
    return COLLECTIVES[collective] * (xpus - 1)


def collective_ns(
    collective: str, xpus: int, size: float, bandwidth: float, step_latency_ns: float = 0
) -> float:
    """Round a ring. ``size`` is the whole buffer of each XPU, and a step moves one XPU's share."""
    return steps_ns(ring_steps(collective, xpus), size / xpus, bandwidth, step_latency_ns)


def bus_factor(collective: str, xpus: int) -> float:
    """Bus bandwidth over algorithm bandwidth, as nccl-tests defines them."""
    return ring_steps(collective, xpus) / xpus


def with_compute_ns(communication_ns: float, compute_ns: float, overlap: float = 0) -> float:
    """``overlap`` is the share of the shorter of the two that runs beside the longer."""
    return communication_ns + compute_ns - overlap * min(communication_ns, compute_ns)
