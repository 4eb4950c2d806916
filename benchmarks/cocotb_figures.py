"""Figures that a cocotb bench measures."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from podlink_sim.cocotb import run_bench

from .figures import Figure

_RESULTS = "figures.jsonl"
_QUIET = {"COCOTB_LOG_LEVEL": "WARNING", "GPI_LOG_LEVEL": "WARNING", "PYTHONWARNINGS": "ignore"}


def figures_of(component: Any, module: str, **options: Any) -> Iterator[Figure]:
    """Runs a bench as ``run_bench`` does, and yields what it has recorded."""
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ, _QUIET):
        run_bench(component, module, Path(folder), **options)
        for line in (Path(folder) / _RESULTS).read_text().splitlines():
            yield Figure(**json.loads(line))


def record(**figure: object) -> None:
    """Inside a bench: the fields of one figure."""
    with open(_RESULTS, "a") as results:
        print(json.dumps(figure), file=results)
