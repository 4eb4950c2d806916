"""The watchdog, isolation, drop mode, and the way back."""

import cocotb
from cocotb.triggers import ClockCycles

from podlink.memory import Status
from podlink_sim.cocotb import Response
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.codecs.upli import UpliResponse, UpliStatus

from .adapter_rig import TIMEOUT, Rig
from .traffic import counts, flip, read, until, words, write


@cocotb.test(**TIMEOUT)
async def a_time_out_isolates_its_peer_or_the_station(dut):
    rig = await Rig.create(dut, timeout=300)
    whole = rig.config.isolation == "station"
    first, second, other = read(peer=2, tag=1), write(peer=2, tag=2), write(peer=3)
    rig.xpu.issue(first)
    await ClockCycles(dut.clk, 200)
    await rig.far.recv()
    await rig.send(second)
    sent = await rig.send(other)
    await until(dut, lambda: rig.xpu.completed)
    waited = now_ns() - rig.xpu.requests.started[0]
    assert 300 < waited <= 300 + rig.config.request_slots + 12
    await ClockCycles(dut.clk, rig.config.request_slots + 12)
    assert await rig.xpu.response(first) == Response.to(first, status=Status.UNDELIVERABLE)
    assert await rig.status(second) is Status.UNDELIVERABLE
    rig.far.send(UpliResponse.to(sent))
    assert await rig.status(other) is (Status.UNDELIVERABLE if whole else Status.OK)
    assert counts(dut).items() >= {"requests_timed_out": 1, "requests_isolated": 1 + whole}.items()
    assert dut.status00_isolated.value == whole

    assert await rig.is_refused(2)
    for port in rig.ports:
        assert await (rig.is_refused if whole else rig.works)(3, port)
    for elsewhere in (3, 2 + 1024):
        await rig.resume(peer=elsewhere)
    assert await rig.is_refused(2)
    await rig.resume(peer=2, all=whole)
    assert await rig.works(2)


@cocotb.test(**TIMEOUT)
async def time_outs_of_many_peers_leave_the_others_alone(dut):
    rig = await Rig.create(dut, timeout=60)
    *dead, alive = range(rig.config.peers)
    for peer in dead:
        request = read(peer=peer)
        await rig.send(request)
        assert await rig.status(request) is Status.UNDELIVERABLE
        if rig.config.isolation == "station":
            await rig.resume(all=1)
    assert counts(dut) == {"requests_timed_out": len(dead)}
    assert len(dead) > 1 << rig.config.generation_bits
    assert await rig.works(alive)


@cocotb.test(**TIMEOUT)
async def a_reclaim_under_an_open_request_frees_no_tag_that_is_lost_later(dut):
    rig = await Rig.create(dut)
    slots = rig.config.request_slots
    await give_up_every_slot(rig)
    await rig.resume(all=1)
    request = read(peer=1)
    lost = await rig.send(request)
    await rig.resume(reclaim=1)
    rig.far.send(UpliResponse(status=UpliStatus.ISOLATE))
    assert await rig.status(request) is Status.UNDELIVERABLE
    await rig.resume(all=1)
    rig.far.checker.open.clear()
    tags = {sent.tag for sent in await give_up_every_slot(rig)}
    assert tags == set(range(slots)) - {lost.tag - slots} | {lost.tag + slots}


async def give_up_every_slot(rig):
    """Fills the slots with reads that ISOLATE then ends, and returns them as UPLI had them."""
    requests = [read(64, peer=1, tag=tag) for tag in range(rig.config.request_slots)]
    for request in requests:
        rig.xpu.issue(request)
    lost = [await rig.far.recv() for _ in requests]
    rig.far.send(UpliResponse(status=UpliStatus.ISOLATE))
    assert {await rig.status(request) for request in requests} == {Status.UNDELIVERABLE}
    return lost


@cocotb.test(**TIMEOUT)
async def a_late_response_never_touches_a_later_request(dut):
    rig = await Rig.create(dut)
    lost = await give_up_every_slot(rig)
    await rig.resume(all=1)
    request = read(128, peer=1)
    sent = await rig.send(request)
    rig.far.send(UpliResponse.to(sent, [1], last=False))
    for late in lost:
        rig.far.send(UpliResponse.to(late, [0xBAD]))
    rig.far.send(UpliResponse.to(sent, [2], offset=1))
    assert words(await rig.xpu.response(request)) == [1, 2]
    slots = len(lost)
    assert counts(dut) == {"isolates": 1, "requests_isolated": slots, "drop_stray_response": slots}


@cocotb.test(**TIMEOUT)
async def a_tag_that_was_given_up_returns_only_when_reclaimed(dut):
    rig = await Rig.create(dut)
    tags = []
    while not dut.status00_out_of_tags.value:
        tags += [request.tag for request in await give_up_every_slot(rig)]
        await rig.resume(all=1)
    assert len(set(tags)) == len(tags) == 8 * rig.config.request_slots
    assert await rig.is_refused(3)
    await rig.resume(all=1, reclaim=1)
    rig.far.checker.open.clear()
    assert await rig.works(1)


@cocotb.test(**TIMEOUT)
async def isolate_ends_its_port_or_the_station(dut):
    rig = await Rig.create(dut)
    request = write(peer=1, tag=1)
    await rig.send(request)
    rig.far.send(UpliResponse(status=UpliStatus.ISOLATE))
    await until(dut, lambda: dut.status00_isolated.value)
    await rig.resume(all=1)  # at once: it must wait until the open request has ended
    assert rig.xpu.completed == [Response.to(request, status=Status.UNDELIVERABLE)]
    assert await rig.works()
    for port in rig.ports[1:]:
        assert await (rig.is_refused if rig.config.isolation == "station" else rig.works)(1, port)


@cocotb.test(**TIMEOUT)
async def requests_end_even_if_credits_never_return(dut):
    rig = await Rig.create(dut, timeout=100, credits={None: 4})
    rig.far.credit_stall = 1.0
    requests = [write(peer=peer) for peer in range(rig.config.peers)]
    for request in requests:
        rig.xpu.issue(request)
    assert {await rig.status(request) for request in requests} == {Status.UNDELIVERABLE}

    rig.far.credit_stall = 0.0
    await rig.resume(all=1)
    await ClockCycles(dut.clk, 60 * len(rig.ports))
    assert 1 < len(rig.far.requests) < len(requests)
    for _ in list(rig.far.requests):
        rig.far.send(UpliResponse.to(await rig.far.recv()))
    assert await rig.works()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(
    (
        ("size", "damage", "counter"),
        [
            (0, ("wr_rsp", 0, "tag"), "drop_control_parity"),
            (0, ("wr_rsp", 0, "vld_parity"), "drop_control_parity"),
            (4, ("rd_rsp", 3, "status", 2), "drop_control_parity"),
            (4, ("rd_rsp", 1, "offset", 3), "drop_protocol"),
            (4, ("rd_rsp", 3, "tag", 3), "drop_protocol"),
            (0, ("wr_rsp", 0, "pool"), "drop_overrun"),
        ],
    )
)
async def a_control_error_in_a_response_ends_every_request(dut, size, damage, counter):
    rig = await Rig.create(dut)
    hit, bystander = (read if size else write)(peer=1), write(peer=2)
    sent = await rig.send(hit)
    await rig.send(bystander)
    rig.far.send(UpliResponse.to(sent, [7] * size), damage=flip(*damage))
    assert {await rig.status(hit), await rig.status(bystander)} == {Status.UNDELIVERABLE}
    assert dut.dropping.value
    assert counts(dut) == {counter: 1, "requests_isolated": 2}
    assert await rig.is_refused(3)
    await rig.resume(all=1)
    assert await rig.works()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(signal=["num_0", "vld_parity"])
async def a_damaged_credit_is_not_taken(dut, signal):
    rig = await Rig.create(dut, credits={None: 4}, timeout=150)
    rig.far.damage_credit = flip("req", 0, signal, 1)
    request = read(peer=1)
    await rig.send(request)
    assert await rig.status(request) is Status.UNDELIVERABLE
    assert counts(dut) == {"bad_credit_parity": 1, "requests_isolated": 1}
    await rig.resume(all=1)
    rig.far.credit_stall = 1.0
    for tag in range(5):
        rig.xpu.issue(read(peer=1, tag=tag))
    await ClockCycles(dut.clk, 50)
    assert len(rig.far.requests) == 1 + 3
