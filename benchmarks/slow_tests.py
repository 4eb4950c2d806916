"""The tests that take too long for ``make test``."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .figures import Figure


def measure() -> Iterator[Figure]:
    command = [sys.executable, "-m", "pytest", "--quiet", "--numprocesses", "auto", "-m", "slow"]
    status = subprocess.run(command, cwd=Path(__file__).parents[1], check=False).returncode
    yield Figure("slow tests: exit status of pytest", status, at_most=0)
