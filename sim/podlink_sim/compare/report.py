"""Puts a comparison into words and tables, for the terminal and for the page."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from ..columns import columns
from ..memory import BLOCK_BYTES
from .result import Comparison, Row

_WIDTH = 92


@dataclass(frozen=True)
class Table:
    caption: str
    headings: list[str]  # of two lines each
    rows: list[list[str]]


def held_equal(comparison: Comparison) -> str:
    gbps, clock, delay, extra, memory, buffer, replay, in_flight = comparison.conditions.values()
    return (
        f"Links of {gbps:.10g} Gb/s and {delay:.10g} ns, a clock of {clock:.10g} MHz, "
        + f"{extra:.10g} ns more in the switch, " * bool(extra)
        + f"memory of {memory:.10g} ns; buffers of {buffer:,} bytes, replay buffers of {replay:,}, "
        f"and at most {in_flight // BLOCK_BYTES:,} transactions, or {in_flight:,} bytes, in flight."
        + "".join(f" {key} = {str(value).lower()}." for key, value in comparison.settings.items())
    )


def tables(comparison: Comparison) -> list[Table]:
    fabrics = comparison.fabrics.items()
    return [
        Table(
            "Measured on the RTL. The round trips and the pair are of 256 bytes between two XPUs. "
            f"The workload is {comparison.workload}.",
            [
                *("\nfabric", "idle write\nns", "idle read\nns", "pair\n% of line"),
                *("workload\n% of line", "median\nns", "p99\nns"),
            ],
            [[name, *_measured(row)] for name, row in fabrics],
        ),
        Table(
            "From the model: the least that keeps that pair at its full rate.",
            ["\nfabric", "replay\nbytes", "buffer\nbytes", "\noutstanding"],
            [[name, *_least(row)] for name, row in fabrics],
        ),
        *[
            Table(
                "Synthesised to generic gates, with each RAM outside. A switch has two ports here.",
                [
                    *("\nfabric", "endpoint\ngates", "\nflip-flops", "\nRAM bytes"),
                    *("switch port\ngates", "\nflip-flops", "\nRAM bytes"),
                ],
                [[name, *_area(row)] for name, row in fabrics],
            )
        ]
        * ("area" in comparison.plots),
    ]


def report(comparison: Comparison) -> Iterator[str]:
    """The lines of ``podlink compare``."""
    yield textwrap.fill(f"Held equal: {held_equal(comparison)}", _WIDTH)
    for table in tables(comparison):
        yield from [
            "",
            textwrap.fill(table.caption, _WIDTH),
            "",
            *columns(table.headings, table.rows),
        ]
    yield ""
    failures = (f"FAILED: {problem}" for problem in comparison.problems)
    yield from (textwrap.fill(text, _WIDTH) for text in [*failures, *comparison.notes])
    yield f"The plots are in {comparison.output}"


def _measured(row: Row) -> list[str]:
    shares = ["-" if n is None else f"{100 * n:.1f}" for n in (row.pair_efficiency, row.efficiency)]
    loaded = (row.latency_ns.p50, row.latency_ns.p99) if row.latency_ns else (None, None)
    return [*_whole(row.write_ns, row.read_ns), *shares, *_whole(*loaded)]


def _least(row: Row) -> list[str]:
    sizes = row.sizes
    return _whole(sizes.replay_bytes, sizes.buffer_bytes, sizes.outstanding) if sizes else ["-"] * 3


def _area(row: Row) -> list[str]:
    if not row.area:
        return ["-"] * 6
    sizes = row.area.endpoint, row.area.switch_port
    return [cell for s in sizes for cell in _whole(s.gates, s.flip_flops, s.ram_bits / 8)]


def _whole(*numbers: float | None) -> list[str]:
    return ["-" if n is None else f"{n:,.0f}" for n in numbers]
