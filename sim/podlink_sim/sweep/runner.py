"""Runs the points of a grid that its file does not have yet."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from podlink_flow import progress
from podlink_flow.cache import cache_dir, digest, locked

from ..batch import executor, run_many
from ..pod.outputs import check_writable
from ..pod.result import Result
from ..pod.runner import File
from ..pod.scenario import Scenario
from .grid import make_grid
from .table import Table


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """The keys of ``podlink sweep --json``."""

    ok: bool  # every point of the grid is
    output: Path
    points: int
    kept: int  # the file had these already
    failed: int
    others: int  # rows of the file that are of other scenarios


def sweep(
    scenario: File,
    over: Mapping[str, Iterable[object]],
    output: str | os.PathLike[str],
    settings: Mapping[str, object] | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Sweep:
    """Runs ``scenario``, changed by ``settings``, with each combination of the values in ``over``.

    ``over`` maps each key to its values, or to their text as ``--over`` takes it. ``jobs`` points
    run at once, by default one for each core; ``scheduler`` is the address of a Dask cluster
    that runs them instead. Bad input raises ``InputError``, and a point that fails does not.
    """
    source, output = None if scenario is None else Path(scenario), Path(output)
    grid = make_grid(source, settings, over)
    check_writable({"results": output}, {"scenario": source})
    lock = cache_dir() / "sweeps" / digest(os.fsencode(os.path.realpath(output)))
    with locked(lock):
        table = Table(output, grid)
        rest = [point for point in grid.points if not table.is_done(point)]
        ready = [(point, point.scenario) for point in rest if isinstance(point.scenario, Scenario)]
        refused = [(p, p.scenario) for p in rest if isinstance(p.scenario, Exception)]
        size, kept = len(grid.points), len(grid.points) - len(rest)

        def record(n: int, outcome: Result | Exception) -> None:
            table.add(ready[n][0], outcome)

        with executor(jobs, scheduler) as workers:
            progress.step(f"{len(ready):,} of {size:,} points to run")
            if refused:
                progress.step(f"{len(refused):,} cannot run; the first: {refused[0][1]}")
            table.tidy()
            try:
                for point, reason in refused:
                    table.add(point, reason)
                run_many(workers, [scenario for _, scenario in ready], record)
            except KeyboardInterrupt:
                done = sum(map(table.is_done, grid.points))
                progress.step(f"{output} has {done:,} of {size:,} points; the same command goes on")
                raise
            finally:
                table.tidy()
    failed = sum(not table.is_ok(point) for point in grid.points)
    others = len(table.rows.keys() - {point.name for point in grid.points})
    return Sweep(ok=not failed, output=output, points=size, kept=kept, failed=failed, others=others)
