"""Fills the generated tables of the manual from the cores themselves: ``make docs``.

A table stands between the lines ``<!-- generated: CORE KIND -->`` and ``<!-- end -->``, where KIND
is ``parameters``, ``ports``, ``counters`` or ``registers``, of the default configuration.
"""

import re
import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from amaranth.hdl import UnusedElaboratable

from podlink_flow import catalogue, register_files
from podlink_flow.ports import member_ports

DOCS = Path(__file__).parent
_BLOCK = re.compile(r"(?ms)^(<!-- generated: (\w+) (\w+) -->\n).*?^(<!-- end -->)")


def fill(page: str) -> str:
    """``page`` with each of its tables made anew."""
    filled, count = _BLOCK.subn(lambda at: at[1] + _TABLES[at[3]](at[2]) + at[4], page)
    if count != len(re.findall(r"(?m)^<!-- generated", page)):
        raise ValueError("a generated table is misspelt or lacks its <!-- end --> line")
    return filled


def _parameters(core: str) -> str:
    parameters = catalogue.find(core).parameters().values()
    rows = [(f"`{p.name}`", f"`{p.default_text}`", p.meaning) for p in parameters]
    return _table(("parameter", "default", "meaning"), rows)


def _counters(core: str) -> str:
    rows = [(f"`{name}`", meaning) for name, meaning in _component(core).COUNTERS.items()]
    return _table(("counter", "counts"), rows)


def _registers(core: str) -> str:
    return "\n".join(
        f"### Page {n}: `{page.name}`\n\n"
        + _table(register_files.HEADINGS, register_files.rows(page))
        for n, page in enumerate(_component(core).pages)
    )


def _ports(core: str) -> str:
    component = _component(core)
    rows = [_port_row(component, name) for name in component.signature.members]
    return _table(("Amaranth", "direction", "Verilog", "bits, by default"), filter(None, rows))


def _port_row(component: Any, name: str) -> tuple[str, ...]:
    """One member of the signature, with its arrays and its counters folded."""
    member, ports = component.signature.members[name], member_ports(component, name)
    if not ports:
        return ()
    widths = {port.name: port.width for port in ports}
    if member.dimensions:
        first = ports[: len(ports) // member.dimensions[0]]
        widths = {port.name.replace("00", "NN", 1): port.width for port in first}
    widths = {re.sub(r"_\d+(?=_|$)", "_K", port): width for port, width in widths.items()}
    if name.endswith("counters"):
        widths = {re.sub(r"(counters[N_K]*_).*", r"\1*", p): w for p, w in widths.items()}

    stem, bits = next((port, str(width)) for port, width in widths.items())
    if len(widths) > 1:
        stems = (stem[: at.end()] for at in re.finditer("_", stem))
        prefix = max((s for s in stems if all(p.startswith(s) for p in widths)), default="")
        stem = f"{prefix}*"
        bits = ", ".join(f"`{port.removeprefix(prefix)}` {w}" for port, w in widths.items())
    label = f"`{name}[NN]`" if member.dimensions else f"`{name}`"
    return label, member.flow.name.lower(), f"`{stem}`", bits


@cache
def _component(core: str) -> Any:
    return catalogue.build(core)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


_TABLES = {
    "parameters": _parameters,
    "ports": _ports,
    "counters": _counters,
    "registers": _registers,
}


def main() -> None:
    warnings.simplefilter("ignore", UnusedElaboratable)
    for path in sorted(DOCS.rglob("*.md")):
        page = path.read_text(encoding="utf-8")
        if (filled := fill(page)) != page:
            path.write_text(filled, encoding="utf-8")
            print(f"updated {path.relative_to(DOCS.parent)}")


if __name__ == "__main__":
    main()
