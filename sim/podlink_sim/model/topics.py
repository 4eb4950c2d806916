"""The topics of ``podlink model``. Each function gives the keys of its ``--json``."""

from dataclasses import asdict
from typing import Any

from .. import analytic
from ..pod.scenario import Scenario
from . import sizing
from .nvlink import GENERATIONS, ROUND_TRIP_NS, efficiency
from .pod import LABEL, predict

Figures = dict[str, Any]


def pod(scenario: Scenario) -> Figures:
    return asdict(predict(scenario))


def size(scenario: Scenario) -> Figures:
    return asdict(sizing.size(scenario))


def link(
    *,
    lanes: int,
    gbaud: float | None = None,
    gbps: float | None = None,
    bits_per_symbol: float = 1,
    coding: float = 1,
    links: int = 1,
) -> Figures:
    """Takes a lane's ``gbaud``, or the ``gbps`` that a link must carry."""
    gbaud = gbaud or analytic.gbaud_needed((gbps or 0) / 8, lanes, bits_per_symbol, coding)
    one_way = analytic.link_bandwidth(lanes, gbaud, bits_per_symbol, coding)
    return {
        "gbaud": gbaud,
        "lane_gbps": 8 * one_way / lanes,
        "link_gbps": 8 * one_way,
        "link_gbytes_per_s": one_way,
        "xpu_gbytes_per_s": links * one_way,
        "xpu_both_ways_gbytes_per_s": 2 * links * one_way,
        "notes": [LABEL],
    }


def flight(
    *, gbps: float, round_trip_ns: float, size: int = 256, buffer_bytes: int | None = None
) -> Figures:
    loop = gbps / 8, round_trip_ns
    figures = {
        "in_flight_bytes": analytic.in_flight(*loop),
        "outstanding": analytic.outstanding(*loop, size),
        "blocking_requests_per_s": analytic.blocking_rate(round_trip_ns),
    }
    if buffer_bytes:
        figures["efficiency"] = analytic.credit_efficiency(buffer_bytes, *loop)
        figures["stall_ns"] = analytic.credit_stall_ns(buffer_bytes, *loop)
    return figures | {"notes": [LABEL]}


def headers(*, header: int, size: int = 256, per_packet: int = 1, command: int = 0) -> Figures:
    share = analytic.header_efficiency(size, header, per_packet, command)
    return {"efficiency": share, "notes": [LABEL]}


def collective(
    *,
    name: str = "all-reduce",
    xpus: int,
    bytes: int,
    gbps: float,
    step_latency_ns: float = 0,
    compute_ms: float = 0,
) -> Figures:
    ns = analytic.collective_ns(name, xpus, bytes, gbps / 8, step_latency_ns)
    figures = {
        "steps": analytic.ring_steps(name, xpus),
        "time_ms": ns / 1e6,
        "algorithm_gbps": 8 * bytes / ns,
        "bus_gbps": 8 * bytes / ns * analytic.bus_factor(name, xpus),
    }
    if compute_ms:
        for key, overlap in ("in_series_ms", 0), ("overlapped_ms", 1):
            figures[key] = analytic.with_compute_ns(ns, 1e6 * compute_ms, overlap) / 1e6
    no_latency = ["A step takes no time beyond its bytes; --step-latency-ns adds some."]
    return figures | {"notes": [*no_latency * (not step_latency_ns), LABEL]}


def nvlink(*, size: int = 256, round_trip_ns: float = ROUND_TRIP_NS, bytes: int = 10**9) -> Figures:
    share, rows = efficiency(size), []
    for each in GENERATIONS:
        goodput = share * each.gbytes_per_s
        ring = "all-reduce", each.domain, bytes, goodput, round_trip_ns / 2
        rows.append(
            asdict(each)
            | {
                "both_ways_gbytes_per_s": 2 * each.gbytes_per_s,
                "goodput_gbytes_per_s": goodput,
                "outstanding": analytic.outstanding(goodput, round_trip_ns, size),
                "all_reduce_ms": analytic.collective_ns(*ring) / 1e6,
            }
        )
    notes = [
        "This is a model from public figures. NVLink has no public specification, and podlink has "
        "no RTL for it.",
        f"Assumed: a round trip of {round_trip_ns:,.10g} ns, and for every generation the first "
        "one's 16-byte flits, with one of header for each 256 bytes.",
        f"The goodput is one way, for writes of {size:,} bytes. The all-reduce is of {bytes:,} "
        "bytes, on a ring of the whole domain.",
        *(f"Generation {each.generation}: {each.remark}." for each in GENERATIONS if each.remark),
    ]
    return {"generations": rows, "efficiency": share, "notes": notes}
