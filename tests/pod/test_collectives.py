"""Collectives, whose sums and copies are checked against their definitions."""

import pytest

from podlink_sim.pod import collectives, run
from podlink_sim.pod.fabrics import FABRICS

from .test_run import good_run

SIZE = 20_004  # the segments differ in size, and end within blocks


@pytest.mark.parametrize("fabric", ["esun", "rdma"])
@pytest.mark.parametrize("algorithm", ["ring", "direct"])
@pytest.mark.parametrize(
    ("pattern", "factor"), [("all-reduce", 1.5), ("all-gather", 0.75), ("reduce-scatter", 0.75)]
)
def test_bandwidths_are_those_of_nccl_tests(fabric, algorithm, pattern, factor):
    keys = {"pod.fabric": fabric, "pod.memory_jitter_ns": 30}
    result = good_run(keys, pattern=pattern, algorithm=algorithm, size=SIZE)
    assert result.algorithm_gbps == pytest.approx(8 * SIZE / result.cycles)
    assert result.bus_gbps == pytest.approx(factor * result.algorithm_gbps)
    assert result.goodput_gbps == pytest.approx(result.bus_gbps)
    assert result.efficiency == pytest.approx(result.bus_gbps / 400)


@pytest.mark.slow
@pytest.mark.parametrize("fabric", FABRICS)
def test_every_fabric_reduces(fabric):
    assert good_run({"pod.fabric": fabric}, pattern="all-reduce", size=1 << 18).efficiency > 0.6


def test_a_ring_waits_for_each_of_its_steps():
    def cycles(algorithm, delay):
        keys = {"link.delay_ns": delay}
        return good_run(keys, pattern="all-reduce", algorithm=algorithm, size=16).cycles

    # A step crosses two wires, and the last one's ACK two more.
    assert cycles("ring", 50) - cycles("ring", 0) == pytest.approx(50 * (2 * 6 + 2), abs=5)
    assert cycles("direct", 50) - cycles("direct", 0) == pytest.approx(50 * (2 * 2 + 2), abs=5)


@pytest.mark.parametrize("fabric", ["esun", "rdma"])
def test_popular_experts_slow_an_all_to_all(fabric):
    keys = {"pattern": "all-to-all-uneven", "size": 1 << 17}
    even, skewed = (good_run({"pod.fabric": fabric}, skew=skew, **keys) for skew in (0, 3))
    assert skewed.cycles > 1.5 * even.cycles


def test_an_xpu_that_does_not_wait_for_its_data_is_caught(monkeypatch):
    finish = collectives._Plan.finish

    def hasty(plan, outputs):
        workload = finish(plan, outputs)
        workload.requests["gate"] = 0
        return workload

    monkeypatch.setattr(collectives._Plan, "finish", hasty)
    result = run(None, {"workload.pattern": "all-reduce", "workload.size": 4096})
    assert not result.ok
    assert result.mismatches > 0
