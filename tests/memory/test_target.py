"""The memory target against the reference memory."""

import random
from collections import Counter
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.memory import AtomicOp, MemoryTarget, MemoryTargetConfig, Op, Status
from podlink_sim.cocotb import (
    Initiator,
    Request,
    Response,
    bench_parameters,
    reset,
    run_bench,
    start,
)
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.memory import Memory

COUNTERS = {
    Status.OK: "served",
    Status.INVALID: "refused_invalid",
    Status.BAD_ADDRESS: "refused_address",
    Status.UNSUPPORTED: "refused_unsupported",
    Status.POISONED: "refused_poisoned",
}
ATOMICS = {
    "all": set(AtomicOp),
    "bitwise": {AtomicOp[name] for name in ("OR", "AND", "XOR", "LOAD", "SWAP")},
    "none": set(),
}
bench_test = cocotb.test(timeout_time=200, timeout_unit="us")


class Bench:
    def __init__(self, dut):
        self.dut, self.config = dut, bench_parameters()
        self.base, self.lanes = self.config.base_address, self.config.lanes
        self.xpu = Initiator(dut)
        self.memory = Memory()
        self.expected = []

    async def start(self, stall=0.0):
        await start(self.dut)
        for block in self.blocks():
            self.issue(Request(op=Op.WRITE, address=block, data=random.randbytes(256)))
        await self.finish()
        self.xpu.requests.stall = self.xpu.responses.stall = stall
        return self

    def blocks(self):
        return range(self.base, self.base + self.config.size_bytes, 256)

    def issue(self, request, *, status=None, beats=None):
        """Sends `request`, or else `beats` that must have its effect."""
        ids = {"peer": random.getrandbits(14), "tag": len(self.expected) % 2048}
        request = replace(request, **ids)
        self.expected.append(
            Response.to(request, status=status) if status else self.execute(request)
        )
        self.xpu.responses.expect(request)
        self.xpu.requests.append([beat | ids for beat in beats] if beats else request)

    def execute(self, request):
        address, data, status = request.address, b"", Status.OK
        if not 0 <= address - self.base < self.config.size_bytes:
            status = Status.BAD_ADDRESS
        elif (
            request.op in (Op.ATOMIC, Op.FETCH)
            and request.atomic not in ATOMICS[self.config.atomics]
        ):
            status = Status.UNSUPPORTED
        elif request.poison:
            status = Status.POISONED
        elif request.op is Op.WRITE:
            self.memory.write(address, request.data, request.enables)
        elif request.op is Op.READ:
            data = self.memory.read(address, request.size)
        else:
            operands = (request.data, request.compare)
            data = self.memory.atomic(
                request.atomic.value, address, *operands, signed=request.signed
            )
        return Response.to(request, data, status)

    async def finish(self):
        while len(self.xpu.completed) < len(self.expected):
            await RisingEdge(self.dut.clk)
        for response, expected in zip(self.xpu.completed, self.expected, strict=True):
            assert response == expected

    async def check_all(self):
        for block in self.blocks():
            self.issue(Request(op=Op.READ, address=block, size=256))
        await self.finish()
        await ClockCycles(self.dut.clk, 2)
        statuses = Counter(response.status for response in self.expected)
        for status, name in COUNTERS.items():
            assert self.dut[f"counters_{name}"].value == statuses[status], name

    def atomic(self, atomic, size, signed):
        """An atomic whose operands often equal the element, or lie at the ends of their range."""
        address = random.choice(self.blocks()) + random.randrange(0, 256, size)
        old = self.memory.read(address, size)
        ends = [bytes(size), b"\xff" * size, bytes(size - 1) + b"\x80", old, old]
        x, c = (random.choice([*ends, *(random.randbytes(size) for _ in ends)]) for _ in "xc")
        return Request(
            op=random.choice([Op.ATOMIC, Op.FETCH]),
            address=address,
            data=x,
            compare=c * (atomic.value >= AtomicOp.CAS_EQ.value),
            atomic=atomic,
            signed=signed,
        )

    def any_request(self):
        size = random.choice([random.randint(1, 256), random.randint(1, 16)])
        address = random.choice(self.blocks()) + random.randint(0, 256 - size)
        enables = random.choice([None, random.getrandbits(size), random.getrandbits(size), 0])
        request = random.choice(
            [
                Request(op=Op.READ, address=address, size=size),
                Request(op=Op.WRITE, address=address, data=random.randbytes(size), enables=enables),
                self.atomic(random.choice(list(AtomicOp)), 1 << random.randrange(4), size % 2 == 0),
            ]
        )
        if random.random() < 0.1:
            bit = random.randrange(self.config.size_bytes.bit_length() - 1, 57)
            request = replace(request, address=request.address ^ 1 << bit)
        return replace(request, poison=random.random() < 0.05)


@bench_test
@cocotb.parametrize(stall=[0.0, 0.5])
async def random_requests_match_the_reference(dut, stall):
    bench = await Bench(dut).start(stall)
    for _ in range(250):
        bench.issue(bench.any_request())
    await bench.check_all()


@bench_test
async def every_atomic_at_every_size(dut):
    bench = await Bench(dut).start()
    for atomic in AtomicOp:
        for size in (1, 2, 4, 8):
            for signed in (False, True) * (1 if atomic is AtomicOp.MUL else 2):
                bench.issue(request := bench.atomic(atomic, size, signed))
                bench.issue(Request(op=Op.READ, address=request.address & ~7, size=8))
    await bench.check_all()


@bench_test
async def a_write_stores_only_its_own_bytes(dut):
    bench = await Bench(dut).start(0.2)
    lanes = bench.lanes
    write = Request(op=Op.WRITE, address=bench.base + 3, data=random.randbytes(2 * lanes))
    loud = [beat | {"tstrb": (1 << lanes) - 1, "tlast": 0} for beat in write.beats(lanes)]
    bench.issue(write, beats=[*loud, *[loud[0]] * 40, loud[0] | {"tlast": 1}])
    write = replace(write, address=bench.base + 256 + 3, data=random.randbytes(2 * lanes))
    cut = replace(write, enables=(1 << lanes - 3) - 1)
    bench.issue(cut, beats=[write.beats(lanes)[0] | {"tlast": 1}])
    await bench.check_all()


@bench_test
async def invalid_requests_change_nothing(dut):
    bench = await Bench(dut).start(0.2)
    read = Request(op=Op.READ, address=bench.base, size=8)
    write = Request(op=Op.WRITE, address=bench.base, data=random.randbytes(100))
    swap = Request(op=Op.FETCH, address=bench.base, data=b"abcd", atomic=AtomicOp.SWAP)
    masked = replace(swap, atomic=AtomicOp.MASKED_SWAP, compare=b"\xff" * 4)
    for request, change in [
        (read, {"size": 0}),
        (read, {"size": 257}),
        (read, {"address": bench.base + 249}),
        (write, {"address": bench.base + 157}),
        (swap, {"size": 3}),
        (swap, {"size": 16}),
        (swap, {"address": bench.base + 2}),
        (swap, {"atomic": AtomicOp.MASKED_SWAP.value}),
        (masked, {"atomic": AtomicOp.SWAP.value}),
        (masked, {"atomic": 0x14}),
    ]:
        beats = [beat | change for beat in request.beats(bench.lanes)]
        bench.issue(request, status=Status.INVALID, beats=beats)
    await bench.check_all()


@bench_test
async def latency_and_throughput(dut):
    bench = await Bench(dut).start()

    async def cycles(*requests):
        """From the first beat in to the last beat out."""
        first = len(bench.xpu.requests.started)
        for request in requests:
            bench.issue(request)
        left = len(requests)
        while left:
            await RisingEdge(dut.clk)
            left -= bool(dut.m_rsp_tvalid.value and dut.m_rsp_tlast.value)
        return now_ns() - bench.xpu.requests.started[first]

    for size in (1, 256):
        read = Request(op=Op.READ, address=bench.base, size=size)
        write = Request(op=Op.WRITE, address=bench.base, data=bytes(size))
        beats = len(write.beats(bench.lanes))
        assert await cycles(read) == await cycles(write) == 2 + beats
        assert await cycles(*[write, write, read, read] * 3) == 2 + 12 * beats
    if bench.config.atomics == "all":
        assert await cycles(bench.atomic(AtomicOp.ADD, 8, False)) == 6
        assert await cycles(bench.atomic(AtomicOp.MUL, 8, False)) == 69
    await bench.check_all()


@bench_test
async def reset_forgets_requests_and_keeps_the_contents(dut):
    bench = await Bench(dut).start()
    bench.xpu.responses.stall = 1.0
    for size in (1, 256):
        request = Request(op=Op.READ, address=bench.base, size=size)
        bench.xpu.requests.append(request)
    await ClockCycles(dut.clk, 10)
    await reset(dut)
    bench.xpu.responses.stall = 0.0
    bench.expected.clear()
    bench.xpu.completed.clear()
    await bench.check_all()


@pytest.mark.parametrize(
    "config",
    [
        MemoryTargetConfig(width=64, size_bytes=1024),
        MemoryTargetConfig(width=512, size_bytes=512, base_address=0x1F_0000_0000_0200),
        MemoryTargetConfig(width=128, size_bytes=512, atomics="bitwise"),
        pytest.param(
            MemoryTargetConfig(width=256, size_bytes=512, atomics="none"), marks=pytest.mark.slow
        ),
    ],
    ids=lambda config: str(config.width),
)
def test_target(config, tmp_path):
    run_bench(MemoryTarget(config), __name__, tmp_path, parameters=config)


@pytest.mark.parametrize(
    "setting", [{"width": 32}, {"size_bytes": 128}, {"size_bytes": 1000}, {"base_address": 256}]
)
def test_bad_parameters_are_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MemoryTargetConfig(**setting)
