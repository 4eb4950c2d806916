import random

import cocotb
import pytest
from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb.triggers import ClockCycles

from podlink.lib.stream import SkidBuffer, forward, packets
from podlink.memory.port import AtomicOp, Op, Status, transaction_port
from podlink_sim.cocotb import (
    Initiator,
    Packet,
    PacketSink,
    PacketSource,
    Request,
    Response,
    Target,
    reset,
    run_bench,
    start,
)


class Loopback(wiring.Component):
    """Hands every input to its output a cycle later. ``raw`` is a wire that a test can abuse."""

    def __init__(self):
        buffered, raw = packets(64, cls=2, dest=3), packets(32)
        unstoppable = packets(16, always_ready=True)
        super().__init__(
            transaction_port(128)
            | {"i": In(buffered), "o": Out(buffered), "raw_i": In(raw), "raw_o": Out(raw)}
            | {"phy_i": In(unstoppable), "phy_o": Out(unstoppable)}
        )

    def elaborate(self, platform):
        m = Module()
        for source, sink in (self.i, self.o), (self.req_i, self.req_o), (self.rsp_i, self.rsp_o):
            m.submodules += (buffer := SkidBuffer(source.payload.shape()))
            forward(m, source, buffer.i)
            forward(m, buffer.o, sink)
        forward(m, self.raw_i, self.raw_o)
        forward(m, self.phy_i, self.phy_o)
        return m


def random_request(tag):
    op, common = random.choice(list(Op)), {"peer": random.getrandbits(14), "tag": tag}
    if op in (Op.READ, Op.WRITE):
        address = random.getrandbits(57)
        size = random.randint(1, 256 - address % 256)
        if op is Op.READ:
            return Request(op=op, address=address, size=size, **common)
        enables = random.choice([None, random.getrandbits(size)])
        return Request(
            op=op, address=address, data=random.randbytes(size), enables=enables, **common
        )
    size, atomic = random.choice([1, 2, 4, 8]), random.choice(list(AtomicOp))
    compare = random.randbytes(size * (atomic.value >= AtomicOp.CAS_EQ.value))
    operands = {"data": random.randbytes(size), "compare": compare, "atomic": atomic}
    return Request(op=op, address=random.getrandbits(20) * size, signed=True, **operands, **common)


def answer(request):
    rng = random.Random(request.tag)
    return Response.to(request, rng.randbytes(request.size), rng.choice([Status.OK, Status.DENIED]))


@cocotb.test(timeout_time=20, timeout_unit="us")
@cocotb.parametrize(stall=[0.0, 0.5])
async def packets_arrive(dut, stall):
    source, sink = PacketSource(dut, "s_axis", stall=stall), PacketSink(dut, "m_axis", stall=stall)
    await start(dut)
    sent = [
        Packet(random.randbytes(n), n % 3 == 0, {"cls": n % 4, "tdest": n % 8})
        for n in range(1, 26)
    ]
    for packet in sent:
        source.send(packet)
    received = [await sink.recv() for _ in sent]
    assert received == source.sent == sent
    beats = sum(-(-len(packet.data) // 8) for packet in sent)
    cycles = received[-1].end - source.sent[0].start
    assert cycles > 1.5 * beats if stall else cycles == beats


@cocotb.test(timeout_time=1, timeout_unit="us")
async def a_stream_needs_no_ready(dut):
    await start(dut)
    source, sink = PacketSource(dut, "s_phy", stall=0.5), PacketSink(dut, "m_phy", stall=0.5)
    source.send(b"seven b")
    await source.wait()
    assert await sink.recv() == Packet(b"seven b")


@cocotb.test(timeout_time=1, timeout_unit="us")
async def a_reset_forgets_the_packet_under_way(dut):
    source, sink = PacketSource(dut, "s_axis"), PacketSink(dut, "m_axis")
    await start(dut)
    source.send(bytes(200))
    await ClockCycles(dut.clk, 5)
    await reset(dut)
    source.send(b"next")
    assert (await sink.recv()).data == b"next"


@cocotb.xfail(raises=AssertionError)
@cocotb.test(timeout_time=1, timeout_unit="us")
@cocotb.parametrize(
    (("pin", "value", "stall"), [("tvalid", 0, 1), ("tdata", 1, 1), ("tkeep", 5, 0)])
)
async def the_sink_catches_a_broken_rule(dut, pin, value, stall):
    dut.s_raw_tvalid.value, dut.s_raw_tdata.value, dut.s_raw_tkeep.value = 1, 0, 15
    await start(dut)
    PacketSink(dut, "m_raw", stall=stall)
    await ClockCycles(dut.clk, 3)
    getattr(dut, f"s_raw_{pin}").value = value
    await ClockCycles(dut.clk, 3)


@cocotb.test(timeout_time=20, timeout_unit="us")
@cocotb.parametrize(stall=[0.0, 0.5])
async def transactions_arrive(dut, stall):
    initiator, target = Initiator(dut, stall=stall), Target(dut, answer, stall=stall)
    await start(dut)
    requests = [random_request(tag) for tag in range(60)]
    for request in requests:
        initiator.issue(request)
    assert [await initiator.response(r) for r in requests] == [answer(r) for r in requests]
    assert target.served == requests
    if not stall:
        started = initiator.requests.started
        assert started[-1] - started[0] == sum(len(r.beats(16)) for r in requests[:-1])


def test_drivers(tmp_path):
    run_bench(Loopback(), __name__, tmp_path)


def test_bytes_travel_in_their_natural_lanes():
    beats = Request(op=Op.WRITE, address=0x106, data=b"\x11\x22\x33", enables=0b101).beats(8)
    assert [(b["tdata"], b["tstrb"], b["tlast"]) for b in beats] == [
        (0x11 << 48, 0x40, 0),
        (0x33, 0x01, 1),
    ]
    swap = Request(op=Op.FETCH, atomic=AtomicOp.CAS_EQ, address=2, data=b"x", compare=b"c")
    assert [beat["tdata"] >> 16 for beat in swap.beats(8)] == list(b"cx")


def test_a_response_of_the_wrong_length_is_caught():
    read = Request(op=Op.READ, address=7, size=2)
    with pytest.raises(AssertionError, match="1 beats, not 2"):
        Response.from_beats(Response.to(read).beats(8)[:1], 8, read)
