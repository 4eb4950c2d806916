"""Writes a comparison as one HTML file, which has no script and loads nothing."""

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from .plots import Plot, draw
from .report import Table, held_equal, tables
from .result import Comparison

_HEAD = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 56rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: 1.5rem }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #ddd; white-space: pre }
th { vertical-align: bottom }
tr > :first-child { text-align: left; padding-left: 0 }
figure { margin: 2.5rem 0 }
svg { width: 100%; height: auto }
summary { cursor: pointer; color: #555 }
.failed { color: #b00020 }
</style>"""


def write_page(comparison: Comparison, path: Path, svg_folder: Path | None) -> None:
    plots = list(draw(comparison))
    path.write_text("\n".join(_lines(comparison, plots)) + "\n", "utf-8", "backslashreplace")
    if svg_folder:
        for plot in plots:
            (svg_folder / f"{plot.name}.svg").write_text(plot.svg, "utf-8")


def _lines(comparison: Comparison, plots: Iterable[Plot]) -> Iterator[str]:
    title = "Scale-up fabrics, side by side" + f": {comparison.name}" * bool(comparison.name)
    yield from (_HEAD, _element("title", title), _element("h1", title))
    yield _element("p", f"Held equal: {held_equal(comparison)}")
    for problem in comparison.problems:
        yield _element("p", f"FAILED: {problem}", ' class="failed"')
    for table in tables(comparison):
        yield from _table(table)
    yield from (_element("p", note) for note in comparison.notes)
    for plot in plots:
        yield f'<figure id="{plot.name}" aria-label="{escape(plot.title)}">{plot.svg}'
        if plot.numbers:
            yield from (
                "<details><summary>The numbers</summary>",
                *_table(plot.numbers),
                "</details>",
            )
        yield "</figure>"
    yield "</html>"


def _table(table: Table) -> Iterator[str]:
    yield from (_element("p", table.caption), "<div><table>")
    for tag, cells in ("th", table.headings), *(("td", row) for row in table.rows):
        yield "<tr>" + "".join(_element(tag, cell.strip()) for cell in cells) + "</tr>"
    yield "</table></div>"


def _element(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{escape(text)}</{tag}>"
