"""Tables for a terminal."""

from collections.abc import Iterable, Iterator, Sequence


def columns(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """The first column is set to the left, and the others to the right. A heading has two lines."""
    lines = [*zip(*(heading.split("\n") for heading in headings), strict=True), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        yield "  ".join([first.ljust(widths[0]), *cells])
