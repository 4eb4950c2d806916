"""Puts the model's figures into words."""

import textwrap
from collections.abc import Iterator
from typing import Any

from ..columns import columns
from .topics import Figures

_WIDTH = 92
_WORDS = {  # a label and a unit for each key
    "idle_cycles": ("idle round trip", "cycles"),
    "idle_ns": ("", "ns"),
    "latency_ns": ("at this load", "ns"),
    "efficiency": ("efficiency", "%"),
    "goodput_gbps": ("goodput", "Gb/s per sender"),
    "steady_efficiency": ("in an endless run", "%"),
    "limit": ("limited by", ""),
    "replay_bytes": ("replay buffer", "bytes for each link"),
    "buffer_bytes": ("receive buffer", "bytes for each input and class"),
    "credits": ("credits", "of 64 bytes"),
    "outstanding": ("outstanding", "requests"),
    "full_efficiency": ("full rate", "%"),
    "settings": ("for a run", ""),
    "gbaud": ("a lane", "GBd"),
    "lane_gbps": ("", "Gb/s of data"),
    "link_gbps": ("a link, one way", "Gb/s"),
    "link_gbytes_per_s": ("", "GB/s"),
    "xpu_gbytes_per_s": ("an XPU, one way", "GB/s"),
    "xpu_both_ways_gbytes_per_s": ("both ways", "GB/s"),
    "in_flight_bytes": ("in flight", "bytes, which credits and a replay buffer must cover"),
    "blocking_requests_per_s": ("one at a time", "requests per second"),
    "stall_ns": ("stalled", "ns in each round trip"),
    "steps": ("steps", ""),
    "time_ms": ("time", "ms"),
    "algorithm_gbps": ("algorithm bandwidth", "Gb/s"),
    "bus_gbps": ("bus bandwidth", "Gb/s"),
    "in_series_ms": ("after compute", "ms in all"),
    "overlapped_ms": ("beside compute", "ms in all"),
}
_NVLINK = {
    "generation": "NVLink\n(model)",
    "gpu": "\nGPU",
    "lanes": "\nlanes",
    "lane_gbps": "Gb/s\na lane",
    "link_gbytes_per_s": "GB/s\na link",
    "links": "\nlinks",
    "both_ways_gbytes_per_s": "GB/s\nboth ways",
    "switch_ports": "switch\nports",
    "domain": "\ndomain",
    "goodput_gbytes_per_s": "goodput\nGB/s",
    "outstanding": "in\nflight",
    "all_reduce_ms": "all-reduce\nms",
}


def describe(figures: Figures) -> Iterator[str]:
    """The lines of ``podlink model``."""
    if generations := figures.get("generations"):
        rows = ([_plain(row[key]) for key in _NVLINK] for row in generations)
        yield from [*columns(list(_NVLINK.values()), rows), ""]
    for key, value in figures.items():
        if key in _WORDS and value is not None:
            label, unit = _WORDS[key]
            yield (
                f"{label:<21}"
                + (f"{value:.1%}" if unit == "%" else f"{_plain(value)} {unit}").strip()
            )
    yield ""
    yield from (textwrap.fill(note, _WIDTH) for note in figures["notes"])


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"--set {key}={each}" for key, each in value.items())
    if isinstance(value, int | float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    return "-" if value is None else value
