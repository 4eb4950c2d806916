"""Two endpoints of any encapsulation and ACK mode, with random traffic and random loss."""

import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.memory import Op, Status
from podlink_sim.cocotb import bench_parameters

from .bench import DENIED_BLOCK, execute, filled_memory, random_request, read, write
from .pair import effects, start_pair

BLOCKS = (0, 0, 0x100, 0x8000_0100, DENIED_BLOCK)
check = cocotb.test(timeout_time=100, timeout_unit="us")


def issue_random(end, count):
    requests = [random_request(end.far.id, tag, BLOCKS) for tag in range(count)]
    requests = [each for each in requests if each.op is not Op.WRITE or each.enables != 0]
    for request in requests:
        end.xpu.issue(request)
    return requests


async def check_exactly_once(end, requests):
    """Each request has run once and in order, and has the response of that run."""
    reference = filled_memory()
    for request in requests:
        assert await end.xpu.response(request) == execute(reference, request), request
    assert effects(end.far.target.served) == effects(requests)


async def reopen(a, b, first_psn):
    await a.connect(first_psn)
    await b.connect(first_psn)


@check
async def a_clean_channel_needs_no_recovery(dut):
    a, b = await start_pair(dut)
    for end, requests in [(end, issue_random(end, 50)) for end in (a, b)]:
        await check_exactly_once(end, requests)
    assert a.faults() == b.faults() == {}


@check
@cocotb.parametrize((("stall", "loss"), [(0.0, 0.1), (0.3, 0.2)]))
async def with_retransmission_everything_runs_exactly_once(dut, stall, loss):
    a, b = await start_pair(dut, stall=stall, timeout=500)
    await reopen(a, b, -10)
    for end in a, b:
        end.delays = [1, 1, 5, 40]
        end.be_noisy(loss)
    for end, requests in [(end, issue_random(end, 120)) for end in (a, b)]:
        await check_exactly_once(end, requests)
    faults = a.faults() | b.faults()
    assert {"retransmits", "answers_resent", "drop_out_of_order", "drop_damaged"} <= faults.keys()
    assert not [name for name in faults if name.startswith(("failed", "protocol", "peer"))]


@check
async def with_retransmission_needless_resends_are_harmless(dut):
    a, b = await start_pair(dut, timeout=40)
    b.delays = [1, 200]
    await reopen(a, b, 0x7FFF_FFFC)
    await check_exactly_once(a, issue_random(a, 40))
    assert b.count("answers_resent")
    assert b.count("drop_duplicate") or bench_parameters().acks_delivery


@check
async def with_retransmission_stops_and_reopening_another_peer_harm_nothing(dut):
    """Both meet resends that are under way."""

    async def disturb(end):
        while True:
            end.pin("stop").value = random.choice([0, 0, 1, 2, 3])
            await ClockCycles(dut.clk, random.randint(1, 100))
            if random.random() < 0.3:
                await end.connect(random.getrandbits(32), peer=2)

    a, b = await start_pair(dut, timeout=300)
    for end in a, b:
        end.be_noisy(0.1)
        cocotb.start_soon(disturb(end))
    for end, requests in [(end, issue_random(end, 40)) for end in (a, b)]:
        await check_exactly_once(end, requests)
    assert {"retransmits", "answers_resent"} & (a.faults() | b.faults()).keys()


@check
async def an_outage_ends_every_transaction_and_the_connection_reopens(dut):
    a, b = await start_pair(dut, timeout=300, retries=2)
    requests, reference = issue_random(a, 60), filled_memory()
    while len(a.xpu.completed) < 10:
        await ClockCycles(dut.clk, 10)
    a.fault = b.fault = lambda packet: None
    responses = [await a.xpu.response(request) for request in requests]
    done = [response.status for response in responses].index(Status.UNDELIVERABLE)
    assert responses[:done] == [execute(reference, request) for request in requests[:done]]
    assert {response.status for response in responses[done:]} == {Status.UNDELIVERABLE}
    ran = effects(b.target.served)
    assert ran == effects(requests)[: len(ran)]
    assert a.count("failed_by_timeout") == 1

    await ClockCycles(dut.clk, 300)
    a.fault = b.fault = lambda packet: packet
    await reopen(a, b, 1 << 20)
    b.memory, b.target.served = filled_memory(), []
    await check_exactly_once(a, issue_random(a, 25))


@check
async def a_peer_that_restarts_is_refused_and_never_told_that_it_was_served(dut):
    a, b = await start_pair(dut, timeout=1000, retries=1)
    for tag in range(2):
        for _ in range(3):
            assert (await a.xpu.transact(write(tag, peer=1))).status is Status.OK
        await ClockCycles(dut.clk, 100)
        served = len(b.target.served)
        await a.restart()
        requests = [write(n, peer=1, data=b"late") for n in range(5)]
        for request in requests:  # a packet each, up to and past the PSN that is expected
            a.xpu.issue(request)
            await ClockCycles(dut.clk, 12)
        for request in requests:
            assert (await a.xpu.response(request)).status is Status.UNDELIVERABLE
        await ClockCycles(dut.clk, 100)
        assert len(b.target.served) == served
        assert (b.count("peer_restarts"), a.count("failed_by_nack")) == (tag + 1, 1)
        await reopen(a, b, 0)


@check
async def a_target_that_restarts_runs_nothing_old(dut):
    a, b = await start_pair(dut, timeout=200, retries=1)
    await a.xpu.transact(write(0, peer=1))
    await b.restart()
    assert (await a.xpu.transact(write(1, peer=1))).status is Status.UNDELIVERABLE
    assert len(b.target.served) == 1
    await reopen(a, b, 5000)
    assert (await a.xpu.transact(read(2, peer=1))).data == b"abcd"


@check
async def a_restart_with_packets_in_flight_lets_none_of_them_count(dut):
    """The old numbers and the new agree in their low 16 bits."""
    a, b = await start_pair(dut, timeout=300, retries=1)
    await reopen(a, b, 1 << 16)
    for n in 1, 2:
        tags = iter(range(10 * n, 10 * n + 10))
        from_b = b.hold_back()
        for request in write(next(tags), peer=1), read(next(tags), peer=1):
            a.xpu.issue(request)
            await ClockCycles(dut.clk, 60)
        from_a = a.hold_back()
        a.xpu.issue(write(next(tags), peer=1))
        b.xpu.issue(orphan := write(next(tags), peer=0))
        await ClockCycles(dut.clk, 60)
        assert (len(from_a), len(b.target.served)) == (1, 2 * n)
        assert len(from_b) >= 3

        await a.restart()
        a.fault = b.fault = lambda packet: packet
        fresh = write(next(tags), peer=1), read(next(tags), peer=1)
        for request in fresh:
            a.xpu.issue(request)
            await ClockCycles(dut.clk, 30)
        b.forward(*from_b)
        for end, request in (a, fresh[0]), (a, fresh[1]), (b, orphan):
            assert (await end.xpu.response(request)).status is Status.UNDELIVERABLE
        assert a.count("drop_stale_ack")
        assert b.count("drop_outside_window")

        await reopen(a, b, n + 1 << 16)
        a.forward(*from_a)
        b.forward(*from_b)
        await ClockCycles(dut.clk, 200)
        assert (len(a.target.served), len(b.target.served)) == (0, 2 * n)
    b.memory, b.target.served = filled_memory(), []
    await check_exactly_once(b, issue_random(b, 10))
    await check_exactly_once(a, issue_random(a, 10))


@check
async def a_fence_waits_for_the_memory_and_not_for_the_ack(dut):
    a, b = await start_pair(dut, timeout=2000)
    b.delays = [400]
    a.xpu.issue(write(0, 0, bytes(256), peer=1))
    a.xpu.issue(write(1, 0x100, peer=1))
    await ClockCycles(dut.clk, 10)
    a.pin("fence").value = 1  # in the middle of the first
    await ClockCycles(dut.clk, 350)
    assert len(b.sent) == bench_parameters().acks_delivery
    assert (len(b.target.served), len(a.xpu.completed), a.pin("fenced").value) == (1, 0, 0)
    await RisingEdge(a.pin("fenced"))
    await ClockCycles(dut.clk, 50)
    assert (len(a.xpu.requests.started), len(a.xpu.completed)) == (1, 1)
    a.pin("fence").value = 0
    await ClockCycles(dut.clk, 3)
    assert (len(a.xpu.requests.started), a.pin("fenced").value) == (2, 0)
