"""The experiments that make a curve for each fabric. All are between two XPUs on one switch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from podlink_sim.memory import BLOCK_BYTES

from ..model import Prediction
from ..pod import Result, Scenario
from ..pod.scenario import MAX_OUTSTANDING

Keys = dict[str, Any]

RAILS = 4
_WRITES = 3000  # the start and the end of so many cost about 2%


@dataclass(frozen=True, kw_only=True)
class Experiment:
    title: str
    method: str
    x_label: str
    y_label: str
    xs: Sequence[float]
    x_scale: int = 0  # the base of its logarithm, or 0 if linear
    keys: Callable[[Any, Scenario], list[Keys]]  # of the runs for one x, given the links
    measured: Callable[..., float]  # takes the Result of each
    model: Callable[..., float]  # takes the Prediction of each
    fabrics: tuple[str, ...] = ()  # that stand for the others, if those are compared too


def _percent(outcome: Result | Prediction) -> float:
    return 100 * outcome.efficiency


def _gain(one: Result | Prediction, several: Result | Prediction) -> float:
    return several.goodput_gbps / one.goodput_gbps


def _sized(size: int, links: Scenario) -> list[Keys]:
    return [
        {"workload.size": size, "workload.count": _WRITES * BLOCK_BYTES // max(size, BLOCK_BYTES)}
    ]


def _noisy(rate: float, links: Scenario) -> list[Keys]:
    return [{"link.bit_error_rate": rate, "link.noisy_xpu": 0, "workload.count": _WRITES}]


def _on_rails(size: int, links: Scenario) -> list[Keys]:
    one = {"workload.size": size, "workload.count": 1}
    at_once = min(RAILS * links.workload.outstanding, MAX_OUTSTANDING)
    return [one, one | {"pod.rails": RAILS, "workload.outstanding": at_once}]


EXPERIMENTS = {
    "load": Experiment(
        title="Latency against load",
        method="Evenly spaced writes of 256 bytes. A round trip counts from when the endpoint "
        "accepts the write.",
        x_label="offered load, % of line rate",
        y_label="median round trip, ns",
        xs=(10, 30, 50, 70, 80, 90),
        keys=lambda load, _: [
            {"workload.load": load / 100, "workload.count": _WRITES * load // 100}
        ],
        measured=lambda result: result.latency_ns.p50,
        model=lambda prediction: prediction.latency_ns,
    ),
    "size": Experiment(
        title="Efficiency against size",
        method=f"{_WRITES:,} writes at full load, or as many bytes above 256. RDMA sends a larger "
        "write as one transfer, and the others as transactions of 256 bytes.",
        x_label="bytes per write",
        y_label="goodput, % of line rate",
        xs=(16, 64, 128, 256, 1024, 4096),
        x_scale=2,
        keys=_sized,
        measured=_percent,
        model=_percent,
    ),
    "errors": Experiment(
        title="Goodput against bit error rate",
        method=f"{_WRITES:,} writes of 256 bytes at full load, with errors on the sender's link "
        "and no FEC.",
        x_label="bit error rate",
        y_label="goodput, % of line rate",
        xs=(1e-8, 1e-7, 1e-6, 3e-6, 1e-5),
        x_scale=10,
        keys=_noisy,
        measured=_percent,
        model=_percent,
    ),
    "rails": Experiment(
        title="Balance over rails",
        method=f"One write, on {RAILS} rails against one. RDMA deals it out in chunks of "
        "{chunk:,} bytes, and the others in blocks of 256. The limit on bytes in flight "
        "is for each rail here, and does not bind RDMA's one write.",
        x_label="bytes in the write",
        y_label="times as fast as one rail",
        xs=(1 << 12, 1 << 14, 1 << 16, 1 << 17, 1 << 18, 1 << 20),
        x_scale=2,
        keys=_on_rails,
        measured=_gain,
        model=_gain,
        fabrics=("esun", "rdma", "ualink"),
    ),
}
