"""Other XPUs' requests: their form at the memory, their responses, and bad ones."""

import random
from collections import defaultdict
from dataclasses import replace

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.memory import AtomicOp, Op, Status
from podlink_sim.cocotb import Request, Response
from podlink_sim.codecs.upli import UpliCommand, UpliRequest, UpliResponse, UpliStatus, parity

from .adapter_rig import TIMEOUT, XPU, Rig
from .traffic import at_memory, counts, flip, on_upli, random_request, read, until, words, write

ONES = (1 << 512) - 1
ADD = Request(op=Op.FETCH, address=0x28, data=bytes(4), atomic=AtomicOp.ADD)
CAS = replace(ADD, atomic=AtomicOp.CAS_EQ, compare=bytes(4))


def to_us(request, **fields):
    return replace(on_upli(request, dst=XPU, src=3), **fields)


async def answer(rig, request, **options):
    rig.remote.send(request, **options)
    return await rig.remote.recv()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("stall", "credits"), [(0.0, None), (0.4, {None: 4, 1: 4, 2: 1})]))
async def random_traffic(dut, stall, credits):
    rig = await Rig.create(dut, stall=stall, credits=credits)
    rig.serve = lambda request: None
    sent, expected, unanswered = defaultdict(list), set(), []
    for tag in random.sample(range(2048), 200):
        request, port = random_request(peer=random.randrange(1024)), random.choice(rig.ports)
        packet = to_us(request, src=request.peer, tag=tag, port=port, vc=random.randrange(4))
        rig.remote.send(packet)
        sent[port].append((request, packet))

    seen = [0 for _ in rig.ports]
    while len(rig.remote.responses) < 200:
        await RisingEdge(dut.clk)
        for port, memory in enumerate(rig.memories):
            for served in memory.served[seen[port] :]:
                request, packet = sent[port].pop(0)
                assert served == at_memory(request, tag=served.tag)
                response = Response.to(served, random.randbytes(served.size))
                expected.add(UpliResponse.to(packet, words(response)))
                unanswered.append((memory, response))
            seen[port] = len(memory.served)
        if unanswered and random.random() < len(unanswered) / 10:
            memory, response = unanswered.pop(random.randrange(len(unanswered)))
            memory.respond(response)
    assert set(rig.remote.responses) == expected
    assert rig.credits_are_back()
    assert counts(dut) == {}


@cocotb.test(**TIMEOUT)
async def each_status_of_the_memory_travels(dut):
    rig = await Rig.create(dut)
    codes = {
        Status.BAD_ADDRESS: UpliStatus.DECODE_ERROR,
        Status.DENIED: UpliStatus.PROTECTION_VIOLATION,
    }
    for status in list(Status)[1:]:
        rig.serve = lambda request, status=status: Response.to(request, status=status)
        code = codes.get(status, UpliStatus.TARGET_ABORT)
        packet = to_us(write())
        assert await answer(rig, packet) == UpliResponse.to(packet, status=code)
        packet = to_us(read(128))
        marks = {"poison": 0b11} if status is Status.POISONED else {"status": code}
        assert await answer(rig, packet) == UpliResponse.to(packet, [ONES] * 2, **marks)


@cocotb.test(**TIMEOUT)
async def one_bad_beat_poisons_its_whole_write_and_no_other(dut):
    rig = await Rig.create(dut)
    rig.memory.requests.stall = 0.5
    damages = [flip("orig_data", 3, "data", 1 << 511), None, flip("orig_data", 0, "byte_en"), None]
    for tag, damage in enumerate(damages):
        rig.remote.send(to_us(write(), tag=tag), damage=damage)
    rig.remote.send(to_us(write(), tag=4, poison=0b0100))
    rig.remote.send(to_us(read(), tag=5))
    rig.remote.send(to_us(CAS, tag=6, poison=1))
    await until(dut, lambda: len(rig.remote.responses) == 7)
    assert [request.poison for request in rig.memory.served] == [1, 0, 1, 0, 1, 0, 1]
    assert counts(dut) == {"bad_data_parity": 2}


@cocotb.test(**TIMEOUT)
async def enables_outside_a_write_store_nothing(dut):
    rig = await Rig.create(dut)
    rig.remote.checker.excused.add("originator")
    request = write(8, 60, peer=3)
    await answer(rig, to_us(request, byte_en=((1 << 64) - 1,) * 2))
    assert rig.memory.served == [request]


@cocotb.test(**TIMEOUT)
async def what_the_port_cannot_express_is_answered_without_the_memory(dut):
    rig = await Rig.create(dut, stall=0.2)
    abort, beat = UpliStatus.TARGET_ABORT, {"data": (0,), "byte_en": (0,)}
    cases = [
        (to_us(read(), dst=XPU ^ 0x200), UpliStatus.DECODE_ERROR, 4),
        (to_us(write(), dst=0), UpliStatus.DECODE_ERROR, 0),
        (to_us(read(), cmd=0x09), abort, 1),
        (to_us(write(), cmd=0x2D), abort, 0),
        (to_us(write(), cmd=0x3F), abort, 0),
        (UpliRequest(cmd=UpliCommand.MESSAGE, dst=XPU, **beat), UpliStatus.OKAY, 0),
        (UpliRequest(cmd=UpliCommand.MESSAGE, dst=XPU, meta_data=1, **beat), abort, 0),
        (UpliRequest(cmd=UpliCommand.MESSAGE, dst=XPU, meta_data=2, **beat), abort, 1),
        (to_us(ADD, attr=0xA1), abort, 1),
        (to_us(ADD, byte_en=(0,)), abort, 1),
        (to_us(ADD, byte_en=(0xFF << 40,), len=1), abort, 1),
        (to_us(ADD, byte_en=(0x0F0F << 40,), len=2), abort, 1),
        (to_us(ADD, byte_en=(0xF << 41,), len=1), abort, 1),
        (to_us(ADD, byte_en=(0xF << 44,), cmd=UpliCommand.ATOMIC_NR), abort, 0),
        (to_us(CAS, byte_en=(0xF << 8,)), abort, 1),
        (to_us(CAS, addr=0x28), abort, 1),
    ]
    expected = set()
    for n, (packet, status, beats) in enumerate(cases):
        bad, good = replace(packet, tag=2 * n, vc=n % 4), to_us(read(), tag=2 * n + 1)
        rig.remote.send(bad)
        rig.remote.send(good)
        expected.add(UpliResponse.to(bad, [ONES] * beats, status=status, src=XPU))
        expected.add(UpliResponse.to(good, [0] * 4))
    assert {await rig.remote.recv() for _ in expected} == expected
    assert len(rig.memory.served) == len(cases)
    assert counts(dut) == {"requests_unserved": len(cases) - 1}


def cut_short(name, index, beat):
    if name == "orig_data" and index > 1:
        beat |= {"vld": 0, "vld_parity": 0}


def miscounted(name, index, beat):
    if name == "req":
        beat["len"] = 15
        beat |= parity(name, beat)


BAD_REQUESTS = {
    "address": (to_us(write()), flip("req", 0, "addr", 1 << 56), "drop_control_parity"),
    "tag": (to_us(read()), flip("req", 0, "tag"), "drop_control_parity"),
    "lost_vld": (to_us(write()), flip("req", 0, "vld"), "drop_control_parity"),
    "last_beat": (to_us(write()), flip("orig_data", 3, "error"), "drop_control_parity"),
    "write_across": (to_us(write(8, 0xFC)), None, "drop_protocol"),
    "read_across": (to_us(read(256, 4)), None, "drop_protocol"),
    "reserved": (to_us(read(), cmd=0x04), None, "drop_protocol"),
    "not_full": (to_us(write(60), cmd=UpliCommand.WRITE_FULL), None, "drop_protocol"),
    "first_hole": (to_us(write()), flip("orig_data", 0, "byte_en", 3), "drop_protocol"),
    "last_hole": (to_us(write()), flip("orig_data", 3, "byte_en", 3 << 62), "drop_protocol"),
    "long_atomic": (to_us(write(128), cmd=UpliCommand.ATOMIC_NR), None, "drop_protocol"),
    "miscounted": (to_us(write()), miscounted, "drop_protocol"),
    "cut_short": (to_us(write()), cut_short, "drop_protocol"),
    "other_vc": (to_us(write()), flip("orig_data", 2, "vc", 3), "drop_protocol"),
}


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(case=list(BAD_REQUESTS))
async def a_control_error_keeps_its_request_from_the_memory(dut, case):
    rig = await Rig.create(dut)
    rig.remote.checker.excused.add("originator")
    packet, damage, counter = BAD_REQUESTS[case]
    before, after = write(peer=3), write(100, 4, peer=3)
    rig.remote.send(to_us(before, tag=1))
    await until(dut, lambda: rig.remote.requests)
    rig.remote.send(packet, damage=damage)
    await ClockCycles(dut.clk, 30)
    assert counts(dut) == {counter: 1}
    rig.remote.send(to_us(write(), tag=2))
    await ClockCycles(dut.clk, 30)
    assert counts(dut) == {counter: 1, "drop_in_drop_mode": 1}
    assert case == "lost_vld" or rig.credits_are_back()

    await rig.resume(all=1)
    rig.remote.send(to_us(after, tag=3))
    assert [(await rig.remote.recv()).tag for _ in range(2)] == [1, 3]
    assert [replace(request, tag=0) for request in rig.memory.served] == [before, after]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(kind=[read, write])
async def an_overrun_harms_nothing_that_was_paid_for(dut, kind):
    rig = await Rig.create(dut)
    rig.memory.requests.stall = 1.0
    requests = [kind(address=256 * n, peer=3) for n in range(rig.config.buffer_beats + 4)]
    for tag, request in enumerate(requests):
        rig.remote.send(to_us(request, tag=tag), unpaid=True)
    await until(dut, lambda: len(rig.remote.requests) == len(requests))
    rig.memory.requests.stall = 0.0
    await ClockCycles(dut.clk, 50)
    served = [replace(request, tag=0) for request in rig.memory.served]
    assert served == requests[: len(served)]
    assert len(served) >= rig.config.buffer_beats // len(requests[0].beats(64))
    assert dut.dropping.value
    assert counts(dut)["drop_overrun"] > 0


@cocotb.test(**TIMEOUT)
async def responses_pass_requests_that_are_stalled(dut):
    rig = await Rig.create(dut)
    rig.memory.requests.stall = 1.0
    for tag in range(30):
        rig.remote.send(to_us(write(), tag=tag))
    await ClockCycles(dut.clk, 40)
    assert await rig.works()
    rig.memory.requests.stall = 0.0
    await until(dut, lambda: len(rig.remote.responses) == 30)
