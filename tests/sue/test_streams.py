"""The command streams of SUE and SUE Lite."""

import pytest

from podlink.sue import SueStreamPort, SueStreamPortConfig
from podlink_sim.cocotb import run_bench

SMALL = {"width": 64, "peers": 4, "slots": 32, "buffer_bytes": 8192, "flow_control": "none"}


def run(directory, **settings):
    config = SueStreamPortConfig(**SMALL | settings)
    benches = ["stream_bench"] + ["recovery_bench"] * (not config.lite)
    modules = ",".join(f"{__package__}.{bench}" for bench in benches)
    run_bench(SueStreamPort(config), modules, directory, parameters=config)


def test_sue(tmp_path):
    run(tmp_path)


@pytest.mark.slow
def test_lite(tmp_path):
    run(tmp_path, lite=True, channels=2)
