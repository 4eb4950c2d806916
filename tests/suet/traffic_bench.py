"""Random traffic: the endpoint serves its own requests through a mirror."""

import random
from collections import defaultdict

import cocotb
from cocotb.triggers import ClockCycles

from podlink.memory import Op, Status
from podlink_sim.codecs import AckPacket, RequestPacket

from .bench import DENIED_BLOCK, Bench, connect, execute, filled_memory, random_request, read, write

PEERS = (0, 1, 5)
BLOCKS = (0, 0x100, 0x7FFF_FF00, 0x8000_0100, (1 << 57) - 256, DENIED_BLOCK)
check = cocotb.test(timeout_time=30, timeout_unit="us")


def serve_out_of_order(bench, memories):
    async def answer_later(response):
        await ClockCycles(bench.dut.clk, random.choice([1, 1, 5, 40]))
        bench.target.respond(response)

    def serve(request):
        cocotb.start_soon(answer_later(execute(memories[request.peer], request)))

    bench.serve = serve


async def stop_at_random(bench):
    while True:
        bench.dut.stop.value = random.getrandbits(2) & random.getrandbits(2)
        await bench.wait(random.randint(1, 80))


@check
@cocotb.parametrize(stall=[0.0, 0.4])
async def every_response_matches_the_reference(dut, stall):
    bench = await Bench.start(dut, stall=stall)
    memories, reference = defaultdict(filled_memory), defaultdict(filled_memory)
    serve_out_of_order(bench, memories)
    for peer in PEERS[1:]:
        await connect(dut, peer, first_psn=2**32 - 5)
    bench.mirror()
    cocotb.start_soon(stop_at_random(bench))

    requests = [random_request(random.choice(PEERS), tag, BLOCKS) for tag in range(250)]
    for request in requests:
        bench.xpu.issue(request)
    for request in requests:
        expected = execute(reference[request.peer], request)
        response = await bench.xpu.response(request)
        if request.op is Op.WRITE and request.enables == 0:  # it never reaches the memory
            assert response.status is Status.OK
        else:
            assert response == expected, request
    for peer in PEERS:
        for block in BLOCKS:
            assert memories[peer].read(block, 256) == reference[peer].read(block, 256)
    assert len(bench.xpu.completed) == len(requests)
    assert bench.faults() == {}


@check
async def every_length_at_every_lane(dut):
    bench = await Bench.start(dut)
    bench.mirror()
    lanes, pairs = bench.config.lanes, []
    for size in range(1, min(3 * lanes + 2, 257)):
        address = 0x100 * size + random.randint(0, min(lanes, 256 - size))
        pairs.append((write(2 * size, address, random.randbytes(size)), read(1, address, size)))
        bench.xpu.issue(pairs[-1][0])
        bench.xpu.issue(pairs[-1][1])
    for stored, loaded in pairs:
        assert (await bench.xpu.response(loaded)).data == stored.data


@check
async def a_write_can_have_more_runs_than_there_are_slots(dut):
    bench = await Bench.start(dut)
    bench.mirror()
    request = write(1, 0, random.randbytes(256), enables=int("01" * 128, 2))
    assert (await bench.xpu.transact(request)).status is Status.OK
    assert [(each.address, each.data) for each in bench.target.served] == [
        (at, request.data[at : at + 1]) for at in range(0, 256, 2)
    ]


@check
@cocotb.parametrize(victim=[RequestPacket, AckPacket])
async def a_lost_packet_fails_its_connection_and_no_other(dut, victim):
    bench = await Bench.start(dut, stall=0.1, timeout=3000)
    memories, reference = defaultdict(filled_memory), defaultdict(filled_memory)
    serve_out_of_order(bench, memories)
    seen = []

    def lose(packet):
        if type(packet) is victim and packet.spdcid == 5 + 1 and getattr(packet, "responses", 1):
            seen.append(packet)
            return len(seen) == 2
        return False

    bench.mirror(lose)
    requests = [random_request(random.choice([1, 5]), tag, BLOCKS[:2]) for tag in range(150)]
    for request in requests:
        bench.xpu.issue(request)
    statuses = []
    for request in requests:
        response = await bench.xpu.response(request)
        if request.peer == 5:
            statuses.append(response.status)
        if request.peer == 1 or response.status is Status.OK:
            assert response == execute(reference[request.peer], request)
    good = statuses.index(Status.UNDELIVERABLE)
    assert set(statuses[good:]) == {Status.UNDELIVERABLE}

    await bench.wait(1500)
    await connect(dut, 5, first_psn=1 << 20)
    assert (await bench.xpu.transact(write(0))).status is Status.OK


@check
async def a_reset_in_mid_traffic_is_followed_by_the_next_test(dut):
    """Leaves every queue, buffer and slot pool in use, for the reset that starts the next test."""
    bench = await Bench.start(dut, stall=0.3)
    bench.mirror()
    for tag in range(200):
        bench.xpu.issue(random_request(random.choice(PEERS), tag, BLOCKS))
    while len(bench.xpu.completed) < 20:
        await bench.wait(1)
    assert len(bench.xpu.requests.started) > len(bench.xpu.completed)


@check
async def nothing_survives_a_reset(dut):
    bench = await Bench.start(dut)
    assert await bench.sent_within(300) == []
    assert bench.target.served == []
    bench.mirror()
    assert (await bench.xpu.transact(read(0))).data == bench.memory.read(0x100, 4)
    assert bench.faults() == {}
