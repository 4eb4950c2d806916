"""The switch between its transaction layers: routes, order, independence and rate."""

import random

import cocotb
import pytest

from podlink.ualink.switch.config import FabricConfig, UalinkSwitchConfig
from podlink.ualink.switch.fabric import Fabric
from podlink_sim.cocotb import run_bench

from .bench import KINDS, Bench

LATENCY = 7
bench_test = cocotb.test(timeout_time=20, timeout_unit="us")


def send_random(bench, count, ids):
    for _ in range(count):
        port, kind = random.choice(bench.lanes)
        src = random.choice([port, port, random.choice(ids)])
        bench.send(port, kind, random.choice(ids), random.randint(1, 4), src)


@bench_test
@cocotb.parametrize((("gaps", "stalls", "checked"), [(0, 0.6, 0), (0.5, 0, 1), (0.3, 0.3, 1)]))
async def random_routes_and_traffic(dut, gaps, stalls, checked):
    bench = await Bench.started(dut)
    dut.check_sources.value = checked
    size = bench.config.table_entries
    ids = [*bench.ports, 7, size - 1]
    for _ in range(3):
        for id_ in ids[-3:]:
            allow = [n for n in bench.ports if random.random() < 0.7]
            await bench.route(id_, random.choice(bench.ports), allow)
        bench.set_stalls(gaps, stalls)
        send_random(bench, 120, [*ids, *ids, 9, size % 1024, 1023])
        await bench.finish()


@bench_test
async def reset_denies_everything(dut):
    bench = await Bench.started(dut)
    bench.set_stalls(0, 1)
    bench.send(0, "req", 1, 4)
    bench.send(1, "rsp", 2, 4)
    await bench.wait(12)
    await bench.reset()
    for n in bench.ports:  # the first of these come while the old routes are still in the RAM
        for kind in KINDS:
            for dst in [*reversed(bench.ports)] * 8:
                bench.send(n, kind, dst)
    await bench.finish()
    assert not bench.seen


@bench_test
async def virtual_pods_never_meet_and_a_denial_is_logged(dut):
    bench = await Bench.started(dut, open_routes=False)
    for id_, port, pod in (5, 0, [0, 1]), (6, 1, [0, 1]), (7, 2, [2]):
        await bench.route(id_, port, pod)
    send_random(bench, 150, [5, 6, 7])
    bench.send(0, "req", 6, src=7)  # its answer would go to the other pod
    bench.send(1, "rsp", 7, src=6)
    await bench.finish()
    assert {flow[:2] for flow in bench.seen} == {(0, 0), (0, 1), (1, 0), (1, 1), (2, 2)}
    for kind, response in ("req", 0), ("rsp", 1):
        bench.send(2, kind, 1000 + response, 3, src=99)
        bench.send(2, kind, 7)
        await bench.finish()
        logged = [bench.pin(f"denial02_{field}") for field in ("src", "dst", "response")]
        assert logged == [99, 1000 + response, response]


@bench_test
async def a_route_that_cannot_be_is_refused(dut):
    bench = await Bench.started(dut)
    await bench.route(bench.config.table_entries + 1, 2, bench.ports)  # must not land on id 1
    await bench.route(1, bench.config.ports, bench.ports)
    bench.send(0, "req", 1)
    await bench.finish()
    assert (bench.pin("table_routes_written"), bench.pin("table_routes_refused")) == (3, 2)


@bench_test
async def the_first_beat_decides_for_the_packet(dut):
    bench = await Bench.started(dut)
    for allow in [], bench.ports:
        bench.sources[0, "req"].stall, beats = 0, len(bench.given[0, "req"])
        bench.send(0, "req", 1, 4)
        while len(bench.given[0, "req"]) == beats:
            await bench.wait(1)
        bench.sources[0, "req"].stall = 1
        await bench.route(1, 2, allow)
        assert len(bench.given[0, "req"]) < beats + 4
        await bench.finish()
    assert bench.arrived(0, 1, "req") == 1


@bench_test
async def a_port_without_a_link_holds_nobody_up(dut):
    bench = await Bench.started(dut)
    bench.set_running([0, 1])
    await bench.wait(2)
    for kind in KINDS:
        bench.sinks[2, kind].stall = 1
        for dst in [2, 2, 1] * 10:
            bench.send(0, kind, dst, 4)
    await bench.wait(120 + LATENCY + 2)
    assert [bench.arrived(0, 1, kind) for kind in KINDS] == [10, 10]
    await bench.finish()
    bench.set_running(bench.ports)
    await bench.wait(2)
    send_random(bench, 30, [2])
    await bench.finish()


@bench_test
@cocotb.parametrize((("stuck", "free"), [("req", "rsp"), ("rsp", "req")]))
async def one_kind_never_waits_for_the_other(dut, stuck, free):
    bench = await Bench.started(dut)
    for n in bench.ports:
        bench.sinks[n, stuck].stall = 1
        for _ in range(20):
            bench.send(n, stuck, random.choice(bench.ports), 4)
    await bench.wait(60)
    assert not any(bench.sources[n, stuck].ready.value for n in bench.ports)
    for _ in range(10):
        bench.send(0, free, 1, 4)
    await bench.wait(40 + LATENCY + 2)
    assert bench.arrived(0, 1, free) == 10
    await bench.finish()


@bench_test
async def a_stalled_output_lets_its_input_serve_another(dut):
    bench = await Bench.started(dut)
    bench.sinks[1, "req"].stall = 1
    for dst, beats in (1, 3), (1, 3), (1, 4), *[(2, 4)] * 5:  # the third stands half way
        bench.send(0, "req", dst, beats)
    await bench.wait(50)
    assert bench.arrived(0, 2, "req") == 5
    await bench.finish()


@bench_test
async def every_port_carries_a_beat_of_each_kind_in_every_cycle(dut):
    bench = await Bench.started(dut)
    for n, kind in bench.lanes:
        for _ in range(30):
            bench.send(n, kind, (n + 1) % len(bench.ports), random.randint(1, 4))
    await bench.finish()
    for n, kind in bench.lanes:
        given = bench.given[n, kind]
        assert given[-1] - given[0] == len(given) - 1
        assert bench.taken[(n + 1) % len(bench.ports), kind] == [t + LATENCY for t in given]


@bench_test
async def inputs_share_an_output_evenly(dut):
    bench = await Bench.started(dut)
    for n in [*bench.ports] * 30:
        bench.send(n, "req", 0, 4)
    await bench.wait(240)
    shares = [bench.arrived(n, 0, "req") for n in bench.ports]
    assert min(shares) >= max(shares) - 1 >= 18
    await bench.finish()


def test_fabric(tmp_path):
    config = FabricConfig(ports=3, table_entries=16, buffer_beats=8)
    run_bench(Fabric(config), __name__, tmp_path, parameters=config)


@pytest.mark.slow
def test_fabric_with_least_buffers_and_a_whole_table(tmp_path):
    config = FabricConfig(ports=4, table_entries=1024, buffer_beats=2)
    run_bench(Fabric(config), __name__, tmp_path, parameters=config, tests="random_routes")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("ports", 1), ("ports", 73), ("table_entries", 8), ("table_entries", 100)],
        *[("buffer_beats", 1), ("data_credits", 3), ("command_credits", 0), ("replay_flits", 256)],
    ],
)
def test_a_bad_value_is_refused_by_name(field, value):
    with pytest.raises(ValueError, match=f"{field} must be .* not {value}"):
        UalinkSwitchConfig(**{field: value})
