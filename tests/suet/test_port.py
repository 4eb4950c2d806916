"""The known frames, byte for byte, through the endpoint, the engine and the link."""

from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.memory import AtomicOp, Op
from podlink.suet import SuetPort, SuetPortConfig
from podlink_sim.cocotb import (
    Initiator,
    PacketSink,
    PacketSource,
    Request,
    Response,
    Target,
    run_bench,
    start,
)
from podlink_sim.codecs import CfUpdate, SuetFrame, append_fcs

from .. import worked_frames
from .bench import connect, read, write

CONFIG = SuetPortConfig(
    width=64,
    peers=0x32,
    request_slots=16,
    response_slots=16,
    buffer_bytes=8192,
    job=0x5C,
    mac_base=0x0A504C000000,
    request_cos=2,
    response_cos=3,
    ttl=4,
    request_user_bits=1,
)
INITIATOR, TARGET, PSN, LABEL = 0x0C, 0x31, 0xC0FFEE, 0x6D17
REQUESTS = [
    write(0, 0x7_1234_5600, bytes.fromhex("a1a2a3a4a5a6"), peer=TARGET),
    read(1, 0x7_1234_5500, 8, peer=TARGET),
    Request(
        op=Op.FETCH,
        peer=TARGET,
        tag=2,
        address=0xC0_0000_0040,
        data=(9).to_bytes(4, "little"),
        atomic=AtomicOp.ADD,
    ),
]
DATA = [b"", bytes.fromhex("d0d1d2d3d4d5d6d7"), (100).to_bytes(4, "little")]
check = cocotb.test(timeout_time=5, timeout_unit="us")


async def bring_up(dut, xpu):
    source, sink = PacketSource(dut, "s_phy", hold_sideband=True), PacketSink(dut, "m_phy")
    dut.s_req_tvalid.value = dut.s_rsp_tvalid.value = dut.s_connect_tvalid.value = 0
    dut.s_ctl_tvalid.value, dut.m_ctl_tready.value, dut.timeout.value, dut.xpu.value = 0, 1, 0, xpu
    dut.phy_down.value = 0
    await start(dut)
    return source, sink


async def grant_credits(dut):
    dut.s_ctl_tdata.value = int.from_bytes(
        CfUpdate(vc_a=0, freed_a=0, vc_b=1, freed_b=0).encode(), "little"
    )
    dut.s_ctl_tvalid.value = 1
    await RisingEdge(dut.clk)
    dut.s_ctl_tvalid.value = 0


async def next_frame(sink):
    """The next frame that is not one of the link's own."""
    while (frame := (await sink.recv()).data)[12:14] == b"\x88\x08":
        pass
    return frame


def edited(frame, **fields):
    decoded = SuetFrame.decode(frame[:-4])
    return append_fcs(replace(decoded, packet=replace(decoded.packet, **fields)).encode())


@check
async def the_initiator_sends_the_known_request_and_takes_its_ack(dut):
    source, sink = await bring_up(dut, INITIATOR)
    xpu = Initiator(dut)
    await connect(dut, TARGET, PSN - 2, 0x107, 0x209, LABEL)
    await grant_credits(dut)

    # Two packets are in flight before it. A backlog forms while the second is packed.
    earlier = [write(10 + n, data=bytes(256), peer=TARGET) for n in range(2)]
    xpu.issue(earlier[0])
    await next_frame(sink)
    await xpu.requests.send(earlier[1])
    xpu.responses.expect(earlier[1])
    await ClockCycles(dut.clk, 8)
    for request in REQUESTS:
        xpu.issue(request)
    await next_frame(sink)
    assert await next_frame(sink) == worked_frames.REQUEST

    source.send(worked_frames.ACK)
    await ClockCycles(dut.clk, 60)
    assert xpu.completed == [
        *(Response.to(request) for request in earlier),
        *(Response.to(request, data) for request, data in zip(REQUESTS, DATA, strict=True)),
    ]


@check
async def the_target_runs_the_known_request_and_sends_its_ack_and_nack(dut):
    source, sink = await bring_up(dut, TARGET)
    answers = iter(DATA)
    memory = Target(dut, lambda request: Response.to(request, next(answers)))
    await connect(dut, INITIATOR, PSN, 0x209, 0x107, LABEL)
    await grant_credits(dut)

    source.send(worked_frames.CONGESTED_REQUEST)
    assert await next_frame(sink) == worked_frames.ACK
    assert [replace(each, tag=0) for each in memory.served] == [
        replace(each, tag=0, peer=INITIATOR) for each in REQUESTS
    ]

    # The known NACK has a VLAN tag, which this port does not send and the CRC does not cover.
    source.send(edited(worked_frames.REQUEST, psn=PSN + 3))
    tagged = worked_frames.TAGGED_NACK
    assert await next_frame(sink) == append_fcs(tagged[:12] + tagged[16:-4])


@check
async def the_initiator_takes_the_known_nack(dut):
    source, sink = await bring_up(dut, INITIATOR)
    xpu = Initiator(dut)
    await connect(dut, TARGET, PSN + 3, 0x107, 0x209, LABEL)
    await grant_credits(dut)
    xpu.issue(REQUESTS[0])
    await next_frame(sink)
    source.send(worked_frames.TAGGED_NACK)
    assert (await xpu.response(REQUESTS[0])).status.name == "UNDELIVERABLE"
    assert dut.counters_failed_by_nack.value == 1


@check
async def phy_down_ends_the_frame_that_is_arriving(dut):
    source, _ = await bring_up(dut, TARGET)
    source.send(worked_frames.REQUEST)
    await ClockCycles(dut.clk, 5)
    dut.phy_down.value = 1
    await ClockCycles(dut.clk, 30)
    assert dut.counters_rx_unfinished.value == 1


def test_a_packet_must_fit_the_largest_frame():
    assert SuetPortConfig(max_frame_bytes=1378, max_commands=5).link().max_frame_bytes == 1378
    with pytest.raises(ValueError, match="at least 1646 for max_commands = 6, not 1518"):
        SuetPortConfig(max_frame_bytes=1518, max_commands=6)


@pytest.mark.slow
def test_known_frames(tmp_path):
    run_bench(SuetPort(CONFIG), __name__, tmp_path)
