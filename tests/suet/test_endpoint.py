import pytest

from podlink.suet import SuetEndpoint, SuetEndpointConfig
from podlink_sim.cocotb import run_bench

SMALL = SuetEndpointConfig(
    width=64, peers=6, request_slots=16, response_slots=16, max_commands=5, job=9, tagged=True
)
WIDE = SuetEndpointConfig(width=512, peers=8, request_slots=64, scheduler="oldest-first")
MIDDLE = SuetEndpointConfig(width=128, peers=8, request_slots=32, scheduler="weighted")
ALL = ("traffic_bench", "target_bench", "initiator_bench")


@pytest.mark.parametrize(
    ("config", "benches"), [(SMALL, ALL), (WIDE, ALL), (MIDDLE, ALL[:1])], ids=["64", "512", "128"]
)
def test_endpoint(tmp_path, config, benches):
    modules = ",".join(f"{__package__}.{bench}" for bench in benches)
    run_bench(SuetEndpoint(config), modules, tmp_path, parameters=config)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("width", 32),
        ("peers", 16385),
        ("request_slots", 48),
        ("response_slots", 8),
        ("max_commands", 17),
        ("scheduler", "fastest"),
        ("mac_base", 0x020000000001),
        ("mac_base", 0x010000000000),
        ("request_cos", 1),
    ],
)
def test_a_bad_parameter_is_named(field, value):
    with pytest.raises(ValueError, match=f"^{field} must be"):
        SuetEndpointConfig(**{field: value})
