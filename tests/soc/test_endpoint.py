"""Two `axi_endpoint`s on one cable, with cocotbext-axi's manager and RAM at each."""

import random

import cocotb
import pytest
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, gather

from podlink.soc import AxiEndpoint, AxiEndpointConfig
from podlink.soc.endpoint import PORTS
from podlink.soc.registers.model import addresses
from podlink_flow import catalogue
from podlink_flow.errors import InputError
from podlink_sim.cocotb import bench_parameters, run_bench
from podlink_sim.cocotb.four_state import power_up
from podlink_sim.cocotb.runner import POWER_UP_CYCLES

from .axi import DECERR, OKAY, SLVERR
from .pair import Chip, Pair

bench = cocotb.test(timeout_time=3000, timeout_unit="us")
WINDOW = Chip.WINDOW


@pytest.mark.parametrize(
    ("fabric", "link_clock"),
    [("esun", True), *(pytest.param(each, False, marks=pytest.mark.slow) for each in PORTS)],
)
def test_endpoint(fabric, link_clock, tmp_path):
    width = 512 if fabric.startswith("ual") else 64
    config = AxiEndpointConfig(
        fabric=fabric, width=width, link_clock=link_clock, windows=2, rules=2, port={"peers": 2}
    )
    pair = Pair(lambda: AxiEndpoint(config))
    parameters = addresses(pair.parts["a"].pages), link_clock
    run_bench(pair, __name__, tmp_path, parameters=parameters, tests="any_" + "|two_" * link_clock)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fabric": "ualink", "width": 64}, "width must be 512 for ualink"),
        ({"port.peer": 2}, "the port of esun has no parameter 'peer'; the nearest is 'peers'"),
        ({"flow_control": "pfc"}, "write port.flow_control"),
        ({"port.peers": "0"}, "peers must be"),
        ({"port.width": 64}, "width sets it"),
    ],
)
def test_the_port_s_parameters_are_checked(settings, words):
    with pytest.raises(InputError, match=words):
        catalogue.build("axi_endpoint", settings)


async def begin(dut, stall=0.0):
    names, link_clock = bench_parameters()
    resets = [dut.rst, *[getattr(dut, f"{end}_link_rst") for end in "ab" * link_clock]]
    await power_up(dut)
    Clock(dut.clk, 10, "ns", impl="gpi").start()
    clocks = [Clock(getattr(dut, f"{e}_link_clk"), 8, "ns", impl="gpi") for e in "ab" * link_clock]
    for clock in clocks:
        clock.start()
    await ClockCycles(dut.clk, POWER_UP_CYCLES)
    chips = [Chip(dut, end, names, stall) for end in "ab"]
    for chip, clock in zip(chips, clocks, strict=False):
        chip.link_clock = clock
    await ClockCycles(dut.clk, 2)
    for pin in resets:
        pin.value = 0
    await ClockCycles(dut.clk, 30)
    await gather(*(chip.set_up() for chip in chips))
    return chips


async def round_trip(chip, other, offset, size):
    data = random.randbytes(size)
    assert (await chip.cpu.write(WINDOW + offset, data)).resp == OKAY
    assert other.memory.read(offset, size) == data
    assert (await chip.cpu.read(WINDOW + offset, size)).data == data


@bench
async def any_loads_and_stores_reach_the_other_memory(dut):
    a, b = await begin(dut, 0.2)
    jobs = [
        (n * 0x4000 + random.randrange(0x1000), size) for n, size in enumerate([1, 7, 300, 5000])
    ]
    await gather(*(round_trip(*ends, *job) for job in jobs for ends in ((a, b), (b, a))))
    assert await a.registers.get("axi_count_served") == await b.registers.get("axi_count_served")


@bench
async def any_two_managers_write_to_each_other_at_once(dut):
    """F23: each also writes to a target that refuses, and they take the two in opposite order."""
    a, b = await begin(dut, 0.3)
    data = {chip: random.randbytes(700) for chip in (a, b)}
    orders = {a: (WINDOW, 0), b: (0, WINDOW)}
    done = await gather(*(chip.cpu.write(at, data[chip]) for chip in orders for at in orders[chip]))
    assert [each.resp for each in done] == [OKAY, DECERR, DECERR, OKAY]
    assert (b.memory.read(0, 700), a.memory.read(0, 700)) == (data[a], data[b])


@bench
async def any_forbidden_or_unmapped_address_gets_decerr_and_an_interrupt(dut):
    a, b = await begin(dut)
    await b.registers.set("axi_", irq_enable=4)
    for address in (0, WINDOW + Chip.SIZE):
        assert not b.irq.value
        assert (await a.cpu.write(address, b"x" * 300)).resp == DECERR
        assert (await a.cpu.read(address, 300)).resp == DECERR
    assert (b.irq.value, await b.registers.get("axi_count_refused_denied")) == (1, 4)
    await b.registers.set("axi_", irq_status=4)
    await round_trip(a, b, 0, 8)
    assert not b.irq.value


@bench
async def any_peer_that_never_answers_gets_slverr(dut):
    a, b = await begin(dut)
    limits = {"port_timeout": 400, "port_retries": 1, "port_deadline": 2000}
    limits["port_request_timeout"] = 2000
    await a.registers.set(**{k: v for k, v in limits.items() if k in a.registers.addresses})
    await b.registers.set(port_xpu=5)
    await ClockCycles(dut.clk, 500)
    assert (await a.cpu.write(WINDOW, b"x" * 600)).resp == SLVERR
    assert (await a.cpu.read(WINDOW, 600)).resp == SLVERR


@bench
@cocotb.parametrize(stops=[False, True])
async def two_clocks_leave_no_bus_hanging_while_the_link_is_in_reset(dut, stops):
    a, b = await begin(dut)
    await b.registers.set("port_", irq_status=15, irq_enable=2)
    writing = cocotb.start_soon(b.cpu.write(WINDOW, bytes(4096)))
    await ClockCycles(dut.clk, 100)
    if stops:
        b.link_clock.stop()
    dut.b_link_rst.value = 1
    assert (await writing).resp == SLVERR
    assert (await b.cpu.read(WINDOW, 8)).resp == SLVERR
    assert await b.registers.write("port_timeout", 5) == SLVERR
    assert await b.registers.get("axi_windows_0_size_bits") == 21
    if stops:
        b.link_clock.start()
    await ClockCycles(dut.clk, 40)
    dut.b_link_rst.value = 0
    await ClockCycles(dut.clk, 60)
    assert (await b.registers.get("port_xpu"), b.irq.value) == (1, 1)
    for chip in a, b:
        await chip.registers.until("port_up", 1)
        await chip.registers.set("port_connect_", peer=1 - chip.xpu, first_psn=90_000, send=1)
        await chip.registers.until("port_connect_send", 0)
    await gather(round_trip(a, b, 0, 300), round_trip(b, a, 0, 300))
