"""The endpoint as an initiator, against answers made by the codec."""

from dataclasses import replace

import cocotb

from podlink.memory import AtomicOp, Op, Status
from podlink_sim.cocotb import Request
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.codecs import CommandResponse, NackPacket, Opcode, ReturnCode

from .bench import PEER, XPU, Bench, ack_packet, connect, read, request_packet, write

check = cocotb.test(timeout_time=12, timeout_unit="us")
OK = CommandResponse()


async def outcomes(bench, cycles=60):
    await bench.wait(cycles)
    done = [(each.tag, each.status) for each in bench.xpu.completed]
    bench.xpu.completed.clear()
    return done


@check
async def a_backlog_is_packed_and_only_its_last_packet_asks_for_an_ack(dut):
    bench = await Bench.start(dut)
    count = min(bench.config.request_slots, 20)
    limit = bench.config.max_commands
    first = await bench.one_packet(*(write(tag, 0x100 * tag) for tag in range(count)))
    packets = [first, *await bench.sent_within(150)]
    assert [len(each.commands) for each in packets] == [
        min(limit, count - at) for at in range(0, count, limit)
    ]
    assert [(each.psn, each.ar) for each in packets] == [
        (psn, psn == len(packets) - 1) for psn in range(len(packets))
    ]


@check
async def a_silent_peer_fills_the_window_and_leaves_another_four_packets(dut):
    bench = await Bench.start(dut)
    window = bench.config.window_packets
    for tag, peer in enumerate([PEER] * (window + 2) + [1] * 5):
        bench.xpu.issue(write(tag, peer=peer))
        await bench.wait(20)
    sent = await bench.sent_within(50)
    assert [each.spdcid - 1 for each in sent] == [PEER] * window + [1] * 4
    bench.deliver(ack_packet(3))
    assert await bench.sent_within(100) == []
    bench.deliver(ack_packet(4))
    [packed] = await bench.sent_within(100)
    assert (packed.psn, len(packed.commands)) == (window, 2)


@check
async def holes_split_a_write_and_any_part_can_fail_it(dut):
    bench = await Bench.start(dut)
    data = bytes(range(200))
    packet = await bench.one_packet(write(7, 0x110, data, enables=0b111 << 60 | 0b1101))
    assert [(each.opcode, each.address, each.data) for each in packet.commands] == [
        (Opcode.WRITE, 0x110, data[:1]),
        (Opcode.WRITE, 0x112, data[2:4]),
        (Opcode.WRITE, 0x14C, data[60:63]),
        (Opcode.NO_OP, 0x110, b""),
    ]
    failed = CommandResponse(code=ReturnCode.OUT_OF_RANGE)
    bench.deliver(ack_packet(-1, OK, failed, OK, OK, ack_offset=1))
    assert await outcomes(bench) == [(7, Status.BAD_ADDRESS)]


@check
async def requests_that_cannot_be_sent_end_at_once(dut):
    bench = await Bench.start(dut)
    add = Request(op=Op.FETCH, peer=PEER, address=0, data=bytes(4), atomic=AtomicOp.ADD)
    cases = [
        (read(0, size=0), Status.INVALID),
        (read(0, size=257), Status.INVALID),
        (write(0, 0xFF, bytes(100)), Status.INVALID),
        (replace(add, address=2), Status.INVALID),
        (replace(add, data=bytes(3), size=3), Status.INVALID),
        (replace(add, atomic=AtomicOp.CAS_EQ), Status.INVALID),
        (read(0, 0x121, 200, peer=bench.config.peers), Status.UNDELIVERABLE),
        (write(0, data=bytes(200), poison=True), Status.POISONED),
    ]
    for request, status in cases:
        assert (await bench.xpu.transact(request)).status is status, request
    assert (await bench.one_packet(write(1))).psn == 0
    assert bench.faults() == {"requests_refused": len(cases)}


@check
async def a_cumulative_ack_completes_stores_but_waits_for_read_data(dut):
    bench = await Bench.start(dut)
    await bench.one_packet(write(0))
    await bench.one_packet(write(1), read(2), write(3))
    await bench.one_packet(write(4))
    bench.deliver(request_packet(0, bench.store(), rev_cack=2))
    assert await outcomes(bench) == [(0, Status.OK), (1, Status.OK)]
    bench.deliver(ack_packet(0, OK, CommandResponse(data=b"data"), OK, ack_offset=1))
    assert (await bench.xpu.response(read(2))).data == b"data"
    assert await outcomes(bench) == [(tag, Status.OK) for tag in (2, 3, 4)]
    assert bench.faults() == {}


@check
async def answers_that_do_not_fit_end_with_an_error(dut):
    bench = await Bench.start(dut)
    chatty, long = CommandResponse(data=bytes(200)), CommandResponse(data=bytes(300))
    too_big = CommandResponse(code=ReturnCode.UNSUPPORTED_SIZE)
    wrong, unsupported = Status.PROTOCOL_ERROR, Status.UNSUPPORTED
    cases = [
        ((chatty, chatty, OK, OK, chatty), [Status.OK, wrong, Status.OK]),
        ((OK, long), [Status.OK, wrong, wrong]),
        ((too_big,), [unsupported] * 3),
        (
            (
                CommandResponse(opcode=0),
                CommandResponse(data=b"four", extension=bytes(16)),
                too_big,
            ),
            [Status.OK, Status.OK, unsupported],
        ),
    ]
    for psn, (responses, statuses) in enumerate(cases):
        await bench.one_packet(write(0), read(1), write(2))
        bench.deliver(ack_packet(psn - 1, *responses, ack_offset=1))
        assert await outcomes(bench, 250) == list(enumerate(statuses))
    assert bench.faults() == {"protocol_errors": 3}


@check
async def acks_for_nothing_in_flight_change_nothing(dut):
    bench = await Bench.start(dut)
    await bench.one_packet(write(0))
    ids = {"spdcid": XPU + 1, "dpdcid": PEER + 1}
    for packet in (
        ack_packet(1),
        ack_packet(1 << 16),
        ack_packet(-2, OK),
        ack_packet(0, dpdcid=99),
        NackPacket(nack_psn=1, **ids),
        request_packet(0, bench.store(), rev_cack=1),
    ):
        bench.deliver(packet)
    assert await outcomes(bench, 120) == []
    bench.deliver(ack_packet(0))
    assert await outcomes(bench) == [(0, Status.OK)]
    assert bench.faults() == {"drop_ack_ids": 1, "drop_stale_ack": 2}


@check
@cocotb.parametrize(
    (
        ("first", "answer", "counter"),
        [
            (write(0), NackPacket(nack_psn=1, spdcid=XPU + 1, dpdcid=PEER + 1), "failed_by_nack"),
            (write(0), ack_packet(-1, ack_offset=2), "failed_by_gap"),
            (read(0), ack_packet(0, OK, ack_offset=1), "failed_by_gap"),
        ],
    )
)
async def a_failed_connection_sends_nothing_until_it_is_reopened(dut, first, answer, counter):
    bench = await Bench.start(dut)
    await bench.one_packet(first)
    await bench.one_packet(write(1))
    bench.deliver(answer)
    assert await outcomes(bench) == [(0, Status.UNDELIVERABLE), (1, Status.UNDELIVERABLE)]
    assert (await bench.xpu.transact(read(2, size=256))).status is Status.UNDELIVERABLE
    assert await bench.sent_within(50) == []
    await connect(dut, PEER, first_psn=77)
    assert (await bench.one_packet(write(3))).psn == 77
    bench.deliver(ack_packet(77))
    assert (await bench.xpu.response(write(3))).status is Status.OK
    assert bench.faults() == {counter: 1}


@check
async def silence_fails_a_connection_but_slow_progress_does_not(dut):
    timeout = 800
    bench = await Bench.start(dut, timeout=timeout)
    for tag in range(3):
        await bench.one_packet(write(tag))
    for psn in range(2):
        await bench.wait(timeout - 250)
        bench.deliver(ack_packet(psn))
        assert (await bench.xpu.response(write(psn))).status is Status.OK
    progress = now_ns()
    assert (await bench.xpu.response(write(2))).status is Status.UNDELIVERABLE
    longest_round = timeout // 8 + 4 * bench.config.peers + 5
    assert timeout <= now_ns() - progress <= 9 * longest_round
    assert bench.faults() == {"failed_by_timeout": 1}


@check
async def a_busy_failed_connection_sends_nothing_and_delays_no_other(dut):
    bench = await Bench.start(dut)
    await bench.one_packet(write(0, peer=1))
    for tag in range(100):
        bench.xpu.issue(read(tag, 0, 256))
    await bench.wait(30)
    bench.deliver(NackPacket(nack_psn=0, spdcid=XPU + 1, dpdcid=PEER + 1))
    await bench.sent_within(40)
    bench.deliver(bench.frame(ack_packet(0, dpdcid=1 + 1), peer=1))
    assert (await bench.xpu.response(write(0, peer=1))).status is Status.OK
    assert len(bench.xpu.completed) < 90
    await bench.xpu.response(read(99))
    assert await bench.sent_within(1) == []


@check
async def requests_that_can_never_leave_fail_in_time(dut):
    timeout = 400
    bench = await Bench.start(dut, timeout=timeout)
    dut.stop.value = 0b01
    await bench.wait(3 * timeout)  # with nothing to send, this does no harm
    issued = now_ns()
    assert (await bench.xpu.transact(read(0))).status is Status.UNDELIVERABLE
    assert timeout <= now_ns() - issued <= 9 * (timeout // 8 + 4 * bench.config.peers + 5) + 20
    dut.stop.value = 0
    bench.xpu.issue(write(1, peer=1))
    assert [each.spdcid - 1 for each in await bench.sent_within(60)] == [1]
    assert bench.faults() == {"failed_by_stop": 1}


@check
async def reopening_ends_what_is_in_flight(dut):
    bench = await Bench.start(dut)
    await bench.one_packet(read(0), write(1))
    await connect(dut, bench.config.peers, first_psn=0)
    assert await outcomes(bench) == []
    await connect(dut, PEER, first_psn=9, local_id=0x123, remote_id=0x456)
    assert await outcomes(bench) == [(0, Status.UNDELIVERABLE), (1, Status.UNDELIVERABLE)]
    packet = await bench.one_packet(write(2))
    assert (packet.psn, packet.spdcid, packet.dpdcid) == (9, 0x123, 0x456)
    assert bench.faults() == {"bad_connects": 1}
