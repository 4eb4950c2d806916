"""Draws a comparison's plots as SVG. Each carries its conditions."""

import io
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from ..pod.fabrics import FABRICS
from ..pod.trip import STAGES
from .curves import EXPERIMENTS
from .report import Table, held_equal
from .result import Comparison

_COLOURS = ("#0072b2", "#56b4e9", "#999999", "#009e73", "#8c6d31", "#d55e00", "#cc79a7", "#000000")
_MARKERS = "osD^vPXh"
_STAGE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#dddddd", "#56b4e9", "#aaaaaa")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a plugin may have any name
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}
_INCHES = (8.6, 4.9)
_NOTE_COLUMNS = 128
_MODEL_MARK = {"color": "black", "marker": "|", "markersize": 22, "linestyle": "", "label": "model"}


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    svg: str
    numbers: Table | None  # unless the tables above have them


def draw(comparison: Comparison) -> Iterator[Plot]:
    for name in comparison.plots:
        with rc_context({**_STYLE, "svg.hashsalt": name}):  # the salt keeps ids apart, and fixed
            figure = Figure(_INCHES, layout="constrained")
            title, method, numbers = _BARS.get(name, _curves)(figure, comparison, name)
            note = textwrap.fill(f"{method} {held_equal(comparison)}", _NOTE_COLUMNS)
            figure.suptitle(title, x=0.01, ha="left", weight="bold")
            figure.supxlabel(note, x=0.01, ha="left", size=8, color="#555555")
            text, nothing = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(text, format="svg", metadata=nothing)
        svg = text.getvalue()
        yield Plot(
            name, title, svg[svg.index("<svg") :].replace('<g id="', f'<g id="{name}-'), numbers
        )


def _curves(figure: Figure, comparison: Comparison, name: str) -> tuple[str, str, Table]:
    experiment, curves, axes = EXPERIMENTS[name], comparison.curves[name], figure.subplots()
    for fabric, points in curves.items():
        n, xs = list(FABRICS).index(fabric) % len(_COLOURS), [point.x for point in points]
        measured = [math.nan if point.measured is None else point.measured for point in points]
        axes.plot(xs, measured, color=_COLOURS[n], marker=_MARKERS[n], markersize=5, label=fabric)
        axes.plot(xs, [point.model for point in points], "--", color=_COLOURS[n], linewidth=0.8)
    if experiment.x_scale:
        axes.set_xscale("log", base=experiment.x_scale)
        axes.xaxis.set_minor_locator(NullLocator())
    labels = [f"{x:,}" if x >= 1 else f"{x:.0e}".replace("-0", "-") for x in experiment.xs]
    axes.set_xticks(experiment.xs, labels)
    axes.set(xlabel=experiment.x_label, ylabel=experiment.y_label, ylim=0)
    axes.grid()
    model = Line2D([], [], color="#555555", linestyle="--", linewidth=0.8, label="model")
    _legend(axes, [*axes.get_legend_handles_labels()[0], model])

    def cells(fabric: str) -> list[str]:
        both = {p.x: f"{_short(p.measured)} ({_short(p.model)})" for p in curves[fabric]}
        return [fabric, *(both.get(x, "-") for x in experiment.xs)]

    caption = f"{experiment.y_label}, by {experiment.x_label}. The model's is in brackets."
    method = "XPU 0 writes to XPU 1. " + experiment.method.format(chunk=comparison.chunk_bytes)
    return experiment.title, method, Table(caption, ["fabric", *labels], [*map(cells, curves)])


def _trip(figure: Figure, comparison: Comparison, name: str) -> tuple[str, str, Table]:
    rows = {fabric: row for fabric, row in comparison.fabrics.items() if row.trip_cycles}
    axes, ends = figure.subplots(), [0] * len(rows)
    for stage, colour in zip(STAGES, _STAGE_COLOURS, strict=True):
        cycles = [row.trip_cycles[stage] for row in rows.values()]
        axes.barh(list(rows), cycles, 0.6, ends, color=colour, label=stage)
        ends = [end + more for end, more in zip(ends, cycles, strict=True)]
    per_ns = comparison.conditions["pod.clock_mhz"] / 1000
    model = [per_ns * (row.model_write_ns or 0) for row in rows.values()]
    axes.plot(model, list(rows), **_MODEL_MARK)
    for n, (end, modelled) in enumerate(zip(ends, model, strict=True)):
        axes.annotate(
            f"{end:,}", (max(end, modelled), n), (6, 0), textcoords="offset points", va="center"
        )
    axes.set(xlabel="cycles")
    axes.margins(x=0.08)
    axes.invert_yaxis()
    _legend(axes, [*axes.containers, *axes.lines])
    cells = [
        [fabric, *(f"{row.trip_cycles[stage]:,}" for stage in STAGES), f"{modelled:,.0f}"]
        for (fabric, row), modelled in zip(rows.items(), model, strict=True)
    ]
    method = "One write of 256 bytes from XPU 0 to XPU 1, through one switch, until its answer."
    numbers = Table("Cycles.", ["fabric", *STAGES, "model"], cells)
    return "Where an idle round trip's cycles go", method, numbers


def _area(figure: Figure, comparison: Comparison, name: str) -> tuple[str, str, None]:
    areas = {fabric: row.area for fabric, row in comparison.fabrics.items() if row.area}
    logic, ram = figure.subplots(1, 2, sharey=True)
    for offset, label, colour in (-0.2, "endpoint", _COLOURS[0]), (0.2, "switch port", _COLOURS[1]):
        sizes = [getattr(area, label.replace(" ", "_")) for area in areas.values()]
        places = [n + offset for n in range(len(areas))]
        logic.barh(places, [(s.gates + s.flip_flops) / 1000 for s in sizes], 0.4, color=colour)
        ram.barh(places, [s.ram_bits / 8192 for s in sizes], 0.4, color=colour, label=label)
    least = [area.model_ram_bits / 8192 for area in areas.values()]
    ram.plot(least, [n - 0.2 for n in range(len(areas))], **_MODEL_MARK | {"markersize": 14})
    logic.set_yticks(range(len(areas)), list(areas))
    logic.set(xlabel="thousands of gates and flip-flops")
    ram.set(xlabel="RAM, KiB")
    logic.invert_yaxis()
    _legend(ram, [*ram.containers, *ram.lines])
    method = (
        "Each part of the simulated cores, mapped by Yosys to generic gates; the switch has two "
        "ports. The model has no gates: its mark is the least data that an endpoint must hold."
    )
    return "Area", method, None


_BARS = {"trip": _trip, "area": _area}


def _legend(axes: Any, handles: list[Any]) -> None:
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1))


def _short(value: float | None) -> str:
    return "failed" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
