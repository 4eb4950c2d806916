"""Reads a trace: a CSV file with a transaction in each row."""

import csv
import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from struct import Struct
from typing import TextIO

import numpy as np

from podlink_flow import progress
from podlink_flow.errors import InputError
from podlink_sim.memory import ATOMIC_SIZES, BLOCK_BYTES

from .operations import OPERATIONS, Operation
from .records import ADDRESS_BITS, READ, REQUEST, WRITE
from .text import nearest, open_text, quote
from .workload import Workload
from .workload_rules import MAX_TRANSACTIONS

COLUMNS = ("xpu", "op", "target", "address", "size", "data")
MAX_TITLE_LINES = 100
MAX_LINE_CHARACTERS = 1 << 16

_DELIMITERS = ",;\t| "
_HEX = re.compile(r"0[xX]([0-9a-fA-F](?:_?[0-9a-fA-F]){0,40})")
_DECIMAL = re.compile(r"\+?([0-9]{1,40})(?:\.0{1,2})?")  # 1.000 may mean a thousand
_SCIENTIFIC = re.compile(r"[0-9](?:\.([0-9]{1,20}))?[eE]\+?([0-9]{1,2})")
_REQUEST = Struct("<QQHHIBBB21x")  # the layout of REQUEST


def read_trace(path: Path, xpus: int) -> Workload:
    """The workload in ``path``, for a pod of ``xpus``. Raises ``InputError`` with the line."""
    records, given = bytearray(), bytearray()
    with open_text(path, "trace") as file:
        for row, (line, cells) in enumerate(_data_rows(path, file)):
            if row == MAX_TRANSACTIONS:
                raise InputError(f"{path}, line {line}: a trace has at most {row} rows")
            try:
                xpu, operation, target, address, size, data = _transaction(cells, xpus)
            except ValueError as error:
                raise InputError(f"{path}, line {line}: {error}") from None
            records += _REQUEST.pack(address, len(given), xpu, target, size, *operation)
            given += data
            if row % 65536 == 65535:
                progress.update(f"reading the trace: {row + 1:,} rows")
    if not records:
        raise InputError(f"{path}: the trace has no rows below its header; it needs at least one")
    return Workload(requests=np.frombuffer(records, REQUEST), given=given, background=False)


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            limit = f"a line has fewer than {MAX_LINE_CHARACTERS} characters"
            raise InputError(f"{path}, line {number}: {limit}")
        yield line.replace("\x1a", "").replace("\ufeff", "")  # marks that joined files keep


def _data_rows(path: Path, file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """The line number of each data row, and its cells in the order of ``COLUMNS``."""
    lines = _lines(path, file)
    above, delimiter, header = _find_header(path, lines)
    columns = [header.index(name) if name in header else None for name in COLUMNS]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    first = above + 1  # line of the next row
    try:
        for cells in reader:
            cells, line = [cell.strip() for cell in cells], above + reader.line_num
            if any(cell.partition("\n")[2].count(delimiter) >= 4 for cell in cells):
                raise InputError(f"{path}, line {first}: a quote is not closed, and hides rows")
            first = line + 1
            if not any(cells) or _is_comment(cells):
                continue
            if any(cells[len(header) :]):
                raise InputError(f"{path}, line {line}: the row has more cells than the header")
            chosen = [cells[n] if n is not None and n < len(cells) else "" for n in columns]
            if chosen[0].lower() != COLUMNS[0]:  # else the header again, in joined files
                yield line, chosen
    except csv.Error as error:
        raise InputError(f"{path}, line {first}: {error}") from None


def _find_header(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Reads through the header, and returns its line number, its delimiter and its names."""
    closest: tuple[int, list[str]] = (0, list(COLUMNS[:-1]))
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip(f"{_DELIMITERS}\n"))
    for number, line in islice(filled, MAX_TITLE_LINES):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [cell.strip().lstrip("# ").lower() for cell in cells]
            missing = [name for name in COLUMNS[:-1] if name not in names]  # reads need no data
            if not missing:
                for twice in (name for name in COLUMNS if names.count(name) > 1):
                    raise InputError(f"{path}, line {number}: two columns are named {twice}")
                return number, delimiter, names
            if len(missing) < min(len(closest[1]), 4):
                closest = (number, missing)
    number, missing = closest
    problem = f", line {number}: the header lacks {', '.join(missing)}" if number else ": no header"
    raise InputError(f"{path}{problem}; a trace has the columns {','.join(COLUMNS)}")


def _transaction(cells: list[str], xpus: int) -> tuple[int, Operation, int, int, int, bytes]:
    pod = f", as the pod has {xpus} XPUs"
    xpu = _number("xpu", cells[0], 0, xpus - 1, pod)
    name, operation = _operation(cells[1])
    target = _number("target", cells[2], 0, xpus - 1, pod)
    address = _number("address", cells[3], 0, 2**ADDRESS_BITS - 1, ", in decimal or 0x hex")
    size = _number("size", cells[4], 1, BLOCK_BYTES)
    if target == xpu:
        raise ValueError(f"target must be another XPU than xpu, which is {xpu} too")
    if operation.op not in (READ, WRITE):
        if size not in ATOMIC_SIZES:
            raise ValueError(f"the size of {name} must be 1, 2, 4 or 8, not {size}")
        if address % size:
            raise ValueError(f"the address of {name} must be a multiple of its size, {size}")
    if size > (room := BLOCK_BYTES - address % BLOCK_BYTES):
        raise ValueError(
            f"{size} bytes at address {address:#x} cross a {BLOCK_BYTES}-byte block; "
            f"size can be at most {room} there"
        )
    return xpu, operation, target, address, size, _data(cells[5], name, operation, size)


def _number(column: str, text: str, low: int, high: int, why: str = "") -> int:
    value = _integer(text)
    if value is not None and low <= value <= high:
        return value
    most = f"{high:#x}" if column == "address" else high
    raise ValueError(
        f"{column} must be a whole number from {low} to {most}{why}, not {quote(text)}"
    )


def _integer(text: str) -> int | None:
    if found := _HEX.fullmatch(text):
        return int(found[1], 16)
    if found := _DECIMAL.fullmatch(text):
        return int(found[1])
    # A spreadsheet's 4.096E+03 is exact, but its 4.10E+03 has lost a digit.
    if (found := _SCIENTIFIC.fullmatch(text)) and len(found[1] or "") >= int(found[2]):
        number = Fraction(text)
        return int(number) if number.denominator == 1 else None
    return None


def _operation(text: str) -> tuple[str, Operation]:
    name = re.sub(r"[\s-]+", "_", text.lower())
    if name not in OPERATIONS:
        raise ValueError(
            f"op must be read, write, fetch_add or another documented atomic, not {quote(text)}; "
            f"the nearest is {nearest(name, OPERATIONS)}"
        )
    return name, OPERATIONS[name]


def _is_comment(cells: list[str]) -> bool:
    """A spreadsheet's errors, such as #REF!, also start with #, and their rows must not vanish."""
    is_error = re.fullmatch(r"#(#+|N/A|NV|[A-ZÄÖÜ¡¿/0_]+[!?])", cells[0]) and any(cells[1:])
    return cells[0].startswith("#") and not is_error


def _data(text: str, name: str, operation: Operation, element: int) -> bytes:
    size = operation.data_bytes(element)
    digits = "".join(text.split())
    if digits[:2].lower() == "0x":  # a number would have its lowest byte last
        raise ValueError(f"data is bytes, lowest address first and without 0x, not {quote(text)}")
    if size == 0 and digits:
        raise ValueError(f"data must be empty for a read, not {quote(text)}")
    if name == "load" and not digits:
        return bytes(size)
    if not re.fullmatch(r"[0-9a-fA-F]*", digits):
        raise ValueError(f"data must be hex digits, two for each byte, not {quote(text)}")
    if len(digits) != 2 * size:
        lost = digits.isdecimal() and len(digits) < 2 * size
        hint = "; a spreadsheet drops leading zeros unless the column is text" if lost else ""
        if size > element:
            hint = f"; {name} takes two operands, the value to compare or the mask first"
        raise ValueError(f"data must have {2 * size} hex digits here, not {len(digits)}{hint}")
    return bytes.fromhex(digits)
