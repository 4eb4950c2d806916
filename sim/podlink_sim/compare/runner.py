"""Runs all that a comparison needs, each distinct scenario once."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from podlink_flow import progress
from podlink_flow.errors import InputError, RunError

from ..batch import executor, run_many
from ..model import predict, size
from ..pod import Result, Scenario
from ..pod.fabrics import FABRICS
from ..pod.outputs import check_writable
from ..pod.report import describe_workload
from ..pod.runner import File, prepare
from ..pod.text import quote
from .area import Area, areas
from .conditions import Case, Conditions
from .curves import EXPERIMENTS, Experiment
from .notes import notes
from .result import Comparison, Point, Row

PLOTS = ("load", "size", "errors", "trip", "rails", "area")

_ROW_KEYS = {
    "write": {"workload.count": 1},
    "read": {"workload.count": 1, "workload.op": "read"},
    "pair": EXPERIMENTS["size"].keys(256, Scenario())[0],
}


def compare(
    scenario: File = None,
    settings: Mapping[str, object] | None = None,
    *,
    output: str | os.PathLike[str] = "compare.html",
    fabrics: Collection[str] | None = None,
    only: Collection[str] | None = None,
    svg: File = None,
    jobs: int | None = None,
) -> Comparison:
    """Runs ``scenario``, changed by ``settings``, on each of ``fabrics``, and writes the page.

    ``only`` names some of ``PLOTS``, and ``svg`` a folder that gets each plot as a file too.
    Bad input raises ``InputError``. A run that fails leaves a gap, and a result that is not ``ok``.
    """
    from .page import write_page  # Matplotlib takes a second to load

    source, output = None if scenario is None else Path(scenario), Path(output)
    fabrics, plots = _chosen("--fabrics", fabrics, FABRICS), _chosen("--only", only, PLOTS)
    conditions = Conditions(source, settings)
    rows = {name: _row_cases(conditions, name) for name in fabrics}
    curves = {
        plot: _curve_cases(conditions, experiment, fabrics)
        for plot, experiment in EXPERIMENTS.items()
        if plot in plots
    }
    workloads = {name: cases["workload"] for name, cases in rows.items()}
    own = _runnable(workloads.values())
    if not own:
        raise InputError(str(workloads[fabrics[0]]))
    check_writable({"page": output}, {"scenario": source, "trace": own[0].workload.trace})
    if svg is not None:
        Path(svg).mkdir(parents=True, exist_ok=True)

    cases = [case for row in rows.values() for case in row.values()]
    for curve in (curve for by_fabric in curves.values() for curve in by_fabric.values()):
        cases += chain.from_iterable(curve.values())
    runs = _Runs(_runnable(cases), jobs)
    pairs = {name: pair for name, row in rows.items() if isinstance(pair := row["pair"], Scenario)}
    counted = areas(pairs, jobs) if "area" in plots else {}
    comparison = Comparison(
        ok=not runs.problems,
        name=source.name if source else "",
        workload=f"{own[0].pod.xpus} XPUs: {describe_workload(own[0], **conditions.asked)}",
        conditions=conditions.as_dict(),
        settings=conditions.others(),
        fabrics={name: _row(rows[name], runs, counted.get(name)) for name in fabrics},
        curves={plot: _curves(EXPERIMENTS[plot], curves[plot], runs) for plot in curves},
        plots=plots,
        chunk_bytes=conditions.links.transport.chunk_bytes,
        problems=runs.problems,
        notes=list(notes(conditions, workloads)),
        output=output,
    )
    write_page(comparison, output, None if svg is None else Path(svg))
    return comparison


class _Runs:
    """Runs some scenarios. Raises what stopped them if none gave a result."""

    def __init__(self, scenarios: list[Scenario], jobs: int | None) -> None:
        self._outcomes: dict[Scenario, Result | Exception] = {}
        with executor(jobs) as workers:
            progress.step(
                f"{len(scenarios)} runs; a fabric's first compiles it, which takes minutes"
            )
            run_many(workers, scenarios, lambda n, got: self._outcomes.update({scenarios[n]: got}))
        outcomes = [self._outcomes[scenario] for scenario in scenarios]
        if not any(isinstance(outcome, Result) for outcome in outcomes):
            raise RunError(str(outcomes[0]))
        self.problems = [
            f"{scenario.pod.fabric}, {describe_workload(scenario)}: "
            + (outcome.failure if isinstance(outcome, Result) else str(outcome))
            for scenario, outcome in zip(scenarios, outcomes, strict=True)
            if not self[scenario]
        ]

    def __getitem__(self, case: Case) -> Result | None:
        """None unless it ran and was ``ok``."""
        outcome = self._outcomes.get(case) if isinstance(case, Scenario) else None
        return outcome if isinstance(outcome, Result) and outcome.ok else None


def _chosen(option: str, names: Collection[str] | None, known: Collection[str]) -> list[str]:
    if names is None:
        return list(known)
    wanted = [name.strip().lower() for name in names]
    for name in wanted or [""]:
        if name not in known:
            raise InputError(f"{option} takes some of {', '.join(known)}, not {quote(name)}")
    return [name for name in known if name in wanted]


def _runnable(cases: Iterable[Case]) -> list[Scenario]:
    return list(dict.fromkeys(case for case in cases if isinstance(case, Scenario)))


def _row_cases(conditions: Conditions, fabric: str) -> dict[str, Case]:
    own = conditions.workload(fabric)
    try:
        if isinstance(own, Scenario):
            prepare(own)  # a trace can hold what the fabric lacks
    except InputError as error:
        own = error
    return {"workload": own} | {k: conditions.pair(fabric, keys) for k, keys in _ROW_KEYS.items()}


def _curve_cases(
    conditions: Conditions, experiment: Experiment, fabrics: list[str]
) -> dict[str, dict[float, list[Case]]]:
    shown = [name for name in fabrics if name in experiment.fabrics] or fabrics
    keys = {x: experiment.keys(x, conditions.links) for x in experiment.xs}
    return {f: {x: [conditions.pair(f, each) for each in keys[x]] for x in keys} for f in shown}


def _curves(
    experiment: Experiment, cases: Mapping[str, Mapping[float, list[Case]]], runs: _Runs
) -> dict[str, list[Point]]:
    def points(by_x: Mapping[float, list[Case]]) -> Iterator[Point]:
        for x, own in by_x.items():
            if len(scenarios := _runnable(own)) == len(own):
                results = [runs[scenario] for scenario in scenarios]
                measured = experiment.measured(*results) if all(results) else None
                yield Point(x, measured, experiment.model(*map(predict, scenarios)))

    return {fabric: list(points(by_x)) for fabric, by_x in cases.items()}


def _row(cases: Mapping[str, Case], runs: _Runs, area: Area | None) -> Row:
    own, write, read, pair = (runs[cases[name]] for name in ("workload", *_ROW_KEYS))
    return Row(
        write_ns=write.latency_ns.max if write else None,
        read_ns=read.latency_ns.max if read else None,
        model_write_ns=predict(write.scenario).idle_ns if write else None,
        trip_cycles=write.trip_cycles if write else {},
        pair_efficiency=pair.efficiency if pair else None,
        efficiency=own.efficiency if own else None,
        latency_ns=own.latency_ns if own else None,
        sizes=size(pair.scenario) if pair else None,
        area=area,
    )
