"""Retransmission, both ACK modes and the fence, between two endpoints."""

import pytest

from podlink.suet import SuetEndpointConfig
from podlink_sim.cocotb import run_bench

from .pair import Pair


def config_for(**fields):
    small = {"width": 64, "peers": 3, "request_slots": 32, "response_slots": 16, "max_commands": 4}
    return SuetEndpointConfig(**small | {"retransmit": True, "fence": True} | fields)


def test_operational_acks_over_esun(tmp_path):
    config, modules = config_for(), f"{__package__}.lossy_bench,{__package__}.recovery_bench"
    run_bench(Pair(config), modules, tmp_path, parameters=config)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encapsulation", "ack", "retransmit"),
    [
        ("ufh16", "operational", True),
        ("ufh16", "delivery", True),
        ("esun", "delivery", False),
        ("ufh32", "operational", True),
        ("udp", "delivery", True),
    ],
)
def test_other_modes(tmp_path, encapsulation, ack, retransmit):
    config = config_for(encapsulation=encapsulation, ack=ack, retransmit=retransmit)
    tests = None if retransmit else "^(?!.*with_retransmission)"
    modules = f"{__package__}.lossy_bench"
    if encapsulation == "esun":
        modules += f",{__package__}.delivery_bench"
    run_bench(Pair(config), modules, tmp_path, parameters=config, tests=tests)
