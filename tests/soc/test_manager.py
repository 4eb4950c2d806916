"""The bridge's `m_axi`, against cocotbext-axi's RAM and against subordinates that are awkward."""

import random
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiRam

from podlink.memory import AtomicOp, Op, Status
from podlink.soc import AxiBridge, AxiBridgeConfig
from podlink_sim.cocotb import Initiator, Request, Response, bench_parameters, run_bench, start
from podlink_sim.memory import Memory

from .axi import DECERR, INCR, OKAY, SLVERR, WRAP, Sink, Source, clear_tables, set_row, stall_all

bench = cocotb.test(timeout_time=400, timeout_unit="us")
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("width", "atomics"),
    [
        (64, "axi5"),
        (256, "emulated"),
        pytest.param(64, "emulated", marks=SLOW),
        pytest.param(128, "none", marks=SLOW),
        pytest.param(512, "axi5", marks=SLOW),
    ],
)
def test_manager(width, atomics, tmp_path):
    config = AxiBridgeConfig(
        width=width, windows=1, slots=2, rules=3, memory_slots=4, memory_atomics=atomics
    )
    tests = f"plain_|{atomics}_"
    run_bench(AxiBridge(config), __name__, tmp_path, parameters=config, tests=tests)


async def begin(dut, stall=0.0):
    clear_tables(dut)
    for name in ("s_axi_aw", "s_axi_w", "s_axi_ar", "m_axi_b", "m_axi_r", "s_req_t", "s_rsp_t"):
        getattr(dut, f"{name}valid").value = 0
    set_row(dut, "rules", 0, first=0, last=0xFFFF, any_peer=1, read=1, write=1)
    await start(dut)
    return Initiator(dut, stall=stall)


def ram(dut, stall=0.0):
    return stall_all(
        AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=1 << 20), stall
    )


def raw_memory(dut):
    sinks = [Sink(dut, "m_axi", name, 0.0) for name in ("aw", "w", "ar")]
    return *sinks, *(Source(dut, "m_axi", name, 0.0) for name in ("b", "r"))


def random_request(tag, atomics):
    fields = {"tag": tag, "peer": random.randrange(1 << 14)}
    block = random.choice([0, 0x100, 0xF00, 0x2100, 256 * random.randrange(256)])
    if atomics and random.random() < 0.5:
        size, atomic = random.choice([1, 2, 4, 8]), random.choice(list(AtomicOp))
        operands = [bytes(random.choices([0, 1, 255], k=size)) for _ in range(2)]
        return Request(
            op=random.choice([Op.ATOMIC, Op.FETCH]),
            address=block + random.randrange(0, 64, size),
            data=operands[0],
            compare=operands[1] * (atomic.value >= AtomicOp.CAS_EQ.value),
            atomic=atomic,
            signed=random.random() < 0.5,
            **fields,
        )
    offset = random.choice([0, random.randrange(256)])
    size = random.randint(1, random.choice([min(8, 256 - offset), 256 - offset]))
    if random.random() < 0.5:
        return Request(op=Op.READ, address=block + offset, size=size, **fields)
    enables = random.choice([None, random.getrandbits(size)])
    data = random.randbytes(size)
    return Request(op=Op.WRITE, address=block + offset, data=data, enables=enables, **fields)


def expected_response(model, request):
    if request.op is Op.READ:
        return Response.to(request, model.read(request.address, request.size))
    if request.op is Op.WRITE:
        model.write(request.address, request.data, request.enables)
        return Response.to(request)
    operands = (request.address, request.data, request.compare)
    return Response.to(
        request, model.atomic(request.atomic.value, *operands, signed=request.signed)
    )


async def soak(dut, stall, atomics):
    peers, memory, model = await begin(dut, stall), ram(dut, stall), Memory()
    requests = [random_request(tag, atomics) for tag in range(250)]
    for request in requests:
        peers.issue(request)
    for request in requests:
        assert await peers.response(request) == expected_response(model, request)
    assert memory.read(0, 0x10000) == b"".join(model.read(n, 256) for n in range(0, 0x10000, 256))
    await ClockCycles(dut.clk, 3)
    assert dut.counters_served.value == len(requests)


@bench
@cocotb.parametrize(stall=[0.0, 0.5])
async def plain_requests_take_effect_in_order(dut, stall):
    await soak(dut, stall, atomics=False)


@bench
@cocotb.parametrize(stall=[0.0, 0.5])
async def emulated_atomics_take_effect_in_order(dut, stall):
    await soak(dut, stall, atomics=True)


@bench
async def plain_a_rule_that_changes_within_a_write_lets_in_all_of_it_or_none(dut):
    peers, memory, outcomes = await begin(dut, 0.3), ram(dut), set()

    async def flicker():
        while True:
            await RisingEdge(dut.clk)
            dut.rules_0_write.value = random.getrandbits(1)

    cocotb.start_soon(flicker())
    for n in range(30):
        data = random.randbytes(256)
        status = (await peers.transact(Request(op=Op.WRITE, address=256 * n, data=data))).status
        assert memory.read(256 * n, 256) == (data if status is Status.OK else bytes(256))
        outcomes.add(status)
    assert outcomes == {Status.OK, Status.DENIED}


@bench
async def plain_access_is_denied_unless_a_rule_allows_it(dut):
    peers, memory = await begin(dut, 0.2), ram(dut)
    set_row(dut, "rules", 0, read=0, write=0)
    set_row(dut, "rules", 1, first=0x2000, last=0x3000, peer=5, read=1)
    set_row(dut, "rules", 2, first=0x3FFF, last=0x4000, peer=5, write=1)
    memory.write(0, b"\xaa" * 0x6000)
    denied = 0
    for peer in (5, 4):
        for address in (0x1FFF, 0x2000, 0x3FFF, 0x4FFF, 0x5000, 1 << 40 | 0x3000):
            for op, allowed in {
                Op.READ: range(0x2000, 0x4000),
                Op.WRITE: range(0x3000, 0x5000),
                Op.FETCH: (),
            }.items():
                data = b"" if op is Op.READ else bytes([peer])
                request = Request(op=op, address=address, size=1, data=data, peer=peer)
                response = await peers.transact(request)
                if peer == 5 and address in allowed:
                    assert response == Response.to(request, b"\xaa")
                else:
                    assert response == Response.to(request, status=Status.DENIED)
                    denied += 1
    assert [n for n, byte in enumerate(memory.read(0, 0x6000)) if byte != 0xAA] == [0x3FFF, 0x4FFF]
    await ClockCycles(dut.clk, 3)
    assert dut.counters_refused_denied.value == denied


@bench
async def plain_malformed_requests_store_nothing_that_they_should_not(dut):
    peers, memory, lanes = await begin(dut), ram(dut), bench_parameters().lanes
    write = Request(op=Op.WRITE, address=0x101, data=b"\xff" * (2 * lanes))
    beats = [beat | {"tstrb": (1 << lanes) - 1, "tlast": 0} for beat in write.beats(lanes)]
    for sent, stored in ((beats[:1], lanes - 1), (beats + beats, 2 * lanes)):
        peers.responses.expect(write)
        peers.requests.append([*sent[:-1], sent[-1] | {"tlast": 1}])
        assert (await peers.response(write)).status is Status.OK
        assert memory.read(0x100, 256) == (b"\0" + b"\xff" * stored).ljust(256, b"\0")
    for request, status in [
        (Request(op=Op.WRITE, address=0x2F0, data=b"x" * 100), Status.INVALID),
        (Request(op=Op.READ, address=0x200), Status.INVALID),
        (Request(op=Op.FETCH, address=0x200, data=b"x", atomic=AtomicOp.CAS_EQ), Status.INVALID),
        (Request(op=Op.FETCH, address=0x201, data=b"xy"), Status.INVALID),
        (Request(op=Op.WRITE, address=0x200, data=b"x" * 200, poison=True), Status.POISONED),
    ]:
        assert (await peers.transact(request)).status is status
    assert memory.read(0x200, 512) == bytes(512)


@bench
async def plain_writes_offer_address_and_data_together(dut):
    """F19: the subordinate waits for both before it takes either."""
    peers = await begin(dut)
    aw, w, _, b, _ = raw_memory(dut)
    aw.stall = w.stall = 1.0
    peers.issue(request := Request(op=Op.WRITE, address=0x104, data=b"abcd"))
    while not (dut.m_axi_awvalid.value and dut.m_axi_wvalid.value):
        await RisingEdge(dut.clk)
    aw.stall = w.stall = 0.0
    command, beat = await aw.beats.get(), await w.beats.get()
    assert [command[key] for key in ("addr", "len", "size", "burst")] == [0x104, 0, 2, INCR]
    assert (beat["strb"], beat["last"]) == (0xF << 4, 1)
    b.send()
    assert await peers.response(request) == Response.to(request)
    assert (aw.count, w.count) == (1, 1)


@bench
async def plain_errors_of_the_memory_become_statuses(dut):
    peers, lanes = await begin(dut), bench_parameters().lanes
    aw, _, ar, b, r = raw_memory(dut)
    for resp, status in ((SLVERR, Status.TARGET_ERROR), (DECERR, Status.BAD_ADDRESS)):
        peers.issue(read := Request(op=Op.READ, address=0, size=3 * lanes))
        await ar.beats.get()
        for n, each in enumerate((OKAY, resp, OKAY)):
            r.send(data=0x55, resp=each, last=n == 2)
        assert await peers.response(read) == Response.to(read, status=status)
        peers.issue(write := Request(op=Op.WRITE, address=0, data=b"x"))
        await aw.beats.get()
        b.send(resp=resp)
        assert await peers.response(write) == Response.to(write, status=status)


@bench
async def plain_bursts_stop_at_the_limit_while_b_is_withheld(dut):
    """F24. A read of another block passes them, and one of their block waits."""
    peers, limit = await begin(dut), bench_parameters().memory_slots
    aw, _, ar, b, _ = raw_memory(dut)
    write = Request(op=Op.WRITE, address=0, data=b"x")
    peers.issue(write)
    peers.issue(Request(op=Op.READ, address=0x100, size=1, tag=99))
    for tag in range(1, limit + 1):
        peers.issue(replace(write, tag=tag))
    peers.issue(Request(op=Op.READ, address=0x80, size=1, tag=98))
    for answered, expected in ((0, (limit, 1)), (limit, (limit + 1, 1)), (1, (limit + 1, 2))):
        for _ in range(answered):
            b.send()
        await ClockCycles(dut.clk, 60)
        assert (aw.count, ar.count) == expected
    assert [response.tag for response in peers.completed] == list(range(limit + 1))


@bench
async def emulated_atomics_write_nothing_after_a_failed_read(dut):
    peers = await begin(dut)
    aw, _, ar, _, r = raw_memory(dut)
    peers.issue(request := Request(op=Op.FETCH, address=8, data=b"x", atomic=AtomicOp.SWAP))
    await ar.beats.get()
    r.send(resp=SLVERR, last=1)
    assert await peers.response(request) == Response.to(request, status=Status.TARGET_ERROR)
    assert aw.count == 0


@bench
async def none_refuses_atomics(dut):
    peers, _ = await begin(dut), ram(dut)
    request = Request(op=Op.FETCH, address=8, data=b"x", compare=b"y", atomic=AtomicOp.CAS_EQ)
    assert await peers.transact(request) == Response.to(request, status=Status.UNSUPPORTED)


@bench
async def axi5_atomics_have_the_form_that_axi5_gives_them(dut):
    peers, lanes = await begin(dut), bench_parameters().lanes
    aw, w, _, b, r = raw_memory(dut)
    codes = {AtomicOp.ADD: 0x20, AtomicOp.AND: 0x21, AtomicOp.XOR: 0x22, AtomicOp.OR: 0x23}
    codes |= {AtomicOp.MAX: 0x26, AtomicOp.MIN: 0x27, AtomicOp.SWAP: 0x30, AtomicOp.CAS_EQ: 0x31}
    for atomic in [*AtomicOp, *codes, *[AtomicOp.CAS_EQ] * 30]:
        size, signed = random.choice([1, 2, 4, 8]), random.random() < 0.5
        address, (x, c, old) = random.randrange(0, 256, size), map(random.randbytes, [size] * 3)
        c *= atomic.value >= AtomicOp.CAS_EQ.value
        fields = {"data": x, "compare": c, "atomic": atomic, "signed": signed}
        peers.issue(request := Request(op=Op.FETCH, address=address, **fields))
        if atomic not in codes:
            assert (await peers.response(request)).status is Status.UNSUPPORTED
            continue
        total = size + len(c)
        command = await aw.beats.get()
        assert [command[key] for key in ("addr", "atop", "len", "size", "burst")] == [
            address,
            codes[atomic] - 2 * (signed and atomic in (AtomicOp.MIN, AtomicOp.MAX)),
            (total - 1) // lanes,
            min(total, lanes).bit_length() - 1,
            WRAP if address % total else INCR,
        ]
        sent = {}
        for n in range(command["len"] + 1):
            beat, base = await w.beats.get(), (address ^ n * size) & -lanes
            data = enumerate(beat["data"].to_bytes(lanes, "little"))
            sent |= {base + lane: byte for lane, byte in data if beat["strb"] >> lane & 1}
        x = bytes(~byte & 255 for byte in x) if atomic is AtomicOp.AND else x
        assert sent == dict([*enumerate(c, address), *enumerate(x, address ^ len(c))])
        answers = [b.send, lambda o=old, a=address: r.send(data=place(o, a % lanes), last=1)]
        for answer in random.sample(answers, 2):
            await ClockCycles(dut.clk, random.randrange(1, 12))
            answer()
        assert await peers.response(request) == Response.to(request, old)


def place(data, lane):
    return int.from_bytes(data, "little") << 8 * lane
