"""The endpoint as a target, against packets made by the codec."""

import random
from dataclasses import replace

import cocotb

from podlink.memory import AtomicOp, Op, Status
from podlink_sim.cocotb import Response
from podlink_sim.codecs import (
    AtomicHeader,
    CommandResponse,
    NackPacket,
    Opcode,
    RequestPacket,
    ReturnCode,
    seal,
)

from .bench import DENIED_BLOCK, PEER, Bench, ack_packet, execute, request_packet, write

check = cocotb.test(timeout_time=12, timeout_unit="us")
U32 = 5


def coverage(ack):
    return ack.cack_psn, ack.ack_psn, len(ack.responses)


@check
async def an_ack_waits_for_the_memory_and_then_goes_at_once(dut):
    bench = await Bench.start(dut)
    bench.serve = lambda request: None
    bench.deliver(bench.frame(request_packet(0, bench.store(), ar=1), ecn=3))
    assert await bench.sent_within(200) == []
    bench.target.respond(Response.to(bench.target.served[0]))
    [ack] = await bench.sent_within(25)
    assert (coverage(ack), ack.ecn_echo) == ((0, 0, 0), 1)
    assert await bench.sent_within(300) == []


@check
async def packets_that_ask_for_no_ack_share_a_late_one(dut):
    bench = await Bench.start(dut)
    for psn in range(3):
        bench.deliver(request_packet(psn, bench.store()))
    assert await bench.sent_within(bench.config.ack_delay) == []
    assert [coverage(ack) for ack in await bench.sent_within(400)] == [(2, 2, 0)]


@check
async def an_ack_rides_on_a_request_and_is_repeated_in_the_end(dut):
    bench = await Bench.start(dut)
    bench.deliver(request_packet(0, bench.store()))
    await bench.wait(40)
    bench.xpu.issue(write(0))
    assert (await bench.sent()).rev_cack == 0
    bench.xpu.issue(write(1))
    second = await bench.sent()
    assert (second.rev_cack, second.clear_offset) == (None, -2)
    assert await bench.sent_within(14 * bench.config.ack_delay) == []
    assert [coverage(ack) for ack in await bench.sent_within(400)] == [(0, 0, 0)]
    assert dut.counters_acks_ridden.value == 1


@check
async def the_cumulative_ack_stays_below_an_error_until_it_is_cleared(dut):
    bench = await Bench.start(dut)
    bench.deliver(request_packet(0, bench.store()))
    bench.deliver(request_packet(1, bench.store(), bench.store(DENIED_BLOCK), clear_offset=-2))
    ack = await bench.sent()
    assert (coverage(ack), ack.please_clear) == ((0, 1, 2), 1)
    assert [each.code for each in ack.responses] == [ReturnCode.OK, ReturnCode.PERMISSION]
    bench.deliver(request_packet(2, bench.store(), clear_offset=-2))
    assert coverage(await bench.sent()) == (0, 2, 0)
    bench.deliver(request_packet(3, bench.store(), rev_cack=0xFFFF))
    assert coverage(await bench.sent()) == (0, 3, 0)
    bench.deliver(request_packet(4, bench.store(), clear_offset=-3, ar=1))
    assert coverage(await bench.sent()) == (4, 4, 0)


@check
async def responses_leave_in_command_order(dut):
    bench = await Bench.start(dut)
    bench.serve = lambda request: None
    loads = [bench.load(0x100 * n + n, 256 - n) for n in range(16)]
    bench.deliver(request_packet(0, *loads))
    await bench.wait(80)
    for request in reversed(bench.target.served):
        bench.target.respond(execute(bench.memory, request))
    expected = [bench.memory.read(load.address, load.length) for load in loads]
    assert [each.data for each in (await bench.sent()).responses] == expected


@check
async def extensions_are_skipped_and_full_addresses_accepted(dut):
    bench = await Bench.start(dut, stall=0.3)
    commands = [
        bench.command(
            Opcode.WRITE, 0x301 + n, data=random.randbytes(70), extension=bytes([9]) * size
        )
        for n, size in enumerate([16, 16, 4, 4, 0, 8, 8])
    ]
    swap = {"atomic": AtomicHeader(operation=0x0D, data_type=U32), "extension": bytes(8)}
    operands = bytes(12) + b"\0\0\0\x07" + bytes(12) + b"\0\0\x01\x02"
    commands.append(bench.command(Opcode.ATOMIC, 0x44, data=operands, **swap))
    bench.deliver(request_packet(0, *commands, ar=1, syn=1, dpdcid=0))
    assert coverage(await bench.sent()) == (0, 0, 0)
    *stores, atomic = bench.target.served
    assert [(each.address, each.data) for each in stores] == [
        (each.address, each.data) for each in commands[:-1]
    ]
    assert (atomic.op, atomic.atomic, atomic.peer) == (Op.ATOMIC, AtomicOp.CAS_EQ, PEER)
    assert (atomic.compare, atomic.data) == (b"\x07\0\0\0", b"\x02\x01\0\0")


@check
async def commands_that_the_port_cannot_express_get_their_codes(dut):
    bench = await Bench.start(dut)

    def atomic(address, size, operation=2, data_type=U32):
        header = AtomicHeader(operation=operation, data_type=data_type)
        return bench.command(Opcode.FETCHING_ATOMIC, address, data=bytes(size), atomic=header)

    cases = [
        (replace(bench.store(), ie=1), ReturnCode.INITIATOR_ERROR),
        (replace(bench.store(), job=bench.config.job ^ 1), ReturnCode.BAD_JOB),
        (bench.command(0x31, 0, data=bytes(99)), ReturnCode.UNSUPPORTED_OPERATION),
        (bench.command(Opcode.NO_OP, 0), ReturnCode.OK),
        (bench.store(1 << 57), ReturnCode.BAD_ADDRESS),
        (bench.store(0, bytes(1000)), ReturnCode.UNSUPPORTED_SIZE),
        (bench.store(0xFF, bytes(2)), ReturnCode.UNSUPPORTED_SIZE),
        (bench.load(0, 4096), ReturnCode.UNSUPPORTED_SIZE),
        (bench.load(0, 0), ReturnCode.OK),
        (atomic(0, 4, operation=0x14), ReturnCode.UNSUPPORTED_ATOMIC_OPERATION),
        (atomic(0, 4, data_type=0x0A), ReturnCode.UNSUPPORTED_ATOMIC_TYPE),
        (atomic(0, 8), ReturnCode.UNSUPPORTED_ATOMIC_SIZE),
        (atomic(0, 0), ReturnCode.UNSUPPORTED_ATOMIC_SIZE),
        (atomic(0, 4, operation=0x0D), ReturnCode.UNSUPPORTED_ATOMIC_SIZE),
        (atomic(2, 4), ReturnCode.UNALIGNED_ATOMIC),
        (bench.store(0x40, b"good"), ReturnCode.OK),
    ]
    bench.deliver(request_packet(0, *(command for command, _ in cases)))
    assert (await bench.sent()).responses == tuple(CommandResponse(code=code) for _, code in cases)
    assert [each.data for each in bench.target.served] == [b"good"]
    assert bench.faults() == {"commands_refused": 13}


def bad_frames(bench):
    """Each is a frame, whether it is marked bad, and the counters that it moves."""
    good = bench.frame(request_packet(0, bench.store(0, b"x" * 80), bench.store(0, b"y" * 80)))
    body, base = good.payload[:-4], bench.config.mac_base

    def patched(at, byte):
        return seal(replace(good, payload=body[:at] + bytes([byte]) + body[at + 1 :]))

    no_op = bench.command(Opcode.NO_OP, 0)
    sixteen = request_packet(0, *[no_op] * 16).encode()
    seventeen = sixteen[:-8] + sixteen[-16:]
    header = AtomicHeader(operation=2, data_type=U32)
    atomic = request_packet(0, bench.command(Opcode.ATOMIC, 0, data=bytes(4), atomic=header))
    compressed_atomic = bytearray(atomic.encode())
    compressed_atomic[12] |= 0x80
    malformed, damaged = ["drop_malformed"], ["bad_crc", "drop_damaged"]
    return [
        (good, True, ["drop_damaged"]),
        (replace(good, payload=body + bytes(4)), False, damaged),
        (replace(good, header=replace(good.header, flow_label=1)), False, damaged),
        (replace(good, payload=b"\x7b"), False, damaged),
        (seal(replace(good, payload=body.ljust(8189, b"\0"))), False, ["drop_damaged"]),
        (seal(replace(good, payload=body[:-1])), False, malformed),
        (seal(replace(good, payload=body[:108])), False, malformed),
        (seal(replace(good, payload=seventeen)), False, malformed),
        (seal(replace(good, payload=bytes(compressed_atomic))), False, malformed),
        (patched(12, 0xC1), False, malformed),  # the first address is compressed
        (patched(104, 0x85), False, malformed),  # no such opcode
        (patched(13, body[13] | 0x40), False, malformed),  # no such version
        (patched(16, 0xC0), False, malformed),  # a length of over 12,000 bytes
        (patched(0, 0x5B), False, ["drop_unknown_type"]),
        (replace(good, header=replace(good.header, cos=1)), False, ["drop_unknown_type"]),
        (bench.frame(ack_packet(0), cos=0), False, ["drop_unknown_type"]),
        (seal(replace(good, payload=body, destination=base)), False, ["drop_misaddressed"]),
        (seal(replace(good, payload=body, source=base + 9999)), False, ["drop_misaddressed"]),
        (patched(9, 0x77), False, ["drop_request_ids"]),
        (patched(11, 0x77), False, ["drop_request_ids"]),
        (patched(5, 0x40), False, ["drop_outside_window"]),
        (patched(1, body[1] | 0x10), False, ["drop_duplicate"]),
    ]


@check
@cocotb.parametrize(stall=[0.0, 0.3])
async def a_bad_packet_runs_nothing_and_harms_no_neighbour(dut, stall):
    bench = await Bench.start(dut, stall=stall)
    cases, expected = bad_frames(bench), {}
    for psn, (frame, bad, counters) in enumerate(cases):
        bench.deliver(request_packet(psn, bench.store(0x200, bytes([psn]))))
        bench.deliver(frame, bad=bad)
        expected |= {name: expected.get(name, 0) + 1 for name in counters}
    bench.deliver(request_packet(len(cases), bench.store(0x200, bytes([len(cases)])), ar=1))
    while (await bench.sent()).cack_psn != len(cases):
        pass
    assert [each.data for each in bench.target.served] == [
        bytes([n]) for n in range(len(cases) + 1)
    ]
    assert bench.faults() == expected


@check
async def the_largest_packet_waits_for_room_and_overwrites_nothing(dut):
    bench = await Bench.start(dut)
    bench.target.requests.stall = 1.0
    stores = [bench.store(0x100 * n + n, random.randbytes(256 - n)) for n in range(6)]
    bench.deliver(request_packet(0, *stores[:3]))
    padded = bench.frame(request_packet(1, *stores[3:], ar=1))
    bench.deliver(seal(replace(padded, payload=padded.payload[:-4].ljust(8188, b"\0"))))
    await bench.wait(8192 // bench.config.lanes + 150)
    bench.target.requests.stall = 0.5
    while (await bench.sent()).cack_psn != 1:
        pass
    assert [each.data for each in bench.target.served] == [each.data for each in stores]
    assert bench.faults() == {}


@check
async def random_bytes_with_a_good_crc_never_wedge_it(dut):
    bench = await Bench.start(dut)
    samples = (
        request_packet(0, bench.store(0, bytes(90)), bench.load(), bench.store()),
        ack_packet(0, CommandResponse(data=bytes(90)), CommandResponse()),
    )
    for _ in range(150):
        frame = bench.frame(random.choice(samples), peer=1)
        body = bytearray(frame.payload[: random.randint(30, len(frame.payload))])
        for _ in range(4):
            body[random.randrange(12, len(body)) // random.choice([1, 4])] = random.getrandbits(8)
        bench.deliver(seal(replace(frame, payload=bytes(body))))
    bench.deliver(request_packet(0, bench.load()))
    assert (await bench.sent()).responses == (CommandResponse(data=bench.memory.read(0x100, 8)),)
    assert bench.faults()["drop_malformed"] > 10


@check
async def a_gap_earns_one_nack(dut):
    bench = await Bench.start(dut)
    for psn in (0, 2, 3, 4):
        bench.deliver(request_packet(psn, bench.store(data=bytes([psn])), ar=1))
    _, nack = await bench.sent_within(200)
    assert (type(nack), nack.nack_psn, nack.expected_psn) == (NackPacket, 2, 1)
    bench.deliver(request_packet(1, bench.store(data=b"\x01"), retx=1))
    ack = await bench.sent()
    assert (coverage(ack), ack.retx_echo) == ((1, 1, 0), 1)
    assert [each.data for each in bench.target.served] == [b"\x00", b"\x01"]
    assert bench.faults() == {"drop_out_of_order": 3}


@check
async def an_answer_that_nothing_awaits_is_counted(dut):
    bench = await Bench.start(dut)
    for tag in (0, 2047):
        bench.target.respond(Response(peer=PEER, tag=tag, status=Status.DENIED))
    await bench.wait(10)
    bench.deliver(request_packet(0, bench.store(), ar=1))
    assert coverage(await bench.sent()) == (0, 0, 0)
    assert bench.faults() == {"stray_responses": 2}


@check
async def a_short_answer_from_the_memory_fails_and_leaks_nothing(dut):
    bench = await Bench.start(dut)
    bench.serve = lambda request: Response(peer=PEER, tag=request.tag, data=b"one beat")
    bench.deliver(request_packet(0, bench.load(0, 256), bench.load(0, 8)))
    short, right = (await bench.sent()).responses
    assert (short, right) == (CommandResponse(code=0x30), CommandResponse(data=b"one beat"))
    assert bench.faults() == {"misshapen_responses": 1}


@check
async def stalled_requests_block_no_response(dut):
    bench = await Bench.start(dut)
    bench.xpu.issue(write(0))
    assert type(await bench.sent()) is RequestPacket
    bench.deliver(request_packet(0, bench.store()))
    await bench.wait(40)
    bench.target.requests.stall, dut.stop.value = 1.0, 0b01
    bench.xpu.issue(write(1))
    for psn in range(1, 60):
        bench.deliver(request_packet(psn, bench.store()))
    bench.deliver(ack_packet(0))
    assert (await bench.xpu.response(write(0))).status is Status.OK
    assert coverage(await bench.sent()) == (0, 0, 0)
    assert (int(dut.held_0.value) > 40, dut.held_1.value) == (True, 0)
