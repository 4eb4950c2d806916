import pytest
from amaranth.hdl import Fragment, MemoryInstance

from podlink.suet import SuetEndpoint, SuetEndpointConfig
from podlink_sim.cocotb import run_bench

SMALL = SuetEndpointConfig(
    width=64, peers=6, request_slots=16, response_slots=16, max_commands=5, job=9, tagged=True
)
WIDE = SuetEndpointConfig(width=512, peers=8, request_slots=64, scheduler="oldest-first")
LEAST = SuetEndpointConfig(
    width=256, peers=6, request_slots=4, response_slots=16, max_commands=1, scheduler="weighted"
)
ALL = ("traffic_bench", "target_bench", "initiator_bench")


@pytest.mark.parametrize(
    ("config", "benches"),
    [
        (SMALL, ALL),
        pytest.param(WIDE, ALL, marks=pytest.mark.slow),
        pytest.param(LEAST, ALL[:1], marks=pytest.mark.slow),
    ],
    ids=["64", "512", "256"],
)
def test_endpoint(tmp_path, config, benches):
    modules = ",".join(f"{__package__}.{bench}" for bench in benches)
    run_bench(SuetEndpoint(config), modules, tmp_path, parameters=config)


def ram_bits(fragment):
    if isinstance(fragment, MemoryInstance):
        return fragment._data.depth * fragment._data.shape
    return sum(ram_bits(part) for part, *_ in fragment.subfragments)


def test_a_peer_costs_narrow_rows_and_no_buffer():
    few, most = (
        ram_bits(Fragment.get(SuetEndpoint(SuetEndpointConfig(width=64, peers=peers)), None))
        for peers in (2, 16384)
    )
    assert few > 8 * 256 * (256 + 128)  # the slots alone
    assert (most - few) / 16384 < 8 * 72


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("width", 32),
        ("peers", 16385),
        ("request_slots", 48),
        ("response_slots", 8),
        ("max_commands", 17),
        ("window", 2048),
        ("scheduler", "fastest"),
        ("mac_base", 0x020000000001),
        ("mac_base", 0x010000000000),
        ("request_cos", 1),
        ("buffer_bytes", 1 << 19),
    ],
)
def test_a_bad_parameter_is_named(field, value):
    with pytest.raises(ValueError, match=f"^{field} must be"):
        SuetEndpointConfig(**{field: value})
