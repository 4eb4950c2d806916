"""The files that a run writes on request."""

import csv
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from podlink_flow.errors import InputError

from .operations import NAMES, Operation
from .records import FETCH, OK, READ, rows
from .result import status_name
from .simulate import Observed
from .trace import COLUMNS
from .workload import Workload

LOG_COLUMNS = ("row", *COLUMNS, "status", "issue_cycle", "done_cycle")


def check_writable(outputs: Mapping[str, Path | None], inputs: Mapping[str, Path | None]) -> None:
    """Refuses, before the long work, an output that cannot be written or would replace a file."""
    taken = {os.path.realpath(path): what for what, path in inputs.items() if path}
    for what, path in outputs.items():
        if path is None:
            continue
        problem = f"cannot write the {what} to {path}"
        other = taken.setdefault(os.path.realpath(path), what)
        try:
            if other != what and not path.is_char_device():
                raise InputError(f"{problem}: that is the {other}; choose another file")
            if not path.exists():
                path.touch()
                os.unlink(os.path.realpath(path))
            elif not path.is_fifo():
                path.open("ab").close()
        except OSError as error:
            raise InputError(f"{problem}: {error.strerror}") from None


def write_log(path: Path, workload: Workload, observed: Observed) -> None:
    """Writes a line for each transaction, in the order of their rows."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(LOG_COLUMNS)
        writer.writerows(_log_rows(workload, observed))


def _log_rows(workload: Workload, observed: Observed) -> Iterator[tuple[object, ...]]:
    pairs = zip(rows(workload.requests), rows(observed.outcomes), strict=True)
    for row, (request, (issued, done, returned, code)) in enumerate(pairs):
        address, _, xpu, target, size, op, atomic, signed, *_ = request
        has_data = done >= 0 and code == OK and op in (READ, FETCH)
        data = observed.seen(returned, size).hex() if has_data else ""
        status = status_name(code) if done >= 0 else "unfinished"
        name = NAMES[Operation(op, atomic, signed)]
        cycles = (cycle if cycle >= 0 else "" for cycle in (issued, done))
        yield row, xpu, name, target, hex(address), size, data, status, *cycles
