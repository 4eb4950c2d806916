import re
from pathlib import Path

import pytest

from podlink.ualink import (
    UalinkEndpoint,
    UalinkEndpointConfig,
    UpliAdapter,
    UpliAdapterConfig,
    UpliStation,
    UpliStationConfig,
)
from podlink_sim.cocotb import run_bench

slow = pytest.mark.slow


def run(core, benches, folder):
    modules = ",".join(f"{__package__}.{bench}_bench" for bench in benches)
    run_bench(core, modules, folder, parameters=core.config)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        pytest.param({"ports": 2, "isolation": "station", "buffer_beats": 8}, marks=slow),
        pytest.param({"ports": 4}, marks=slow),
    ],
    ids=str,
)
def test_adapter(tmp_path, fields):
    small = {"peers": 12, "request_slots": 16, "response_slots": 16}
    core = UpliAdapter(UpliAdapterConfig(**small | fields))
    run(core, ["requester", "responder", "isolation"], tmp_path)


@pytest.mark.parametrize(
    "fields",
    [
        {"ports": 2},
        pytest.param({"ports": 4, "buffer_beats": 64, "gapless": True}, marks=slow),
    ],
    ids=str,
)
def test_station(tmp_path, fields):
    run(UpliStation(UpliStationConfig(**fields)), ["station"], tmp_path)


@slow
def test_endpoint(tmp_path):
    run(UalinkEndpoint(UalinkEndpointConfig(peers=16)), ["endpoint"], tmp_path)


def test_a_bench_moves_every_counter():
    benches = "".join(path.read_text() for path in Path(__file__).parent.glob("*bench.py"))
    names = UpliAdapter.COUNTERS | UpliStation.COUNTERS
    assert [name for name in names if not re.search(f'"{name}"', benches)] == []


@pytest.mark.parametrize(
    ("config", "field", "value"),
    [
        (UpliStationConfig, "ports", 3),
        (UpliStationConfig, "buffer_beats", 4),
        (UpliStationConfig, "gapless", 1),
        (UpliAdapterConfig, "peers", 1025),
        (UpliAdapterConfig, "request_slots", 2048),
        (UpliAdapterConfig, "response_slots", 1),
        (UpliAdapterConfig, "isolation", "pod"),
        (UalinkEndpointConfig, "request_slots", 100),
        (UalinkEndpointConfig, "data_credits", 3),
        (UalinkEndpointConfig, "replay_flits", 0),
    ],
)
def test_a_bad_parameter_is_named(config, field, value):
    with pytest.raises(ValueError, match=f"^{field} must be"):
        config(**{field: value})
