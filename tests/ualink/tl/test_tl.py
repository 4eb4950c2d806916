"""Runs the transaction layer's benches."""

import pytest

from podlink.ualink import UalinkTl, UalinkTlConfig
from podlink_sim.cocotb import run_bench

USUAL = UalinkTlConfig(cache_rows=43)
LEAST = UalinkTlConfig(command_credits=1, data_credits=4, send_beats=8, cache_rows=1)


def run(config, bench, directory):
    run_bench(UalinkTl(config), f"{__package__}.{bench}", directory, parameters=config)


@pytest.mark.parametrize("bench", ["format_bench", "traffic_bench", "fault_bench"])
def test_bench(tmp_path, bench):
    run(USUAL, bench, tmp_path)


def test_least_buffers(tmp_path):
    run(LEAST, "traffic_bench", tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [("command_credits", 0), ("data_credits", 3), ("send_beats", 48), ("cache_rows", 1025)],
)
def test_a_bad_parameter_is_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*, not {value}"):
        UalinkTlConfig(**{name: value})
