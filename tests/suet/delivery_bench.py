"""Delivery ACKs and their answers on the wire: two ESUN endpoints without retransmission."""

import cocotb
from cocotb.triggers import ClockCycles

from podlink.memory import Status
from podlink_sim.codecs import AckPacket, Command, CommandResponse, Opcode, RequestPacket

from .bench import DENIED_BLOCK, read, write
from .lossy_bench import reopen
from .pair import frame_of, start_pair

check = cocotb.test(timeout_time=10, timeout_unit="us")
FROM_B = {"spdcid": 1, "dpdcid": 2}


def answer(psn, index, code, data=b""):
    return Command(
        opcode=0x30, address=psn << 4 | index, extension=bytes([code, 0, 0, 0]), data=data
    )


@check
async def the_ack_comes_first_and_then_an_answer_for_each_command(dut):
    a, b = await start_pair(dut)
    await reopen(a, b, 0xF000_0007)
    a.pin("stop").value = 0b01
    for request in write(0, peer=1), read(1, size=3, peer=1), read(2, DENIED_BLOCK, peer=1):
        a.xpu.issue(request)
    await ClockCycles(dut.clk, 30)
    a.pin("stop").value = 0
    await ClockCycles(dut.clk, 300)
    ack, answers = map(frame_of, b.sent)
    assert ack.packet == AckPacket(cack_psn=0xF000_0007, **FROM_B)
    assert (answers.header.cos, answers.packet.psn) == (1, 0xF000_0007)
    assert answers.packet.commands == (
        answer(0xF000_0007, 0, 0x01),
        answer(0xF000_0007, 1, 0x01, b"abc"),
        answer(0xF000_0007, 2, 0x17),
    )
    assert [each.status for each in a.xpu.completed] == [Status.OK, Status.OK, Status.DENIED]


@check
async def a_lost_answer_fails_the_connection_though_its_write_was_acknowledged(dut):
    a, b = await start_pair(dut)
    b.lose(RequestPacket)
    for tag in range(2):
        a.xpu.issue(write(tag, peer=1))
        await ClockCycles(dut.clk, 200)
    assert [each.status for each in a.xpu.completed] == [Status.UNDELIVERABLE] * 2
    assert a.faults() == {"failed_by_gap": 1}


@check
async def only_answers_have_a_chain_in_the_response_class(dut):
    a, b = await start_pair(dut)
    b.lose(RequestPacket)
    a.xpu.issue(write(0, peer=1))
    await ClockCycles(dut.clk, 200)
    store = Command(opcode=Opcode.WRITE, address=0, data=b"x")
    a.receive(AckPacket(cack_psn=0, responses=(CommandResponse(),), **FROM_B))
    a.receive(RequestPacket(psn=0, commands=(store,), **FROM_B), cos=1)
    await ClockCycles(dut.clk, 100)
    assert a.faults() == {"drop_unknown_type": 1, "drop_malformed": 1}
    assert a.xpu.completed == a.target.served == []
    a.receive(RequestPacket(psn=0, commands=(answer(0, 0, 0x01),), **FROM_B), cos=1)
    assert (await a.xpu.response(write(0, peer=1))).status is Status.OK
