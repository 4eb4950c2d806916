"""A small pod as one flat design: it works, and takes the cycles that the simulator says."""

import pytest

from podlink_sim.pod import load_scenario, run

from .cocotb_pod import run_under_cocotb
from .test_run import NARROW


@pytest.mark.slow
def test_flat_pod_agrees_with_the_simulator(tmp_path):
    scenario = load_scenario(None, {**NARROW, "workload.pattern": "exchange", "workload.count": 40})
    measured = run_under_cocotb(scenario, tmp_path)
    # The two wires place credit updates differently.
    assert measured["cycles"] == pytest.approx(run(scenario).cycles, rel=0.02)
