"""Large pods, two tiers, a switch with few packets per second, and the highest ids."""

import cocotb
import pytest

from podlink.esun import EsunSwitch, EsunSwitchConfig
from podlink.memory import Op, Status
from podlink.suet import SuetPort, SuetPortConfig
from podlink.ualink import UalinkEndpoint, UalinkEndpointConfig
from podlink_sim.cocotb import (
    Initiator,
    Request,
    Response,
    Target,
    bench_parameters,
    run_bench,
    start,
)
from podlink_sim.pod import load_scenario
from podlink_sim.pod.pod import FIRST_RAIL
from podlink_sim.pod.topology import Topology
from tests.esun.switch_bench import XPU, SwitchBench, frame_to
from tests.soc.pair import Pair

from .test_run import good_run

TIERS = {"pod.xpus": 8, "switch.tiers": 2, "switch.leaves": 4}  # each switch has 4 ports


@pytest.mark.slow
@pytest.mark.parametrize("fabric", ["esun", "ualink"])
def test_a_rack_of_72(fabric):
    result = good_run({"pod.xpus": 72, "pod.fabric": fabric}, pattern="all-to-all", count=71)
    assert result.completed == 72 * 71


def test_leaves_reach_each_other_over_every_spine():
    topology = Topology(load_scenario(None, TIERS), FIRST_RAIL)
    assert set(topology.switches.values()) == {4}
    assert topology.routes("switchleaf1") == [12, 12, 1, 2, 12, 12, 12, 12]
    assert topology.routes("switchspine0") == [1, 1, 2, 2, 4, 4, 8, 8]


def test_two_tiers_carry_transactions_in_order():
    assert good_run(TIERS | {"pod.memory_jitter_ns": 50}, op="mixed", count=200).completed == 1600


def test_flow_labels_spread_the_load_over_the_spines():
    # One spine would give each XPU 7/12 of its line at most.
    assert good_run(TIERS, pattern="all-to-all", count=1400).efficiency > 0.6


def test_packing_pays_when_packets_per_second_are_few():
    def efficiency(commands):
        keys = {"switch.max_mpps": 20, "transport.max_commands": commands}
        return good_run(keys, pattern="pair").efficiency

    assert efficiency(1) == pytest.approx(20e6 * 2048 / 400e9, rel=0.03)
    assert efficiency(16) > 0.7


@cocotb.test(timeout_time=100, timeout_unit="us")
async def the_highest_id_sends_and_serves(dut):
    ids = {"a": 0, "b": bench_parameters().peers - 1}
    cpus = {end: Initiator(dut, f"s_{end}_req", f"m_{end}_rsp") for end in ids}

    def serve(request):
        return Response.to(request, request.peer.to_bytes(2))

    for end, xpu in ids.items():
        getattr(dut, f"{end}_xpu").value = xpu
        Target(dut, serve, f"m_{end}_req", f"s_{end}_rsp")
    await start(dut)
    for end, other in "ab", "ba":
        answer = await cpus[end].transact(Request(op=Op.READ, peer=ids[other], address=0, size=2))
        assert (answer.status, answer.data) == (Status.OK, ids[end].to_bytes(2))


@cocotb.test(timeout_time=100, timeout_unit="us")
async def the_highest_id_has_a_route(dut):
    switch = await SwitchBench.start(dut)
    await switch.route(XPU + 16383, 1)
    switch.send(0, frame_to(XPU + 16383), output=1)
    assert [len(frames) for frames in await switch.settle()] == [0, 1]


@pytest.mark.parametrize(
    ("core", "config"),
    [
        (SuetPort, SuetPortConfig(width=64, peers=16384)),
        pytest.param(UalinkEndpoint, UalinkEndpointConfig(peers=1024), marks=pytest.mark.slow),
    ],
    ids=["suet", "ualink"],
)
def test_endpoints_reach_the_highest_id(core, config, tmp_path):
    run_bench(Pair(lambda: core(config)), __name__, tmp_path, parameters=config, tests="serves")


def test_the_switch_routes_the_highest_id(tmp_path):
    config = EsunSwitchConfig(ports=2, width=64, table_entries=16384)
    run_bench(EsunSwitch(config), __name__, tmp_path, parameters=config, tests="route")
