"""The bridge's `s_axi`, with a model of the peers behind it that answers late and out of order."""

import random

import cocotb
import pytest
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiBus, AxiMaster

from podlink.memory import AtomicOp, Op, Status
from podlink.soc import AxiBridge, AxiBridgeConfig
from podlink_sim.cocotb import Response, Target, bench_parameters, run_bench, start
from podlink_sim.memory import Memory

from .axi import (
    DECERR,
    FIXED,
    INCR,
    OKAY,
    SLVERR,
    WRAP,
    RawManager,
    beat_bytes,
    clear_tables,
    set_row,
    stall_all,
)

NEAR, FAR, STRICT, NOWHERE = 0x10000, 0x20000, 0x30000, 0x40000
TARGET = 0x1AB_CDEF_0000_0000
WINDOWS = {NEAR: 1, FAR: 9000, STRICT: 3}
bench = cocotb.test(timeout_time=400, timeout_unit="us")


@pytest.mark.parametrize(
    "settings",
    [
        {"width": 64, "slots": 8},
        {"width": 512, "slots": 4},
        pytest.param({"width": 128, "slots": 2}, marks=pytest.mark.slow),
        pytest.param({"width": 256, "slots": 128}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_subordinate(settings, tmp_path):
    config = AxiBridgeConfig(windows=4, rules=1, memory_atomics="none", **settings)
    run_bench(AxiBridge(config), __name__, tmp_path, parameters=config)


class Peers:
    """A memory for each peer. ``delay`` and ``status`` say how each request is answered."""

    def __init__(self, dut, stall):
        self.dut, self.in_flight, self.most_in_flight = dut, 0, 0
        self.memories = {peer: Memory() for peer in WINDOWS.values()}
        self.delay = lambda request: random.randrange(40)
        self.status = lambda request: Status.OK
        self.port = Target(dut, self.serve, stall=stall)
        self.served = self.port.served

    def serve(self, request):
        memory, status, data = self.memories[request.peer], self.status(request), b""
        if status is Status.OK and request.op is Op.READ:
            data = memory.read(request.address, request.size)
        elif status is Status.OK and request.op is Op.WRITE:
            memory.write(request.address, request.data, request.enables)
        elif status is Status.OK:
            operands = (request.address, request.data, request.compare)
            data = memory.atomic(request.atomic.value, *operands, signed=request.signed)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        cocotb.start_soon(self.answer(Response.to(request, data, status), self.delay(request)))

    async def answer(self, response, delay):
        await ClockCycles(self.dut.clk, delay + 1)
        self.in_flight -= 1
        self.port.respond(response)

    def peek(self, addresses):
        return b"".join(
            self.memories[WINDOWS[a & ~0xFFFF]].read(TARGET + a % 0x10000, 1) for a in addresses
        )

    def poke(self, address, data):
        for a, byte in enumerate(data, address):
            self.memories[WINDOWS[a & ~0xFFFF]].write(TARGET + a % 0x10000, bytes([byte]))

    def pieces(self):
        return [(request.address - TARGET, request.size) for request in self.served]


async def begin(dut, stall=0.0, raw=True):
    clear_tables(dut)
    for name in ("s_req_tvalid", "s_rsp_tvalid", "s_axi_awatop"):
        getattr(dut, name).value = 0
    for name in ("s_axi_aw", "s_axi_w", "s_axi_ar", "m_axi_b", "m_axi_r"):
        getattr(dut, f"{name}valid").value = 0
    for row, (base, peer) in enumerate(WINDOWS.items()):
        fields = {"peer": peer, "target": TARGET + 0xFFFF, "ordered": base == STRICT}
        set_row(dut, "windows", row, base=base + 0x1234, size_bits=16, **fields)
    await start(dut)
    await ClockCycles(dut.clk, bench_parameters().slot_count + 1)
    if raw:
        return RawManager(dut, stall), Peers(dut, stall)
    manager = AxiMaster(AxiBus.from_prefix(dut, "s_axi"), dut.clk, dut.rst)
    return stall_all(manager, stall), Peers(dut, stall)


def word(address, data):
    return dict(enumerate(data, address))


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def cocotbext_axi_reads_what_it_wrote(dut, stall):
    manager, peers = await begin(dut, stall, raw=False)
    full = bench_parameters().lane_bits

    async def worker(base):
        for _ in range(5):
            size = random.choice([full, full, random.randrange(full + 1)])
            data = random.randbytes(random.randint(1, min(40 << size, 1500)))
            address = base + random.randrange(0x1800)
            assert (await manager.write(address, data, size=size)).resp == OKAY
            assert peers.peek(range(address - 1, address + len(data)))[1:] == data
            read = await manager.read(address, len(data), size=size)
            assert (read.resp, read.data) == (OKAY, data)

    bases = [base + n * 0x2000 for base in (NEAR, FAR) for n in (1, 2, 3)]
    for task in [cocotb.start_soon(worker(base)) for base in bases]:
        await task


def random_burst(manager, page):
    size, burst = random.randint(0, manager.full), random.choice([FIXED, INCR, INCR, WRAP])
    beats = {FIXED: random.randint(1, 16), INCR: random.randint(1, 40)}.get(burst)
    beats = beats or random.choice([2, 4, 8, 16])
    address = page + random.randrange(0x1000 - (beats << size) * (burst == INCR))
    address &= -1 << size if burst == WRAP else -1
    fields = {"size": size, "burst": burst, "cache": random.choice([0, 3])}
    return address, beat_bytes(address, beats, size, burst), fields | {"id": random.randrange(16)}


@bench
@cocotb.parametrize(stall=[0.0, 0.3])
async def bursts_of_every_kind_move_the_right_bytes(dut, stall):
    """F21."""
    manager, peers = await begin(dut, stall)
    bursts = [random_burst(manager, random.choice([NEAR, FAR + 0xF000])) for _ in range(50)]
    expected = dict.fromkeys([*range(NEAR, NEAR + 0x1000), *range(FAR + 0xF000, FAR + 0x10000)], 0)
    for address, beats, fields in bursts:
        share = random.choice([1, 1, 0.5])
        words = [{a: random.randrange(256) for a in b if random.random() < share} for b in beats]
        manager.write(address, words, **fields)
        for each in words:
            expected |= each
    for _, _, fields in bursts:
        assert await manager.written() == (fields["id"], OKAY)
    assert peers.peek(expected) == bytes(expected.values())

    for address, beats, fields in bursts:
        manager.read(address, len(beats), **fields)
    for _, beats, fields in bursts:
        got = await manager.burst_read()
        assert {(beat["id"], beat["resp"]) for beat in got} == {(fields["id"], OKAY)}
        for beat, addresses in zip(got, beats, strict=True):
            assert manager.bytes_of(beat, addresses) == peers.peek(addresses)
    by_op = {op: [(r.address, r.size) for r in peers.served if r.op is op] for op in Op}
    assert by_op[Op.READ] == by_op[Op.WRITE]


@bench
async def narrow_beats_merge_only_if_they_may(dut):
    """F21: 129 beats of 4 bytes from address 4."""
    manager, peers = await begin(dut)
    for cache, beats, burst, pieces in [
        (3, 129, INCR, [(4, 252), (256, 256), (512, 8)]),
        (0, 3, INCR, [(4, 4), (8, 4), (12, 4)]),
        (3, 3, FIXED, [(4, 4)] * 3),
        (3, 4, WRAP, [(4, 12), (0, 4)]),
    ]:
        peers.served.clear()
        manager.read(NEAR + 4, beats, size=2, cache=cache, burst=burst)
        assert len(await manager.burst_read()) == beats
        assert peers.pieces() == pieces


@bench
@cocotb.parametrize(lead=[5, 0, -1])
async def data_may_come_before_or_after_its_address(dut, lead):
    """F19."""
    manager, peers = await begin(dut)
    steps = [
        lambda: manager.send_data([word(NEAR, b"abcd")]),
        lambda: manager.aw.send(**manager.command(NEAR, size=2, id=5)),
    ][:: -1 if lead < 0 else 1]
    steps[0]()
    await ClockCycles(dut.clk, abs(lead))
    steps[1]()
    assert await manager.written() == (5, OKAY)
    assert [request.data for request in peers.served] == [b"abcd"]


@bench
async def pages_split_where_they_must_and_nowhere_else(dut):
    """F20."""
    manager, peers = await begin(dut, raw=False)
    blocks = [(offset, 256) for offset in range(0x2000, 0x4000, 256)]
    for offset, size, options, pieces in [
        (0xFFF, 2, {"size": 0}, [(0xFFF, 1), (0x1000, 1)]),
        (0xFC0, 64, {}, [(0xFC0, 64)]),
        (0x2000, 8192, {}, blocks),
    ]:
        peers.served.clear()
        data = random.randbytes(size)
        await manager.write(NEAR + offset, data, **options)
        assert (await manager.read(NEAR + offset, size, **options)).data == data
        assert peers.pieces() == pieces * 2


@bench
async def an_error_in_one_piece_fails_the_burst(dut):
    """F22."""
    manager, peers = await begin(dut)
    beats = 512 // manager.lanes
    peers.poke(NEAR, b"\xff" * 512)
    for status in set(Status) - {Status.OK, Status.INVALID}:
        resp = DECERR if status in (Status.BAD_ADDRESS, Status.DENIED) else SLVERR
        peers.status = lambda request, s=status: s if request.address == TARGET else Status.OK
        manager.write(NEAR, [{}] * beats, id=1)
        manager.write(NEAR + 256, [{}], id=1)
        assert [await manager.written() for _ in range(2)] == [(1, resp), (1, OKAY)]
        manager.read(NEAR, beats)
        halves = [(resp, False)] * (beats // 2) + [(OKAY, True)] * (beats // 2)
        assert [(b["resp"], b["data"] != 0) for b in await manager.burst_read()] == halves
    await ClockCycles(dut.clk, 3)
    assert (manager.b.count, dut.counters_failed_transactions.value) == (14, 14)


@bench
async def responses_keep_the_order_of_their_commands(dut):
    """F23: a slow peer, a fast one that fails, and a refusal that needs no peer."""
    manager, peers = await begin(dut)
    peers.delay = lambda request: 200 if request.peer == WINDOWS[FAR] else 0
    peers.status = lambda r: Status.TARGET_ERROR if r.peer == WINDOWS[NEAR] else Status.OK
    for address in (FAR, NEAR, NOWHERE):
        manager.write(address, [{}], id=7)
        manager.read(address, id=7)
    assert [await manager.written() for _ in range(3)] == [(7, OKAY), (7, SLVERR), (7, DECERR)]
    assert [(await manager.burst_read())[0]["resp"] for _ in range(3)] == [OKAY, SLVERR, DECERR]


@bench
async def a_command_that_waits_while_its_window_closes_is_refused(dut):
    manager, peers = await begin(dut)
    manager.w.stall = 1.0
    for n in range(2):
        manager.write(NEAR + 0x5000 + 0x1000 * n, [word(NEAR + 0x5000 + 0x1000 * n, b"x")], id=n)
    await ClockCycles(dut.clk, 20)
    dut.windows_0_size_bits.value = 0
    await ClockCycles(dut.clk, 4)
    manager.w.stall = 0.0
    assert [await manager.written() for _ in range(2)] == [(0, OKAY), (1, DECERR)]
    assert [address for address, _ in peers.pieces()] == [0x5000]


@bench
async def withheld_responses_stop_requests_at_the_limit(dut):
    """F24. The registers of B and R hold a few more."""
    manager, peers = await begin(dut)
    slots = bench_parameters().slot_count
    for _ in range(2):
        peers.served.clear()
        manager.b.stall = manager.r.stall = 1.0
        for n in range(slots + 6):
            manager.write(NEAR, [{}], id=n % 16)
            manager.read(NEAR, id=n % 16)
        await ClockCycles(dut.clk, 200 + 12 * slots)
        sent = [sum(request.op is op for request in peers.served) for op in (Op.WRITE, Op.READ)]
        assert sent == [slots + 1, slots + 3]
        manager.b.stall = manager.r.stall = 0.0
        for n in range(slots + 6):
            assert await manager.written() == (n % 16, OKAY)
            assert (await manager.burst_read())[0]["id"] == n % 16


@bench
async def a_paused_write_does_not_hold_up_reads(dut):
    manager, _ = await begin(dut)
    manager.aw.send(**manager.command(NEAR, 2))
    manager.w.send(strb=1)
    await ClockCycles(dut.clk, 20)
    manager.read(FAR)
    assert (await manager.burst_read())[0]["resp"] == OKAY


@bench
async def an_ordered_window_has_one_transaction_in_flight(dut):
    manager, peers = await begin(dut)
    for n in range(6):
        manager.write(STRICT + 256 * n, [{}])
    for _ in range(6):
        await manager.written()
    manager.read(STRICT, 1024 // manager.lanes)
    await manager.burst_read()
    assert (len(peers.served), peers.most_in_flight) == (10, 1)


@bench
async def the_lowest_window_wins_and_a_closed_one_matches_nothing(dut):
    manager, peers = await begin(dut)
    set_row(dut, "windows", 3, base=0, size_bits=63, peer=3, target=1 << 50)
    set_row(dut, "windows", 1, size_bits=11)
    await ClockCycles(dut.clk, 2)
    for address in (NEAR + 8, FAR + 0x1234):
        manager.read(address, size=0)
        await manager.burst_read()
    found = [(request.peer, request.address) for request in peers.served]
    assert found == [(1, TARGET + 8), (3, (1 << 50) + FAR + 0x1234)]


@bench
async def refused_bursts_get_every_beat_and_reach_no_peer(dut):
    manager, peers = await begin(dut, 0.3)
    cases = [
        (NOWHERE, 200, {"size": 2}, DECERR),
        (NEAR, 3, {"burst": 3}, SLVERR),
        (NEAR, 2, {"size": manager.full + 1}, SLVERR),
        (NEAR, 3, {"burst": WRAP}, SLVERR),
        (NEAR + 1, 4, {"burst": WRAP}, SLVERR),
        (NEAR, 17, {"burst": FIXED}, SLVERR),
        (NEAR + 0xFFF, 2, {}, SLVERR),
        (NEAR + 0xF80, 256, {}, SLVERR),
    ]
    for address, beats, fields, resp in cases:
        manager.write(address, [word(0, b"x")] * beats, id=2, **fields)
        manager.read(address, beats, id=3, **fields)
        assert await manager.written() == (2, resp)
        got = [(beat["id"], beat["resp"], beat["data"]) for beat in await manager.burst_read()]
        assert got == [(3, resp, 0)] * beats
    assert not peers.served
    manager.aw.send(**manager.command(NEAR, 2))
    for last in (1, 0):
        manager.w.send(last=last)
    manager.write(NEAR, [word(NEAR, b"ok")])
    assert [await manager.written() for _ in range(2)] == [(0, SLVERR), (0, OKAY)]
    assert peers.peek([NEAR, NEAR + 1]) == b"ok"
    counts = {"unmapped_writes": 1, "unmapped_reads": 1, "illegal_writes": 7, "illegal_reads": 7}
    counts |= {"bad_wlast": 1, "write_bursts": 10, "read_bursts": 8}
    assert {name: getattr(dut, f"counters_{name}").value for name in counts} == counts


def send_atomic(manager, atop, address, x, c=b"", **fields):
    """As AXI5 has it: a compare has ``c`` at its address, and ``x`` in the other half."""
    operands = word(address, c) | word(address ^ len(x), x) if c else word(address, x)
    size = min(len(operands), manager.lanes)
    places = list(operands)
    words = [{a: operands[a] for a in places[n : n + size]} for n in range(0, len(places), size)]
    burst = WRAP if c and address & len(x) else INCR
    manager.write(address, words, atop=atop, size=size.bit_length() - 1, burst=burst, **fields)


def atomic_result(atop, old, x, c):
    if atop >> 4 == 3:
        return x if c in (b"", old) else old
    a, b = (int.from_bytes(value, "little", signed=atop & 7 in (4, 5)) for value in (old, x))
    results = [a + b, a & ~b, a ^ b, a | b, max(a, b), min(a, b), max(a, b), min(a, b)]
    return (results[atop & 7] % 256 ** len(x)).to_bytes(len(x), "little")


@bench
async def atomics_run_among_reads_and_writes(dut):
    manager, peers = await begin(dut, 0.2)
    image = bytearray(random.randbytes(128))
    peers.poke(NEAR, image)
    fetched, count = [], 150
    for _ in range(count):
        size = random.choice([1, 2, 4, 8])
        offset = random.randrange(0, 128, size)
        atop = random.choice([0x10 + random.randrange(8), 0x20 + random.randrange(8), 0x30, 0x31])
        old, x = bytes(image[offset : offset + size]), random.randbytes(size)
        c = random.choice([old, x]) if atop == 0x31 else b""
        send_atomic(manager, atop, NEAR + offset, x, c, id=1)
        image[offset : offset + size] = atomic_result(atop, old, x, c)
        fetched += [(range(offset, offset + size), old)] * (atop >= 0x20)
        manager.write(FAR, [{}], id=2)
        manager.read(FAR + 255, 2, id=2)
    assert [await manager.written() for _ in range(2 * count)] == [(1, OKAY), (2, OKAY)] * count
    bursts = [await manager.burst_read() for _ in range(count + len(fetched))]
    answers = [burst for burst in bursts if burst[0]["id"] == 1]
    for (beat,), (addresses, old) in zip(answers, fetched, strict=True):
        assert (beat["resp"], manager.bytes_of(beat, addresses)) == (OKAY, old)
    assert peers.peek(range(NEAR, NEAR + 128)) == image
    assert {request.atomic for request in peers.served} >= {AtomicOp.AND, AtomicOp.CAS_EQ}


@bench
async def atomics_that_fail_answer_on_both_channels(dut):
    manager, peers = await begin(dut)
    peers.status = lambda request: Status.UNSUPPORTED
    for atop, address, x, c, resp in [
        (0x20, NOWHERE, bytes(4), b"", DECERR),
        (0x28, NEAR, bytes(4), b"", SLVERR),  # big-endian
        (0x20, NEAR + 2, bytes(4), b"", SLVERR),
        (0x32, NEAR, bytes(4), b"", SLVERR),
        (0x31, NEAR, bytes(16), bytes(16), SLVERR),
        (0x20, FAR, bytes(4), b"", SLVERR),
    ]:
        assert not peers.served
        send_atomic(manager, atop, address, x, c, id=4)
        assert await manager.written() == (4, resp)
        got = [(beat["id"], beat["resp"]) for beat in await manager.burst_read()]
        assert got == [(4, resp)] * -(-len(x) // manager.lanes)
