"""The transaction port through a whole port and a mirror, which makes it its own target."""

import random
from dataclasses import replace

import cocotb

from podlink.memory import AtomicOp, Op, Status
from podlink_sim.cocotb import Initiator, Request, Response, Target
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.codecs import SueCommand, TaggedRequest, TaggedResponse

from ..suet.bench import DENIED_BLOCK, execute, filled_memory, random_request
from .mirror import Mirror

check = cocotb.test(timeout_time=60, timeout_unit="us")
DEADLINE = 1200


class Bench(Mirror):
    @classmethod
    async def start(cls, dut, *, stall=0.0, **inputs):
        bench = await super().start(dut, stall=stall / 2, **inputs)
        bench.memories = [filled_memory() for _ in range(bench.config.peers)]
        bench.serve = bench.execute
        bench.xpu = Initiator(dut, stall=stall)
        bench.target = Target(dut, lambda request: bench.serve(request), stall=stall)
        bench.numbers = [0, 0]
        return bench

    def execute(self, request):
        return execute(self.memories[request.peer], request)

    def answer_late(self, request):
        async def respond(response):
            await self.wait(random.randrange(1, 80))
            self.target.respond(response)

        cocotb.start_soon(respond(self.execute(request)))

    async def check_random(self, count):
        """Each response, and each memory in the end, is as if requests ran in issue order."""
        models = [filled_memory() for _ in self.memories]
        blocks = [0, 0x100, (1 << 57) - 256, DENIED_BLOCK]
        requests = [random_request(random.randrange(len(models)), n, blocks) for n in range(count)]
        for request in requests:
            self.xpu.issue(request)
        for request in requests:
            assert await self.xpu.response(request) == execute(models[request.peer], request)
        for memory, model in zip(self.memories, models, strict=True):
            assert all(memory.read(block, 256) == model.read(block, 256) for block in blocks)

    def from_peer(self, vc, *commands):
        """Makes peer 1 send a packet. The mirror must have returned none on that channel."""
        self.deliver(1, vc=vc, npsn=self.numbers[vc], commands=commands)
        self.numbers[vc] += 1

    async def commands(self, vc, count):
        """The first so many commands that leave on a channel, once they have."""

        def sent():
            return [c for seen in self.seen if seen.packet.vc == vc for c in seen.packet.commands]

        await self.until(lambda: len(sent()) >= count)
        return sent()[:count]


def read(tag, address=0, size=8, peer=1):
    return Request(op=Op.READ, peer=peer, tag=tag, address=address, size=size)


def write(tag, address=0, size=8, peer=1, **fields):
    data = random.randbytes(size)
    return Request(op=Op.WRITE, peer=peer, tag=tag, address=address, data=data, **fields)


@check
async def random_transactions_match_a_model(dut):
    bench = await Bench.start(dut, stall=0.25)
    bench.serve = bench.answer_late
    await bench.check_random(200)
    assert [each.tag for each in bench.xpu.completed] != list(range(200))
    assert len(bench.target.served) > 200, "no write went in pieces"
    assert not bench.counts("drop_", "bad_", "stray", "misshapen", "retransmits")


@check
async def loss_leaves_no_requester_hanging(dut):
    """SUE repairs it. SUE Lite ends what it cannot know as undeliverable, and runs none twice."""
    lite = (bench := await Bench.start(dut, stall=0.1, timeout=500)).config.lite
    bench.lose(0.1)
    if not lite:
        await bench.check_random(150)
        assert bench.count("retransmits")
        return
    dut.deadline.value = DEADLINE
    requests = [random.choice([read, write])(n, 256 * n, 20, peer=n % 3) for n in range(100)]
    for request in requests:
        bench.xpu.issue(request)
    statuses = [(await bench.xpu.response(request)).status for request in requests]
    assert set(statuses) == {Status.OK, Status.UNDELIVERABLE}
    await bench.wait(2)
    assert statuses.count(Status.UNDELIVERABLE) == bench.count("transactions_expired")
    ran = [request.address for request in bench.target.served]
    assert len(ran) == len(set(ran))
    assert {r.address for r, s in zip(requests, statuses, strict=True) if s is Status.OK} <= {*ran}


@check
async def an_idle_read_takes_few_cycles(dut):
    bench = await Bench.start(dut)
    await bench.xpu.transact(read(0))
    most = 74 if bench.config.width == 512 else 129 if bench.config.lite else 200
    assert now_ns() - bench.xpu.requests.started[0] <= most


@check
async def responses_pass_requests_that_are_stuck(dut):
    bench = await Bench.start(dut)
    bench.serve = lambda request: None
    bench.xpu.issue(first := read(0, 0, 256))
    await bench.until(lambda: bench.target.served)
    bench.target.requests.stall = 1.0
    for tag in range(1, 24):
        bench.xpu.issue(write(tag, 256 * tag, 256))
    await bench.wait(1200)
    bench.target.respond(bench.execute(bench.target.served[0]))
    assert (await bench.xpu.response(first)).status is Status.OK
    bench.serve, bench.target.requests.stall = bench.execute, 0.0
    await bench.until(lambda: len(bench.xpu.completed) == 24)


@check
async def requests_that_break_a_rule_are_not_sent(dut):
    bench = await Bench.start(dut)
    swap = Request(op=Op.FETCH, peer=1, address=8, data=bytes(4), atomic=AtomicOp.SWAP)
    cases = [
        (read(0, 255, 2), Status.INVALID),
        (read(0, 0, 0), Status.INVALID),
        (write(0, 200, 57), Status.INVALID),
        (replace(swap, address=6), Status.INVALID),
        (replace(swap, atomic=AtomicOp.CAS_EQ), Status.INVALID),
        (read(0, 3, 200, peer=bench.config.peers), Status.UNDELIVERABLE),
        (write(0, 3, 200, poison=True), Status.POISONED),
    ]
    for request, status in cases:
        assert await bench.xpu.transact(request) == Response.to(request, status=status)
    assert not bench.seen
    assert bench.count("requests_refused") == len(cases)

    # Beats beyond a write's size mean nothing, and those that it leaves out store nothing.
    lanes, whole = bench.config.lanes, write(0, 0, 256)
    *body, last = whole.beats(lanes)
    for beats in [*body, body[0], last], [*body[:-1], body[-1] | {"tlast": 1}]:
        bench.xpu.responses.expect(whole)
        bench.xpu.requests.append(beats)
        assert (await bench.xpu.response(whole)).status is Status.OK
    longer, shorter = bench.target.served
    assert (longer.size, shorter.data) == (256, whole.data[:-lanes])


@check
async def a_dead_link_ends_every_transaction(dut):
    bench = await Bench.start(dut, deadline=DEADLINE)
    bench.sink.stall = 1.0
    count = 3 * bench.config.slots
    for tag in range(count):
        bench.xpu.issue(write(tag, 0, 256, enables=(1 << 255) - 2 if tag % 8 == 7 else None))
    await bench.until(lambda: len(bench.xpu.completed) == count)
    assert {each.status for each in bench.xpu.completed} == {Status.UNDELIVERABLE}
    assert bench.count("requests_abandoned")

    # What was queued still runs, and its answers find nobody.
    bench.sink.stall, dut.deadline.value = 0.0, 0
    await bench.wait(3 * count * 256 // bench.config.lanes // 2)
    assert bench.count("drop_stray_answers") == len(bench.target.served) > 0
    assert (await bench.xpu.transact(read(count))).status is Status.OK
    assert len(bench.xpu.completed) == count + 1


@check
async def a_memory_that_misbehaves_gets_errors(dut):
    bench = await Bench.start(dut)
    lanes = bench.config.lanes
    for change in -lanes, lanes:
        bench.serve = lambda r, by=change: Response.to(r, b"\xff" * (r.size + by))
        request = read(0, 0, 128)
        assert await bench.xpu.transact(request) == Response.to(request, b"", Status.PROTOCOL_ERROR)
    for tag in 0, bench.config.response_slots:
        bench.target.respond(Response(peer=1, tag=tag, data=bytes(100)))
    bench.serve = bench.execute
    assert (await bench.xpu.transact(read(0))).status is Status.OK
    assert bench.counts("stray", "misshapen") == {"stray_responses": 2, "misshapen_responses": 2}


@check
async def injected_answers_must_fit(dut):
    bench = await Bench.start(dut, deadline=DEADLINE)
    bench.lose(1.0)
    requests = [read(tag, 0x1234, 30) for tag in range(5)]
    for request in requests:
        bench.xpu.issue(request)
    sent = [TaggedRequest.from_command(command) for command in await bench.commands(0, 5)]
    assert sent[0] == TaggedRequest(op=0, address=0x1234, detail=29, tag=sent[0].tag)
    data = random.randbytes(30)
    good = [TaggedResponse(tag=each.tag, address=0x34, data=data) for each in sent]
    answers = [
        *(replace(good[0], tag=good[0].tag ^ 1 << bit, data=bytes(30)) for bit in (9, 10, 23)),
        *[good[0]] * 2,
        replace(good[1], data=data[1:]),
        replace(good[2], address=0x35),
        replace(good[3], status=15, data=b""),
    ]
    bench.from_peer(1, SueCommand(control=b"ab"), *(each.to_command() for each in answers))
    bench.deliver(3, vc=1, commands=(good[4].to_command(),))
    responses = [await bench.xpu.response(request) for request in requests]
    assert DEADLINE <= now_ns() - bench.xpu.requests.started[4] <= 2 * DEADLINE
    assert responses == [
        Response.to(requests[0], data),
        *(Response.to(request, status=Status.PROTOCOL_ERROR) for request in requests[1:4]),
        Response.to(requests[4], status=Status.UNDELIVERABLE),
    ]
    assert bench.counts("drop_", "bad_") == {"drop_stray_answers": 6, "bad_answers": 3}


@check
async def injected_requests_run_only_if_valid(dut):
    bench = await Bench.start(dut)
    bench.lose(1.0)
    add = TaggedRequest(op=3, address=0x48, tag=1, detail=AtomicOp.ADD.value, data=bytes(4))
    invalid = [
        TaggedRequest(op=0, address=0xFF, tag=1, detail=1),
        TaggedRequest(op=0, address=0, tag=1, data=b"a"),
        TaggedRequest(op=1, address=0, tag=1),
        TaggedRequest(op=1, address=0x80, tag=1, data=bytes(129)),
        *(replace(add, **f) for f in ({"address": 2}, {"detail": 0x22}, {"extra": 1})),
    ]
    sparse = TaggedRequest(
        op=1, address=0x13C, tag=0xABCDEF, detail=3, more=1, data=b"12345678", extra=0b0101
    )
    swap = replace(add, address=0x4C, detail=AtomicOp.CAS_EQ.value, extra=0x11223344 << 32)
    requests = [each.to_command() for each in (*invalid, sparse, swap)]
    bench.from_peer(0, SueCommand(data=bytes(40)), *requests)
    answers = [TaggedResponse.from_command(command) for command in await bench.commands(1, 2)]
    assert answers == [
        TaggedResponse(tag=0xABCDEF, address=0x3C, piece=3, more=1),
        TaggedResponse(tag=1, address=0x4C, data=filled_memory().read(0x4C, 4)),
    ]
    written, swapped = bench.target.served
    assert (written.address, written.data, written.enables) == (0x13C, b"12345\x007\0", 0x5F)
    assert swapped.compare == bytes.fromhex("44332211")
    assert bench.counts("drop_") == {"drop_invalid_requests": len(invalid) + 1}
