"""The whole port, which serves its own requests across a cable."""

import random

import cocotb
from cocotb.triggers import ClockCycles

from podlink.memory import Status
from podlink_sim.cocotb import Initiator, Target
from podlink_sim.cocotb.handshake import Handshake, now_ns
from podlink_sim.memory import Memory
from tests.ualink.upli.adapter_rig import resume
from tests.ualink.upli.traffic import counts, execute, random_request, until, write

from .loop import XPU, Loop, faults

bench = cocotb.test(timeout_time=60, timeout_unit="us")


async def connect(dut, stall=0.0, **inputs):
    memory = Memory()
    xpu = Initiator(dut, stall=stall)
    Target(dut, lambda request: execute(memory, request), stall=stall)
    return xpu, await Loop.connect(dut, **{"s_resume_tvalid": 0, "request_timeout": 0} | inputs)


async def check_traffic(xpu, count):
    requests = [random_request(peer=XPU, tag=tag) for tag in random.sample(range(2048), count)]
    for request in requests:
        xpu.issue(request)
    reference = Memory()
    for request in requests:
        assert await xpu.response(request) == execute(reference, request)


@bench
async def random_traffic_matches_a_reference_memory(dut):
    xpu, _ = await connect(dut, 0.3)
    await check_traffic(xpu, 300)
    assert faults(dut) == []


@bench
async def by_default_the_watchdog_outlasts_a_retransmission(dut):
    xpu, loop = await connect(dut)
    loop.noise, began = 1.0, now_ns()
    xpu.issue(request := write(peer=XPU))
    await ClockCycles(dut.clk, 200)
    loop.noise = 0.0
    assert (await xpu.response(request)).status is Status.OK
    assert now_ns() - began > 25_000


@bench
async def a_dead_link_ends_every_request_and_the_way_back_works(dut):
    xpu, loop = await connect(dut, 0.1, timeout=300, retries=1, request_timeout=2500)
    for tag in range(60):
        xpu.issue(write(address=1 << 20, peer=XPU, tag=tag))
    await until(dut, lambda: len(xpu.completed) >= 10)
    loop.noise = 1.0
    await until(dut, lambda: len(xpu.completed) == 60)
    assert {response.status for response in xpu.completed} == {Status.OK, Status.UNDELIVERABLE}
    assert counts(dut)["connections_failed"] > 0

    loop.noise = 0.0
    await until(dut, lambda: dut.stop.value == 0)  # a CC_Update brings the lost credits back
    reopen = Handshake(dut, "s_connect", dut.clk, 0, None)
    await reopen.put({"peer": XPU, "first_psn": 1000})
    reopen.rest()
    await ClockCycles(dut.clk, 100)
    await resume(dut, "s_resume", peer=XPU, reclaim=1)
    await check_traffic(xpu, 40)
