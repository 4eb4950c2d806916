"""The CSV file of a sweep, which is also its record of what is done."""

import csv
import io
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

from podlink_flow.errors import InputError

from ..pod.result import Latency, Result
from ..pod.scenario import RULES
from ..pod.text import open_text
from .grid import Grid, Point

Row = dict[str, str]

MEASURES = (
    *("efficiency", "goodput_gbps", "algorithm_gbps", "bus_gbps"),
    *(f"latency_{unit}.{field.name}" for unit in ("ns", "cycles") for field in fields(Latency)),
    *("cycles", "issued", "completed", "failed", "unfinished", "mismatches", "frames"),
    *("bit_errors", "link_replays", "retransmits", "drops", "ecn_marks", "cycles_per_second"),
)
"""Of a ``Result``. A column has an underscore for the dot."""

_NAME = re.compile(r"p[0-9a-f]{20}")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


class Table:
    """Rows and columns that the file already has are kept, whichever sweep or user wrote them."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self.grid = Path(os.path.realpath(path)), grid
        columns, rows = _read(path)
        cells = [*filter(_name, rows), {k: _cell(v) for k, v in grid.points[0].values.items()}]
        varying = [key for key in RULES if len({row[key] for row in cells if key in row}) > 1]
        own = [*grid.keys, *varying, "status", "error", *map(_column, MEASURES), *RULES]
        # `point` comes last, so that a row that has one is whole.
        self.columns = [*dict.fromkeys(name for name in own + columns if name != "point"), "point"]
        self.rows = {_name(row) or n: row for n, row in enumerate(rows)}

    def is_done(self, point: Point) -> bool:
        """A point that never ran to its end is not: it may have lacked a tool, or memory."""
        return bool(self.rows.get(point.name, {}).get("cycles"))

    def is_ok(self, point: Point) -> bool:
        return self.rows.get(point.name, {}).get("status") == "ok"

    def add(self, point: Point, outcome: Result | Exception) -> None:
        """Once this returns, the row is on the disk."""
        row = self.rows.get(point.name, {}) | _row(point, outcome)
        self.rows[point.name] = row
        self._write(self.path, "a", [row])

    def tidy(self) -> None:
        """Rewrites the file in one step: each point once, those of the grid last and in order."""
        for point in self.grid.points:
            if point.name in self.rows:
                self.rows[point.name] = self.rows.pop(point.name)
        fresh = self.path.with_name(f".podlink-{os.getpid()}.csv")
        try:
            self._write(fresh, "w", [{name: name for name in self.columns}, *self.rows.values()])
            if self.path.exists():
                shutil.copymode(self.path, fresh)
            fresh.replace(self.path)
        finally:
            fresh.unlink(missing_ok=True)

    def _write(self, path: Path, mode: str, rows: Iterable[Row]) -> None:
        with path.open(mode, newline="", encoding="utf-8", errors="backslashreplace") as file:
            csv.DictWriter(file, self.columns, lineterminator="\n").writerows(rows)
            file.flush()
            os.fsync(file.fileno())


def _read(path: Path) -> tuple[list[str], list[Row]]:
    if not path.exists():
        return [], []
    refusal = f"{path} is not the CSV file of a sweep, so it is left alone; choose another name"
    if not path.is_file():
        raise InputError(refusal)
    with open_text(path, "sweep's file") as file:
        text = file.readline(1 << 16)
        if text and not {"point", "status"} <= set(next(csv.reader([text]))):
            raise InputError(refusal)
        text += file.read()
    try:
        reader = csv.DictReader(io.StringIO(text), restval="")
        columns, rows = list(reader.fieldnames or ()), list(reader)
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from None
    if len(set(columns)) < len(columns) or any(None in row for row in rows):
        raise InputError(f"{path}: each cell needs a column with a name of its own")
    if rows and not text.endswith("\n") and not _name(rows[-1]):
        rows.pop()  # its writer was killed
    return columns, rows


def _name(row: Row) -> str:
    return row["point"] if _NAME.fullmatch(row["point"]) else ""


def _column(measure: str) -> str:
    return measure.replace(".", "_")


def _row(point: Point, outcome: Result | Exception) -> Row:
    values: Mapping[str, object] = {"status": "failed", "error": str(outcome)}
    if isinstance(outcome, Result):
        values = {
            "status": "ok" if outcome.ok else "failed",
            "error": outcome.failure,
            **{_column(name): attrgetter(name)(outcome) for name in MEASURES},
        }
    cells = {**point.values, **values, "point": point.name}
    return {column: _cell(value) for column, value in cells.items()}


def _cell(value: object) -> str:
    """On one line. An apostrophe keeps a spreadsheet from running text as a formula."""
    if value is None or isinstance(value, bool | int | float):
        return "" if value is None else str(value).lower()
    text = " ".join(str(value).splitlines())
    return "'" + text if _FORMULA.match(text) else text
