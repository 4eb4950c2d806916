import pytest

from podlink.ualoe import UaloePort, UaloePortConfig, UaloeStation, UaloeStationConfig
from podlink_sim.cocotb import run_bench

SMALL = {"peers": 6, "slots": 32, "buffer_bytes": 16384, "peer_buffer_bytes": 16384}
SMALL["retry"] = False  # so that damage reaches the transport


@pytest.mark.slow
def test_station(tmp_path):
    run_bench(UaloeStation(UaloeStationConfig(**SMALL)), f"{__package__}.station_bench", tmp_path)


@pytest.mark.slow
def test_port(tmp_path):
    core = UaloePort(UaloePortConfig(**SMALL, request_slots=32, response_slots=16))
    run_bench(core, f"{__package__}.port_bench", tmp_path)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("width", 256),
        ("peers", 1025),
        ("buffer_beats", 4),
        ("slots", 100),
        ("response_weight", 0),
        ("max_frame_bytes", 1518),
        ("request_slots", 2048),
        ("isolation", "pod"),
    ],
)
def test_a_bad_parameter_is_named(field, value):
    with pytest.raises(ValueError, match=f"^{field} must be"):
        UaloePortConfig(**{field: value})
