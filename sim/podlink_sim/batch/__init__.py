"""Runs many scenarios at once, each in a process that may die without harm to the others."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, as_completed
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol

from podlink_flow import progress
from podlink_flow.errors import InputError, RunError

from ..pod.result import Result
from ..pod.scenario import Scenario
from .local import local_workers

MAX_JOBS = 1024


class Workers(Protocol):
    def submit(self, scenario: Scenario) -> Future[Result]: ...


def executor(
    jobs: int | None = None, scheduler: str | None = None
) -> AbstractContextManager[Workers]:
    """So many processes here, or the Dask cluster at ``scheduler``. Leaving it stops the work."""
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs must be from 1 to {MAX_JOBS}, not {jobs}")
    if scheduler is None:
        return local_workers(jobs or _cores())
    if jobs is not None:
        raise InputError(
            "--jobs is for this machine; with --scheduler, each worker's thread is one"
        )
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask; install podlink with its extra, podlink[dask]")
    from .cluster import cluster_workers

    return cluster_workers(scheduler)


def run_many(
    workers: Workers,
    scenarios: Sequence[Scenario],
    record: Callable[[int, Result | Exception], None],
) -> None:
    """Gives ``record`` each scenario's number as it ends, with its result or what stopped it."""
    pending = {workers.submit(scenario): n for n, scenario in enumerate(scenarios)}
    try:
        for future in as_completed(list(pending)):
            record(pending[future], _outcome(future))
            del pending[future]
            progress.update(f"{len(scenarios) - len(pending):,} of {len(scenarios):,} runs done")
    except KeyboardInterrupt:
        for future, n in pending.items():
            if future.done() and isinstance(result := _outcome(future), Result):
                record(n, result)
        raise


def _outcome(future: Future[Result]) -> Result | Exception:
    try:
        return future.result()
    except CancelledError:
        return RunError("the cluster's scheduler has gone")
    except Exception as error:
        return error


def _cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
