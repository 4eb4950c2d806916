"""Runs benchmarks and prints their figures. The exit status is 1 if one misses its target."""

import importlib
import pkgutil
import traceback
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from .figures import Figure

Benchmark = Callable[[], Iterable[Figure]]


def discover() -> dict[str, Benchmark]:
    """Each module's ``measure`` function, and as ``module.part`` each of a module's ``PARTS``."""
    benchmarks: dict[str, Benchmark] = {}
    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if found.name != "__main__":
            module = importlib.import_module(f"{__package__}.{found.name}")
            if hasattr(module, "measure"):
                benchmarks[found.name] = module.measure
            for part, measure in getattr(module, "PARTS", {}).items():
                benchmarks[f"{found.name}.{part}"] = measure
    return benchmarks


def select(known: Mapping[str, Benchmark], name: str) -> dict[str, Benchmark]:
    """The benchmark of that name, or all the parts of that module."""
    return {key: known[key] for key in known if name in (key, key.partition(".")[0])}


def report(benchmarks: Mapping[str, Benchmark]) -> bool:
    """Prints each figure as it is measured. Returns whether all ran and met their targets."""
    print(_row("figure", "measured", "", "target", ""))
    figures: list[Figure] = []
    broken: list[str] = []
    for name, measure in benchmarks.items():
        print(f"\n{name}", flush=True)
        before = len(figures)
        try:
            for figure in measure():
                figures.append(figure)
                print(_format(figure), flush=True)
            if len(figures) == before:
                raise RuntimeError(f"{name} yields no figure")
        except Exception:
            traceback.print_exc()
            broken.append(name)
    targets = [figure for figure in figures if figure.target]
    met = sum(figure.met for figure in targets)
    print(f"\n{met} of {len(targets)} targets met" + "".join(f"; {n} failed" for n in broken))
    return met == len(targets) and not broken


def _format(figure: Figure) -> str:
    value = f"{figure.value:,.2f}".removesuffix(".00")
    verdict = ("ok" if figure.met else "MISSED") if figure.target else ""
    return _row(f"  {figure.what}", value, figure.unit, figure.target, verdict)


def _row(what: str, value: str, unit: str, target: str, verdict: str) -> str:
    return f"{what:<68} {value:>10} {unit:<9} {target:<15} {verdict}".rstrip()


def main() -> int:
    known = discover()
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    names = parser.parse_args().names or list(known)
    if unknown := [name for name in names if not select(known, name)]:
        parser.error(f"no benchmark is named {unknown[0]}; there are {', '.join(known)}")
    chosen = {key: measure for name in names for key, measure in select(known, name).items()}
    return 0 if report(chosen) else 1


if __name__ == "__main__":
    raise SystemExit(main())
