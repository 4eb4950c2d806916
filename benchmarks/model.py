"""The analytic model against the RTL. No scenario here was used to fit it."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from podlink_sim.batch import executor
from podlink_sim.model import predict, size
from podlink_sim.pod import Result, Scenario, load_scenario
from podlink_sim.pod.fabrics import FABRICS

from .figures import Figure

Keys = dict[str, Any]


def _keys(gbps: int, delay: int, memory: int, op: str, bytes_: int, pattern: str = "pair") -> Keys:
    link = {"link.gbps": gbps, "link.delay_ns": delay, "link.replay_bytes": 32768}
    workload = {"workload.op": op, "workload.size": bytes_, "workload.pattern": pattern}
    return {"pod.xpus": 4, "pod.memory_latency_ns": memory, **link, **workload}


IDLE = (
    _keys(320, 35, 50, "write", 96),
    _keys(320, 12, 0, "read", 224),
    _keys(368, 27, 40, "read", 144),
    _keys(448, 3, 0, "write", 160),
    _keys(224, 60, 130, "read", 32),
)
SATURATED = (
    _keys(320, 35, 50, "write", 96),
    _keys(320, 12, 0, "read", 224),
    _keys(360, 28, 70, "write", 160, "exchange"),
    _keys(224, 60, 130, "read", 256, "exchange"),
    _keys(304, 42, 85, "read", 192, "exchange"),
    _keys(384, 16, 25, "read", 112, "exchange"),
    _keys(280, 45, 20, "write", 240, "incast"),
)
UNIFORM = (_keys(320, 35, 50, "write", 256, "uniform"), _keys(320, 35, 50, "read", 256, "uniform"))


def idle() -> Iterator[Figure]:
    """The median of 21 transactions, each alone, at times that spread over a UALink flit."""
    spread = {"workload.count": 21, "workload.stride": 4096}
    spaced = [keys | spread | {"workload.load": keys["workload.size"] / 64_395.6} for keys in IDLE]
    for fabric, results in _on_each_fabric(spaced):
        errors = [predict(r.scenario).idle_cycles / r.latency_cycles.p50 - 1 for r in results]
        yield _worst(f"{fabric}: idle latency", errors)


def saturated() -> Iterator[Figure]:
    for what, cases in ("", SATURATED), (" under `uniform`", UNIFORM):
        for fabric, results in _on_each_fabric([k | {"workload.count": 3000} for k in cases]):
            errors = [predict(r.scenario).efficiency / r.efficiency - 1 for r in results]
            yield _worst(f"{fabric}: goodput{what}", errors)


def sizing(fabric: str, bytes_: int) -> Iterator[Figure]:
    """Full rate is that of a run with ample buffers. Each size is halved by itself."""
    ample = {"link.replay_bytes": 1 << 17, "switch.buffer_bytes": 1 << 17}
    keys = _keys(400, 180, 100, "write", bytes_) | {"pod.fabric": fabric, "pod.xpus": 2}
    keys["workload.count"] = 20_000 * 256 // bytes_
    least = size(load_scenario(None, keys)).settings
    halves = [least | {key: value // 2} for key, value in least.items()]
    trials = [ample | {"workload.outstanding": 1024}, least, *halves]
    full, sized, *halved = _run([load_scenario(None, keys | each) for each in trials])
    sizes = ", ".join(f"{value:,}" for value in least.values())
    share = 100 / full.efficiency
    yield Figure(f"{fabric}: {sizes}", share * sized.efficiency, "%", at_least=98)
    for key, result in zip(least, halved, strict=True):
        yield Figure(f"  half of {key}", share * result.efficiency, "%", at_most=95)


def _on_each_fabric(cases: Sequence[Keys]) -> Iterator[tuple[str, list[Result]]]:
    """RDMA has no reads, so it writes 16 times as much in their place."""
    for name, fabric in FABRICS.items():
        own = [_as_transfers(keys) if fabric.posts else keys for keys in cases]
        yield name, _run([load_scenario(None, keys | {"pod.fabric": name}) for keys in own])


def _as_transfers(keys: Keys) -> Keys:
    if keys["workload.op"] == "write":
        return keys
    large = {"workload.op": "write", "workload.size": 16 * keys["workload.size"]}
    return keys | large | {"workload.count": math.ceil(keys["workload.count"] / 8)}


def _run(scenarios: Sequence[Scenario]) -> list[Result]:
    with executor() as workers:
        results = [future.result() for future in [*map(workers.submit, scenarios)]]
    assert all(result.ok for result in results)
    return results


def _worst(what: str, errors: Sequence[float]) -> Figure:
    each = " ".join(f"{100 * error:+.1f}" for error in errors)
    return Figure(f"{what}, worst of {each}", 100 * max(map(abs, errors)), "%", at_most=5)


SIZED = {"esun": 256, "sue": 256, "rdma": 4096, "ualink": 256}
PARTS = {"idle": idle, "saturated": saturated}
PARTS |= {f"sizes_{fabric}": partial(sizing, fabric, bytes_) for fabric, bytes_ in SIZED.items()}
