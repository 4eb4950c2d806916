import random
from itertools import pairwise

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink_sim.cocotb import Packet, run_bench
from podlink_sim.codecs.credits import CcUpdate, CfUpdate
from podlink_sim.codecs.ethernet import append_fcs, pad, strip_fcs

from .bench import (
    CONTROL,
    LinkPair,
    check_traffic_passes,
    connect,
    cos_of,
    cost,
    delivered,
    frame,
    receive,
    stall_sets,
    until,
)
from .configs import NARROW, WIDE

bench = cocotb.test(timeout_time=40, timeout_unit="us")


def spent(packets, classes):
    totals = [0] * classes
    for packet in packets:
        totals[packet.sideband["cls"]] += cost(packet.data)
    return totals


async def settle(dut, end):
    """Waits until every channel has had the time to be reported."""
    await ClockCycles(dut.clk, 40 + 2 * (end.config.beats(end.config.cf_min_bytes) + 4))


def cc_update(*totals):
    return append_fcs(CcUpdate(source=0x02_00_00_00_00_01, consumed=totals).encode())


@bench
async def nothing_leaves_until_every_channel_is_heard(dut):
    a, b = await connect(dut, wait=False)
    b.wire.loses_set = lambda: True
    a.source.send(data := frame(80))
    last = a.config.classes - 1
    hello = CfUpdate(vc_a=last, freed_a=0, vc_b=last, freed_b=0).encode()
    b.wire.inject_set(CfUpdate(vc_a=0, freed_a=0, vc_b=31, freed_b=0).encode())
    for other in (b"\x5c\x01" + hello[2:], b"\x9c" + hello[1:], hello[:4] + b"\0" + hello[5:]):
        b.wire.inject_set(other)
    await ClockCycles(dut.clk, 60)
    assert (a.pins["up"], a.pins["stop"]) == (0, (2 << last) - 1)
    assert (a.counter("cf_received"), a.counter("tx_frames")) == (1, 0)
    assert a.counter("credit_waits") > 50
    b.wire.loses_set = lambda: False
    assert await b.sink.recv() == Packet(data)
    assert (a.pins["up"], a.pins["stop"]) == (1, 0)


@bench
@cocotb.parametrize(sizes=[(20, 60), (65, 65), (60, 300, None)])
async def a_stalled_class_loses_nothing_and_blocks_no_other(dut, sizes):
    a, b = await connect(dut, delay=25)
    a.drain[0] = 0.0
    offered = 0
    while offered < 1.3 * a.config.buffer_bytes / 64:
        data = frame(random.choice(sizes) or b.config.max_frame_bytes - 4, tagged=offered % 2)
        b.offer(data)
        offered += cost(data)
    count = len(b.waiting[0]) + len(b.started) + 10
    await ClockCycles(dut.clk, a.config.beats(a.config.buffer_bytes) * 2 + 100)
    for _ in range(10):
        b.offer(frame(100, 1))
    await until(dut, lambda: not b.waiting[1] and a.sink.count() == len(b.started))
    assert b.waiting[0]
    assert b.pins["stop"] & 1

    a.drain[0] = 0.6
    assert await receive(a, count) == delivered(b.started)
    assert max(a.peak) <= a.config.buffer_bytes
    assert not a.faults() | b.faults()


@bench
async def a_client_that_ignores_stop_waits_and_overflows_nothing(dut):
    a, b = await connect(dut)
    a.drain[0] = 0.0
    frames = [frame(128) for _ in range(a.config.buffer_bytes // 128)]
    for data in frames:
        b.source.send(data)
    await until(dut, lambda: b.counter("credit_waits") > 300)
    # A frame is admitted while a largest one fits; the counter keeps two credits in hand.
    room = a.config.credit_limit(a.config.buffer_bytes) - a.config.frame_credits
    freed_early = a.freed()[0]  # for beats that the client had yet to show as held
    assert room - 2 < 2 * a.sink.count() - freed_early <= room + 2
    assert freed_early <= cost(bytes(16 * a.config.lanes))
    sent = b.counter("cc_sent")
    await until(dut, lambda: b.counter("cc_sent") > sent)  # it passes the waiting frame
    a.drain[0] = 1.0
    assert await receive(a, len(frames)) == [Packet(data) for data in frames]


@bench
async def at_rest_every_credit_is_home(dut):
    a, b = await connect(dut)
    a.source.stall, b.sink.stall = 0.2, 0.05
    stalls = cocotb.start_soon(stall_sets(dut, b))
    for end in (a, b):
        end.drain[:] = [0.5] * end.config.classes
        for _ in range(60):
            data = frame(random.randint(19, 400), random.randrange(8), tagged=random.random() < 0.5)
            end.offer(data, bad=random.random() < 0.2)
    for near, far in ((a, b), (b, a)):
        assert await receive(far, 60) == delivered(near.started)
    await until(dut, lambda: not any(a.level + b.level))
    stalls.cancel()
    b.wire.sets_paused = False
    await settle(dut, a)
    for near, far in ((a, b), (b, a)):
        assert far.freed() == spent(near.started, near.config.classes)
        assert near.pins["stop"] == 0
        assert abs(far.counter("cf_sent") - len(far.wire.sets)) <= 1
        assert far.faults().keys() == {"bad_poisoned"}
        totals = [0] * 16
        for packet in near.wire.carried:  # an update counts every earlier frame and no later one
            if packet.data[12:14] == CONTROL:
                assert CcUpdate.decode(strip_fcs(packet.data)).consumed == tuple(totals)
            else:
                totals[cos_of(packet.data) % near.config.classes] += cost(packet.data[:-4])


@bench
async def credits_lost_on_the_wire_come_back(dut):
    a, b = await connect(dut)
    b.wire.fault = lambda: random.choice([None, None, None, "lose", "flip"])
    a.wire.loses_set = lambda: random.random() < 0.3
    for _ in range(40):
        b.offer(frame(random.randint(60, 200), random.randrange(8)))
    await until(dut, lambda: len(b.wire.frames) == 40)
    b.wire.fault, a.wire.loses_set = lambda: None, lambda: False
    await ClockCycles(dut.clk, a.config.cc_update_cycles)
    await settle(dut, a)
    assert a.freed() == spent(b.started, a.config.classes)
    assert a.faults().keys() == {"bad_fcs", "credit_recoveries"}
    a.sink.drain()
    await check_traffic_passes(b, a)


@bench
async def totals_wrap_and_a_mismatch_is_counted_and_adopted(dut):
    a, b = await connect(dut)
    a.wire.fault = lambda: "lose"
    a.wire.inject(cc_update((1 << 20) - 2, 0x7FFF))
    for cos in (0, 1):
        a.wire.inject(append_fcs(frame(200, cos)))
    a.wire.inject(cc_update(2, 0x8003))
    a.wire.inject(append_fcs(cc_update(9, 9)[:-4], poisoned=True))
    await receive(b, 2)
    await settle(dut, b)
    assert b.freed()[:2] == [2, 3]
    assert b.counter("cc_received") == 2
    assert b.faults() == {"credit_errors": 1, "bad_poisoned": 1}

    await until(dut, lambda: a.pins["stop"])  # more is freed than it ever sent
    a.wire.fault = lambda: None
    await check_traffic_passes(a, b)
    assert b.counter("credit_errors") == 2


@bench
async def the_class_map_moves_a_cos(dut):
    a, b = await connect(dut)
    b.pins.drive(class_map_6=6 ^ 1)
    a.source.send(frame(130, 6), cls=1)
    await b.sink.recv()
    await settle(dut, b)
    assert b.freed()[:2] == [0, 3]


@bench
async def cf_updates_keep_their_spacing(dut):
    a, b = await connect(dut)
    least, most = (a.config.beats(n) for n in (a.config.cf_min_bytes, a.config.cf_max_bytes))
    await ClockCycles(dut.clk, 2 * most + 10)
    pairs = -(-b.config.classes // 2)  # each has an update in every round, and any may be first
    idle = [time for time, _ in b.wire.sets[::pairs]]
    channels = [CfUpdate.decode(data).vc_a for _, data in b.wire.sets]
    assert channels.count(0) == 3
    assert len(idle) == 3
    assert abs(idle[2] - idle[1] - most) <= 3  # the wire holds up a CC_Update for a few cycles
    for _ in range(60):
        a.offer(frame(60))
    await receive(b, 60)
    assert min(t - s for (s, _), (t, _) in pairwise(b.wire.sets)) in (least + 2, least + 3)
    assert b.counter("cf_sent") - len(b.wire.sets) in (-1, 0)


@bench
async def narrow_cf_update_has_the_known_bytes(dut):
    a, b = await connect(dut)
    a.wire.inject(cc_update(0, 0x0123, 0x7FFF))
    await settle(dut, b)
    sets = {data.hex(" ") for _, data in b.wire.sets[-2:]}
    assert sets == {"5c 10 00 00 06 08 12 30", "5c 10 17 ff f6 17 ff f0"}

    # Channel 1 has freed 0x123 and channel 2 0x7FFF, of nothing: one is ahead, one a credit short.
    b.wire.loses_set = lambda: True
    b.wire.inject_set(CfUpdate(vc_a=1, freed_a=0, vc_b=2, freed_b=0).encode())
    await ClockCycles(dut.clk, 20)
    assert a.pins["stop"] == 0b000
    b.wire.inject_set(bytes.fromhex("5c 10 08 12 36 17 ff f0"))
    await ClockCycles(dut.clk, 8)
    assert a.pins["stop"] == 0b010


@bench
async def cc_update_has_the_known_bytes(dut):
    a, b = await connect(dut)
    head = bytes.fromhex("0180c2000001 020000000001 8808 fffe fa7acb 01")
    a.wire.inject(head + bytes.fromhex("1234500010") + bytes(35) + bytes.fromhex("83bfe30f"))
    await settle(dut, b)
    assert b.freed()[:2] == [0x2345, 0x10]

    for cos, size in ((0, 130), (1, 500), (1, 500)):
        b.offer(frame(size, cos))
    await until(dut, lambda: len(b.wire.frames) == 3 and b.wire.carried[-1].data.startswith(head))
    assert b.wire.carried[-1].data == append_fcs(pad(head + bytes.fromhex("0000300010")))


@pytest.mark.parametrize(
    ("configs", "tests"), [(WIDE, r"\.(?!narrow_)\w+(/|$)"), (NARROW, None)], ids=["wide", "narrow"]
)
def test_flow_control(tmp_path, configs, tests):
    run_bench(LinkPair(*configs), __name__, tmp_path, parameters=configs, tests=tests)
