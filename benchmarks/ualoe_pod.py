"""The pod of UALink over Ethernet: goodput, latency, and delivery over noisy wires."""

from collections.abc import Iterator

from podlink_sim.pod import Result, run

from .figures import Figure


def _run(settings: dict[str, object]) -> Result:
    result = run(settings={"pod.fabric": "ualoe", "workload.count": 5_000, **settings})
    assert result.ok, result.problems or result.statuses
    return result


def goodput() -> Iterator[Figure]:
    for pattern, op in ("pair", "write"), ("pair", "read"), ("exchange", "write"):
        result = _run({"pod.xpus": 2, "workload.pattern": pattern, "workload.op": op})
        yield Figure(f"goodput, {pattern}, {op}s", 100 * result.efficiency, "% of line rate")


def round_trip() -> Iterator[Figure]:
    idle = {"pod.xpus": 2, "workload.pattern": "pair", "workload.count": 1, "link.delay_ns": 0}
    for op in "write", "read":
        cycles = _run({**idle, "workload.op": op}).latency_cycles.max
        yield Figure(f"round trip of a 256-byte {op}, no wire delay", cycles, "cycles")


def bit_errors() -> Iterator[Figure]:
    noisy = {"pod.xpus": 2, "workload.op": "mixed", "link.bit_error_rate": 1e-6}
    result = _run({**noisy, "workload.count": 10_000})
    what = "mixed transactions at a bit error rate of 1e-6"
    yield Figure(f"{what}: run exactly once", result.completed, at_least=20_000)
    yield Figure(f"{what}: bit errors", result.bit_errors, at_least=1)


PARTS = {part.__name__: part for part in (goodput, round_trip, bit_errors)}
