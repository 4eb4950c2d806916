"""The transaction port over SUE and SUE Lite."""

import pytest

from podlink.sue import SuePort, SuePortConfig
from podlink_sim.cocotb import run_bench

SMALL = {"width": 64, "peers": 4, "slots": 32, "request_slots": 64, "response_slots": 16}


def run(directory, tests=None, **settings):
    config = SuePortConfig(**SMALL | settings)
    module = f"{__package__}.transaction_bench"
    run_bench(SuePort(config), module, directory, parameters=config, tests=tests)


def test_lite(tmp_path):
    run(tmp_path, lite=True, flow_control="none")


@pytest.mark.slow
def test_sue_at_512_bits(tmp_path):
    run(tmp_path, width=512, flow_control="none")


@pytest.mark.slow
def test_sue_over_udp_with_credits(tmp_path):
    """Frames that the bench makes up have no credits."""
    run(tmp_path, r"\.(?!injected)\w+$", encapsulation="udp", tagged=True)
