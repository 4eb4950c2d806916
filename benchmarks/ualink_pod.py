"""The UALink pod: goodput, latency, and delivery over noisy wires."""

from collections.abc import Iterator

from podlink_sim.pod import Result, run

from .figures import Figure

SHARE = "% of line rate"


def _run(settings: dict[str, object]) -> Result:
    result = run(settings={"pod.fabric": "ualink", **settings})
    assert result.ok, result.problems or result.statuses
    return result


def _goodput(what: str, settings: dict[str, object], least: float) -> Iterator[Figure]:
    settings = {"workload.count": 20_000, **settings}
    yield Figure(f"goodput, {what}", 100 * _run(settings).efficiency, SHARE, at_least=least)


def exchange() -> Iterator[Figure]:
    for op in ("write", "read"):
        settings = {"workload.pattern": "exchange", "workload.op": op}
        yield from _goodput(f"exchange, {op}s", settings, 92)


def uniform() -> Iterator[Figure]:
    yield from _goodput("uniform, writes, 8 XPUs", {"pod.xpus": 8}, 89)


def round_trip() -> Iterator[Figure]:
    idle = {"workload.pattern": "pair", "workload.count": 1, "link.delay_ns": 0}
    for op, most in ("write", 240), ("read", None):
        cycles = _run({**idle, "workload.op": op}).latency_cycles.max
        what = f"round trip of a 256-byte {op}, no wire delay"
        yield Figure(what, cycles, "cycles", at_most=most)


def bit_errors() -> Iterator[Figure]:
    result = _run({"workload.op": "mixed", "workload.count": 250_000, "link.bit_error_rate": 1e-6})
    what = "mixed transactions at a bit error rate of 1e-6"
    yield Figure(f"{what}: run exactly once", result.completed, at_least=1_000_000)
    yield Figure(f"{what}: bit errors", result.bit_errors, at_least=1)
    yield Figure(f"{what}: replays", result.link_replays)
    yield Figure(f"{what}: simulator", result.cycles_per_second, "cycles/s")


PARTS = {part.__name__: part for part in (exchange, uniform, round_trip, bit_errors)}
