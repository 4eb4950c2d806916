"""Pods with several rails."""

import pytest

from podlink_sim.pod import run
from podlink_sim.pod.fabrics import FABRICS

from .test_run import good_run

RAILS = {"pod.xpus": 4, "pod.rails": 2}


@pytest.mark.parametrize(
    "fabric", [pytest.param(name, marks=[pytest.mark.slow] * (name != "esun")) for name in FABRICS]
)
def test_blocks_keep_their_order(fabric):
    keys = RAILS | {"pod.fabric": fabric, "pod.memory_jitter_ns": 50}
    op = "write" if FABRICS[fabric].posts else "mixed"
    assert good_run(keys, op=op, count=300).completed == 1200


def test_two_rails_carry_twice_as_much():
    one, two = (good_run(RAILS | {"pod.rails": n}, pattern="pair", count=3000) for n in (1, 2))
    assert 1.85 < two.goodput_gbps / one.goodput_gbps < 2.01


def test_the_first_requests_do_not_wait_for_the_distributor():
    result = good_run(RAILS, pattern="pair", count=8)
    assert result.cycles < 1.5 * result.latency_cycles.min


def test_a_dead_rail_fails_what_it_held_and_the_other_takes_over(tmp_path):
    outage = {"outage.xpu": 1, "outage.rail": 1, "outage.down_ns": 500, "transport.retries": 1}
    outage |= {"link.replay_limit": 1, "workload.outstanding": 32}
    workload = {"workload.pattern": "pair", "workload.count": 1000}
    result = run(None, RAILS | outage | workload, log=tmp_path / "log.csv")
    assert (result.unfinished, result.mismatches, list(result.statuses)) == (
        0,
        0,
        ["undeliverable"],
    )
    assert result.failed <= 2 * 32
    assert all(",ok," in row for row in (tmp_path / "log.csv").read_text().splitlines()[-500:])
