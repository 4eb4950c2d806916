"""The adapter's own requests: their form on UPLI, and their responses."""

import random
from collections import defaultdict, deque
from dataclasses import replace

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.memory import AtomicOp, Op, Status
from podlink_sim.cocotb import Request, Response
from podlink_sim.codecs.upli import UpliResponse, UpliStatus
from podlink_sim.memory import Memory

from .adapter_rig import TIMEOUT, XPU, Rig
from .traffic import (
    counts,
    enabled_bytes,
    execute,
    flip,
    on_upli,
    random_request,
    read,
    until,
    words,
    write,
)

VC_ONLY, SCARCE = {0: 4}, {None: 4, 0: 2, 3: 9}


def in_single_beats(response):
    """A read response as single beats in a random order."""
    beats = random.sample(list(enumerate(response.data)), len(response.data))
    return [
        replace(response, data=(word,), offset=offset, last=n == len(beats) - 1)
        for n, (offset, word) in enumerate(beats)
    ]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("stall", "credits"), [(0.0, None), (0.4, SCARCE), (0.1, VC_ONLY)]))
async def random_traffic(dut, stall, credits):
    rig = await Rig.create(dut, stall=stall, credits=credits)
    memories, unsent, expected, answers = defaultdict(Memory), defaultdict(deque), {}, []
    for tag in random.sample(range(2048), 200):
        request = random_request(tag=tag, peer=random.randrange(rig.config.peers))
        unsent[tag % len(rig.ports)].append(request)
        rig.xpus[tag % len(rig.ports)].issue(request)

    async def complete():
        while True:
            sent = await rig.far.recv()
            request = unsent[sent.port].popleft()
            route = {"port": sent.port, "tag": sent.tag, "src": XPU, "dst": request.peer}
            assert enabled_bytes(sent) == enabled_bytes(on_upli(request, **route))
            expected[request.tag] = execute(memories[request.peer], request)
            whole = UpliResponse.to(sent, words(expected[request.tag]), src=0)
            single = whole.data and random.random() < 0.5
            answers.append(in_single_beats(whole) if single else [whole])

    cocotb.start_soon(complete())
    while sum(len(xpu.completed) for xpu in rig.xpus) < 200:
        await RisingEdge(dut.clk)
        if answers and random.random() < len(answers) / 6:
            rig.far.send((bursts := random.choice(answers)).pop(0))
            if not bursts:
                answers.remove(bursts)
    assert {r.tag: r for xpu in rig.xpus for r in xpu.completed} == expected
    await ClockCycles(dut.clk, 10)
    assert rig.credits_are_back()
    assert counts(dut) == {}


@cocotb.test(**TIMEOUT)
async def an_invalid_request_is_answered_and_not_sent(dut):
    rig = await Rig.create(dut)
    atomic = Request(op=Op.FETCH, address=8, data=bytes(4), atomic=AtomicOp.ADD)
    cases = [
        (read(2, 0xFF), {}, Status.INVALID),
        (write(256, 0x104), {}, Status.INVALID),
        (read(4), {"size": 0}, Status.INVALID),
        (write(64), {"size": 511}, Status.INVALID),
        (atomic, {"size": 3}, Status.INVALID),
        (atomic, {"address": 6}, Status.INVALID),
        (atomic, {"atomic": 0x14}, Status.INVALID),
        (atomic, {"atomic": AtomicOp.CAS_EQ.value}, Status.INVALID),
        (read(200, 8, peer=rig.config.peers), {}, Status.UNDELIVERABLE),
        (write(peer=1 << 13), {}, Status.UNDELIVERABLE),
        (write(poison=True), {}, Status.POISONED),
    ]
    for _ in range(4):
        for request, fields, _ in cases:
            rig.xpu.responses.expect(request)
            rig.xpu.requests.append([beat | fields for beat in request.beats(64)])
    await until(dut, lambda: len(rig.xpu.completed) == 4 * len(cases))
    assert rig.xpu.completed == 4 * [Response.to(r, status=status) for r, _, status in cases]
    assert rig.far.requests == []
    assert counts(dut) == {"requests_refused": 4 * len(cases)}
    assert await rig.works()


@cocotb.test(**TIMEOUT)
async def a_write_stays_within_its_bytes_whatever_its_beats(dut):
    rig = await Rig.create(dut)
    request = write(150, 0x23)
    beats = [beat | {"tstrb": (1 << 64) - 1, "tlast": 0} for beat in request.beats(64)]
    for count, size in ((1, 29), (2, 93), (3, 150), (9, 150)):
        given = (beats + 6 * beats[-1:])[:count]
        rig.xpu.responses.expect(request)
        rig.xpu.requests.append([*given[:-1], given[-1] | {"tlast": 1}])
        sent = await rig.far.recv()
        shorter = replace(request, data=request.data[:size], size=size)
        assert enabled_bytes(sent) == on_upli(shorter, src=XPU, tag=sent.tag)
        rig.far.send(UpliResponse.to(sent))
        assert await rig.status(request) is Status.OK


@cocotb.test(**TIMEOUT)
async def each_status_and_poison_reach_the_xpu(dut):
    rig = await Rig.create(dut)
    statuses = {
        UpliStatus.TARGET_ABORT: Status.TARGET_ERROR,
        UpliStatus.DECODE_ERROR: Status.BAD_ADDRESS,
        UpliStatus.PROTECTION_VIOLATION: Status.DENIED,
        UpliStatus.CMPTO: Status.UNDELIVERABLE,
        0x5: Status.PROTOCOL_ERROR,
    }
    for code, status in statuses.items():
        for request, data in ((write(), []), (read(), [7] * 4)):
            rig.far.send(UpliResponse.to(await rig.send(request), data, status=code))
            assert await rig.xpu.response(request) == Response.to(request, status=status)

    request = read()
    for poison, damage in ((0b1000, None), (0, flip("rd_rsp", 2, "data", 1 << 300))):
        sent = await rig.send(request)
        rig.far.send(UpliResponse.to(sent, [7] * 4, poison=poison), damage=damage)
        assert await rig.xpu.response(request) == Response.to(request, status=Status.POISONED)
    assert counts(dut) == {"bad_data_parity": 1}
    assert await rig.works()


@cocotb.test(**TIMEOUT)
async def an_answer_that_does_not_fit_is_a_protocol_error(dut):
    rig = await Rig.create(dut)
    twice = [{"data": (1,), "last": False}, {"data": (1,), "offset": 1, "last": False}]
    for request, bursts in (
        (write(), [{"data": (1,)}]),
        (read(), [{}]),
        (read(), [{"data": (1, 2, 3)}]),
        (read(64), [{"data": (1, 2)}]),
        (read(128), [*twice, {"data": (1,)}]),
    ):
        sent = await rig.send(request)
        for fields in bursts:
            rig.far.send(replace(UpliResponse.to(sent), **fields))
        assert await rig.xpu.response(request) == Response.to(request, status=Status.PROTOCOL_ERROR)
    assert await rig.works()


@cocotb.test(**TIMEOUT)
async def a_stray_response_completes_nothing(dut):
    rig = await Rig.create(dut)
    rig.far.checker.tags = False
    request = read(64)
    sent = await rig.send(request)
    for fields in ({"dst": XPU ^ 1}, {"tag": sent.tag ^ 1}, {"tag": sent.tag ^ 0x400}):
        rig.far.send(UpliResponse.to(sent, [0xBAD], **fields))
    for word in (0x600D, 0xBAD, 0xBAD, 0xBAD):  # the copies are in the pipeline together
        rig.far.send(UpliResponse.to(sent, [word]))
    await ClockCycles(dut.clk, 30 * len(rig.ports))
    assert rig.xpu.completed == [Response.to(request, (0x600D).to_bytes(64, "little"))]
    assert counts(dut) == {"drop_stray_response": 6}


@cocotb.test(**TIMEOUT)
async def responses_are_taken_while_the_xpu_takes_none(dut):
    rig = await Rig.create(dut)
    rig.xpu.responses.stall = 1.0
    requests = [read(tag=tag) for tag in range(rig.config.request_slots)]
    for request in requests:
        rig.far.send(UpliResponse.to(await rig.send(request), [request.tag] * 4))
    await until(dut, lambda: len(rig.far.responses) == len(requests) and rig.credits_are_back())
    rig.xpu.responses.stall = 0.0
    for request in requests:
        assert words(await rig.xpu.response(request)) == [request.tag] * 4


@cocotb.test(**TIMEOUT)
async def the_latencies_are_the_manuals(dut):
    """From the cycle of a last beat to that of a first, with no wait for a time slot."""
    rig = await Rig.create(dut)
    if len(rig.ports) > 1:
        return

    async def cycles(source, sink):
        await until(dut, lambda: source.value)
        return await until(dut, lambda: sink.value)

    rig.xpu.issue(write(64))
    measured = [await cycles(dut.s00_req_tvalid, dut.originator_req_vld)]
    rig.far.send(UpliResponse.to(await rig.far.recv()))
    measured.append(await cycles(dut.originator_wr_rsp_vld, dut.m00_rsp_tvalid))
    rig.remote.send(on_upli(write(64), dst=XPU))
    measured.append(await cycles(dut.completer_req_vld, dut.m00_req_tvalid))
    measured.append(await cycles(dut.s00_rsp_tvalid, dut.completer_wr_rsp_vld))
    assert measured == [5, 7, 4, 4]
