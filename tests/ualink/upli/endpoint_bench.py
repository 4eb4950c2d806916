"""An endpoint that is its own partner, so one link carries both ways of a symmetric exchange."""

import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.memory import Status
from podlink.ualink import TlRole
from podlink_sim.cocotb import Initiator, Response, Target, start
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.memory import Memory

from .adapter_rig import resume
from .traffic import counts, execute, random_request, read, until, write

TIMEOUT = {"timeout_time": 8, "timeout_unit": "us"}
XPU = 3


async def loop_back(dut):
    dut.m_phy_tready.value = 1
    while True:
        await RisingEdge(dut.clk)
        dut.s_phy_tvalid.value = dut.m_phy_tvalid.value
        dut.s_phy_tlast.value = dut.m_phy_tlast.value
        dut.s_phy_tdata.value = dut.m_phy_tdata.value


async def connect(dut, stall=0.0):
    memory = Memory()
    xpu = Initiator(dut, stall=stall)
    target = Target(dut, lambda request: execute(memory, request), stall=stall)
    dut.xpu.value, dut.tl_settings_role.value = XPU, TlRole.DIRECT.value
    dut.tl_settings_compress_requests.value = dut.tl_settings_compress_responses.value = 1
    dut.s_resume_tvalid.value = dut.rs_fault.value = 0
    cocotb.start_soon(loop_back(dut))
    await start(dut)
    await RisingEdge(dut.clk)
    await until(dut, lambda: dut.up.value)
    await ClockCycles(dut.clk, 10)
    return xpu, target


def faults(dut):
    return [name for name in counts(dut) if name.startswith(("drop_", "bad_", "requests_"))]


@cocotb.test(**TIMEOUT)
async def random_traffic_matches_a_reference_memory(dut):
    xpu, _ = await connect(dut, stall=0.3)
    requests = [random_request(peer=XPU, tag=tag) for tag in random.sample(range(2048), 300)]
    for request in requests:
        xpu.issue(request)
    reference = Memory()
    for request in requests:
        assert await xpu.response(request) == execute(reference, request)
    assert faults(dut) == []


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(kind=[write, read])
async def whole_blocks_fill_the_link(dut, kind):
    """The limit is 4.28 cycles for each: 21 TL flits for five, and 160 beats for 157 flits."""
    xpu, _ = await connect(dut)
    for tag in range(1300):
        xpu.issue(kind(address=256 * tag, peer=XPU, tag=tag))

    async def totals(done):
        await until(dut, lambda: len(xpu.completed) >= done)
        return len(xpu.completed), now_ns(), int(dut.counters_tx_tl_flits.value)

    before, after = await totals(300), await totals(1000)
    blocks, cycles, flits = (late - early for early, late in zip(before, after, strict=True))
    cocotb.log.info(f"{blocks} blocks in {cycles} cycles and {flits} TL flits")
    assert 4 * blocks / cycles > 0.92
    await until(dut, lambda: len(xpu.completed) == 1300)


@cocotb.test(**TIMEOUT)
async def a_dead_link_ends_every_request_and_the_way_back_works(dut):
    xpu, _ = await connect(dut, stall=0.1)
    requests = [random_request(peer=XPU, tag=tag) for tag in range(120)]
    for request in requests:
        xpu.issue(request)
    await until(dut, lambda: len(xpu.completed) >= 10)
    dut.rs_fault.value = 1
    await until(dut, lambda: len(xpu.completed) == len(requests))
    assert {response.status for response in xpu.completed} == {Status.OK, Status.UNDELIVERABLE}
    assert (dut.up.value, dut.status_isolated.value) == (0, 1)

    await resume(dut, "s_resume", all=1)  # too early: the link is still down
    assert (await xpu.transact(write(peer=XPU, tag=200))).status is Status.UNDELIVERABLE
    dut.rs_fault.value = 0
    await until(dut, lambda: dut.up.value)
    await resume(dut, "s_resume", all=1)
    stored, loaded = write(peer=XPU, tag=201), read(peer=XPU, tag=202)
    xpu.issue(stored)
    assert await xpu.transact(loaded) == Response.to(loaded, stored.data)
    assert "requests_timed_out" not in counts(dut)
