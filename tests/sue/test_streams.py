"""The command streams of SUE and SUE Lite."""

import pytest

from podlink.sue import SueStreamPort, SueStreamPortConfig
from podlink_sim.cocotb import run_bench

SMALL = {"width": 64, "peers": 4, "slots": 32, "buffer_bytes": 8192, "flow_control": "none"}


def run(directory, tests=None, **settings):
    config = SueStreamPortConfig(**SMALL | settings)
    benches = ["stream_bench"] + ["recovery_bench"] * (not config.lite)
    modules = ",".join(f"{__package__}.{bench}" for bench in benches)
    run_bench(SueStreamPort(config), modules, directory, parameters=config, tests=tests)


def test_sue(tmp_path):
    run(tmp_path)


@pytest.mark.slow
def test_lite(tmp_path):
    run(tmp_path, lite=True, channels=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"width": 128, "channels": 3, "control_bytes": 30, "encapsulation": "ufh16", "peers": 3},
        {"width": 256, "channels": 1, "aligned": True, "lane_byte": 11, "encapsulation": "ufh32"},
    ],
    ids=["128", "256"],
)
def test_other_shapes(tmp_path, settings):
    run(tmp_path, "random_commands|loss_and|full_rate", window=4, **settings)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"lite": True, "encapsulation": "udp"}, "must be ufh16 with lite"),
        ({"peers": 1025}, "peers must be .* to 1024"),
        ({"window": 1 << 16}, "window must be .* to 1024"),
        ({"control_bytes": 7}, "control_bytes must be"),
        ({"lane_byte": 18}, "lane_byte must be .* to 17"),
        ({"max_frame_bytes": 1518}, "at least 4118, for a PDU of 4096"),
        ({"buffer_bytes": 2048, "flow_control": "none"}, "buffer_bytes must be .* from 4096"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        SueStreamPortConfig(**settings)
