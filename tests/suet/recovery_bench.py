"""Two ESUN endpoints with operational ACKs recover from chosen losses."""

import itertools
from dataclasses import replace

import cocotb
from cocotb.triggers import ClockCycles

from podlink.memory import AtomicOp, Op, Status
from podlink_sim.cocotb import Request
from podlink_sim.codecs import AckPacket, ClearPacket, Command, NackPacket, Opcode, RequestPacket

from .bench import DENIED_BLOCK, read, write
from .lossy_bench import check_exactly_once, reopen
from .pair import start_pair

check = cocotb.test(timeout_time=30, timeout_unit="us")
FROM_A, FROM_B = {"spdcid": 2, "dpdcid": 1}, {"spdcid": 1, "dpdcid": 2}


def add(tag):
    return Request(op=Op.FETCH, peer=1, tag=tag, address=0x100, data=b"\1", atomic=AtomicOp.ADD)


async def one_by_one(a, requests):
    """A packet for each."""
    for request in requests:
        a.xpu.issue(request)
        await ClockCycles(a.dut.clk, 12)
    return requests


def psns(end):
    return [(packet.psn, packet.retx) for packet in end.packets(RequestPacket)]


@check
@cocotb.parametrize(lost=[2**32 - 1, 0])
async def a_nack_goes_back_to_the_lost_packet_at_the_wrap(dut, lost):
    a, b = await start_pair(dut)
    await reopen(a, b, -2)
    a.lose(RequestPacket, where=lambda packet: packet.psn == lost)
    await check_exactly_once(a, await one_by_one(a, [add(tag) for tag in range(5)]))
    numbers = [n % 2**32 for n in range(-2, 3)]
    assert psns(a) == [(n, 0) for n in numbers] + [(n, 1) for n in numbers[numbers.index(lost) :]]
    assert [packet.expected_psn for packet in b.packets(NackPacket)] == [lost]
    assert a.count("timeouts") == 0


@check
async def losing_a_resent_packet_costs_no_time_out(dut):
    a, b = await start_pair(dut)
    a.lose(RequestPacket, where=lambda packet: packet.psn == 0, times=3)
    await check_exactly_once(a, await one_by_one(a, [add(tag) for tag in range(3)]))
    assert (len(b.packets(NackPacket)), a.count("timeouts")) == (3, 0)


@check
@cocotb.parametrize(first=[read(0, peer=1), add(0), write(0, DENIED_BLOCK, peer=1)])
async def a_lost_answer_is_sent_again_as_it_was(dut, first):
    """The write behind it has run by then, and its own ACK shows the gap."""
    a, b = await start_pair(dut)
    b.lose(AckPacket, where=lambda packet: packet.responses, times=2)
    await check_exactly_once(a, await one_by_one(a, [first, write(1, peer=1)]))
    assert (a.count("retransmits"), a.count("timeouts"), a.count("drop_early_ack")) == (0, 0, 2)


@check
async def a_repeated_read_gets_the_old_data(dut):
    a, b = await start_pair(dut, timeout=400)
    b.pin("timeout").value = 0
    b.lose(AckPacket, times=2)
    await check_exactly_once(a, await one_by_one(a, [read(0, peer=1), write(1, peer=1)]))
    assert psns(a) == [(0, 0), (1, 0), (0, 1), (1, 1)]
    assert b.faults() == {"drop_duplicate": 2, "answers_resent": 2}


@check
async def the_last_ack_is_lost_and_all_is_idle(dut):
    a, b = await start_pair(dut, timeout=400)
    b.lose(AckPacket)
    await check_exactly_once(a, await one_by_one(a, [write(0, peer=1)]))
    assert [packet.retx_echo for packet in b.packets(AckPacket)] == [0, 1]
    assert a.faults() == {"timeouts": 1, "retransmits": 1}


@check
@cocotb.parametrize(lost=[0, 1])
async def an_idle_initiator_clears_what_is_kept(dut, lost):
    a, b = await start_pair(dut, timeout=400)
    a.lose(ClearPacket, times=lost)
    await a.xpu.transact(read(0, peer=1))
    await ClockCycles(dut.clk, 2000)
    assert [packet.clear_psn for packet in a.packets(ClearPacket)] == [0] * (1 + lost)
    assert len(b.packets(AckPacket)) == 1 + lost


@check
async def a_full_store_drains_while_requests_are_stopped(dut):
    a, b = await start_pair(dut)
    a.pin("stop").value = 0b10
    requests = [read(tag, 8 * tag, peer=1) for tag in range(30)]
    for request in requests:
        a.xpu.issue(request)
    await ClockCycles(dut.clk, 600)
    assert len(b.target.served) == 16
    a.pin("stop").value = 0b01
    await check_exactly_once(a, requests)
    assert a.faults() == b.faults() == {}


@check
async def a_dead_initiator_gives_up_the_store_before_a_live_one_gives_up(dut):
    a, b = await start_pair(dut, timeout=200, retries=3)
    commands = (Command(opcode=Opcode.READ, address=0, length=1),) * 16
    b.receive(RequestPacket(psn=0, spdcid=2, dpdcid=3, commands=commands), sender=2)
    await ClockCycles(dut.clk, 100)
    assert (await a.xpu.transact(add(0))).status is Status.OK
    assert (b.count("answers_abandoned"), len(b.target.served)) == (1, 17)
    assert a.count("timeouts") > 0

    # What was given up is never acknowledged as a success.
    b.sent.clear()
    again = RequestPacket(psn=0, spdcid=2, dpdcid=3, commands=commands, clear_offset=-1, retx=1)
    b.receive(again, sender=2)
    await ClockCycles(dut.clk, 400)
    acks = [packet for packet in b.packets(AckPacket) if packet.spdcid == 3]
    assert [(packet.ack_psn, packet.responses) for packet in acks] == [(2**32 - 1, ())]


@check
async def a_dead_initiator_with_many_stores_of_reads_fails_no_live_one(dut):
    a, b = await start_pair(dut, timeout=200, retries=2)
    commands = (Command(opcode=Opcode.READ, address=0, length=1),) * 16
    for psn in range(4):
        packet = RequestPacket(psn=psn, spdcid=2, dpdcid=3, commands=commands, clear_offset=~psn)
        b.receive(packet, sender=2)
    assert (await a.xpu.transact(add(0))).status is Status.OK
    assert (b.count("answers_abandoned"), len(b.target.served)) == (4, 65)


@check
@cocotb.parametrize(reopens=[False, True])
async def an_initiator_that_is_heard_again_gets_its_retries_back(dut, reopens):
    a, b = await start_pair(dut, timeout=200, retries=2)
    a.lose(ClearPacket, times=3)
    await a.xpu.transact(read(0, peer=1))
    while not b.count("answers_abandoned"):
        await ClockCycles(dut.clk, 20)
    await (reopen(a, b, 5000) if reopens else a.xpu.transact(read(1, peer=1)))
    await ClockCycles(dut.clk, 50)

    a.pin("stop").value = 0b10  # so the store fills
    for tag in range(2, 22):
        a.xpu.issue(read(tag, peer=1))
    await ClockCycles(dut.clk, 450)
    assert (b.count("answers_abandoned"), len(b.target.served)) == (1, 18 - reopens)


@check
async def stale_and_wild_acknowledgements_change_nothing(dut):
    a, b = await start_pair(dut)
    await a.xpu.transact(read(0, peer=1))
    b.delays = [700]
    requests = await one_by_one(a, [write(1, peer=1)])
    old = b.packets(AckPacket)[0]
    for psn in 0, 3, 0x10001, 2**31 + 1:
        a.receive(replace(old, cack_psn=(psn - 1) % 2**32))
        a.receive(NackPacket(nack_psn=1, expected_psn=psn, **FROM_B))
        a.receive(NackPacket(nack_psn=psn, expected_psn=psn, code=0x11, **FROM_B))
        a.receive(AckPacket(cack_psn=psn, **FROM_B))
        a.receive(ClearPacket(clear_psn=psn, retx=1, **FROM_B))
    a.receive(AckPacket(cack_psn=1, **FROM_A))
    await ClockCycles(dut.clk, 500)
    assert (len(a.xpu.completed), psns(a)) == (1, [(0, 0), (1, 0)])
    assert a.faults() == {"drop_stale_ack": 12, "drop_ack_ids": 1}
    assert (await a.xpu.response(requests[0])).status is Status.OK


@check
async def the_time_out_doubles(dut):
    a, _ = await start_pair(dut, timeout=300, retries=2)
    a.fault = lambda packet: None
    assert (await a.xpu.transact(add(0))).status is Status.UNDELIVERABLE
    waits = [later.start - earlier.start for earlier, later in itertools.pairwise(a.sent)]
    assert len(waits) == 2
    assert all(300 << n <= wait <= 450 << n for n, wait in enumerate(waits))


@check
@cocotb.parametrize((("cycles", "status"), [(700, Status.OK), (2500, Status.UNDELIVERABLE)]))
async def a_resend_outlasts_a_short_stop_and_fails_in_a_long_one(dut, cycles, status):
    a, _ = await start_pair(dut, timeout=200, retries=1)
    a.lose(RequestPacket)
    a.xpu.issue(add(0))
    await ClockCycles(dut.clk, 50)
    a.pin("stop").value = 0b11
    await ClockCycles(dut.clk, cycles)
    assert a.count("failed_by_stop") == len(a.xpu.completed) == (status is not Status.OK)
    a.pin("stop").value = 0
    assert (await a.xpu.response(add(0))).status is status


@check
async def each_ecn_mark_is_echoed_and_counted(dut):
    a, b = await start_pair(dut)
    a.fault = lambda packet: replace(packet, sideband={**packet.sideband, "header_esun_ecn": 3})
    for request in write(0, peer=1), read(1, peer=1):
        await a.xpu.transact(request)
    a.fault = lambda packet: packet
    await a.xpu.transact(write(2, peer=1))
    await ClockCycles(dut.clk, 5)
    assert [packet.ecn_echo for packet in b.packets(AckPacket)] == [1, 1, 0]
    assert (a.faults(), b.faults()) == ({"ecn_echoes": 2}, {"ecn_received": 2})
