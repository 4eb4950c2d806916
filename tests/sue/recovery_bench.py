"""What SUE has beyond SUE Lite: go-back-N, the R-CRC and partitions."""

import random

from cocotb.triggers import RisingEdge

from podlink.sue.sequencer import WINDOW
from podlink_sim.cocotb import reset
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.codecs import SueCommand, SueOp, SuePacket

from .mirror import PARTITION
from .stream_bench import Bench, check

TIMEOUT = 600
TINY = SueCommand(control=b"ab")


def feedback(bench):
    return [(seen.packet.op, seen.packet.apsn) for seen in bench.seen if not seen.packet.commands]


def numbers(bench):
    return [seen.packet.npsn for seen in bench.seen if seen.packet.commands]


async def send_apart(bench, count, peer=1, **options):
    """A packet for each command."""
    for _ in range(count):
        bench.send(peer, 0, SueCommand(control=random.randbytes(2)), **options)
        await bench.wait(20)


@check
async def loss_and_repeats_change_nothing(dut):
    """The numbers wrap on the way."""
    bench = await Bench.start(dut, stall=0.2, timeout=TIMEOUT)
    for peer in range(bench.config.peers):
        await bench.connect(peer, 0xFFFD)
    bench.fate = lambda seen: random.choices([0, 1, 2], [12, 83, 5])[0]
    for _ in range(20):
        bench.send_random(10)
        await bench.wait(1600 // bench.config.lanes + 50)
    await bench.drained()
    for name in "retransmits", "timeouts", "nacks_sent", "drop_duplicate", "drop_out_of_order":
        assert bench.count(name), f"the stimulus made no {name}"
    assert {0xFFFF, 0} <= set(numbers(bench))
    assert not bench.counts("connections_failed", "drop_broken", "drop_out_of_window", "peer_")


@check
async def an_ack_waits_for_a_ride(dut):
    bench = await Bench.start(dut)
    bench.lose(1.0)
    bench.expect(1, npsn=0)
    bench.expect(1, npsn=1)
    await bench.wait(bench.config.ack_delay)
    assert not bench.seen
    await bench.wait(120)
    assert feedback(bench) == [(SueOp.ACK, 1)]

    bench.seen.clear()
    bench.expect(1, npsn=2)
    await bench.drained()
    bench.send(1, 0, TINY, arrives=False)
    await bench.wait(bench.config.ack_delay + 120)
    assert [(s.packet.commands, s.packet.apsn) for s in bench.seen] == [((TINY,), 2)]


@check
async def a_gap_gets_one_nack_and_a_repeat_an_ack(dut):
    bench = await Bench.start(dut)
    bench.lose(1.0)
    for npsn in 1, 2, WINDOW, WINDOW + 1, 0xFFFF - WINDOW:
        bench.deliver(1, npsn=npsn, commands=(TINY,))
    await bench.wait(bench.config.ack_delay)
    assert feedback(bench) == [(SueOp.NACK, 0)]
    bench.expect(1, npsn=0)
    await bench.wait(250)
    bench.deliver(1, npsn=0, retx=1, commands=(TINY,))
    await bench.wait(bench.config.ack_delay)
    assert feedback(bench)[1:] == [(SueOp.ACK, 0)] * 2
    expected = {"drop_out_of_order": 3, "drop_out_of_window": 2, "drop_duplicate": 1}
    assert bench.counts("drop_") == expected


@check
async def stale_and_impossible_acks_free_nothing(dut):
    bench = await Bench.start(dut, timeout=TIMEOUT)
    bench.lose(1.0)
    await send_apart(bench, 3, arrives=False)
    bench.deliver(1, op=SueOp.ACK, apsn=0)
    for op, apsn in (SueOp.ACK, 0xFFFE), (SueOp.ACK, 3), (SueOp.NACK, 4), (SueOp.ACK, 0x8000):
        bench.deliver(1, op=op, apsn=apsn)
    bench.deliver(1, op=SueOp.UNUSED, apsn=2)
    bench.deliver(1, op=SueOp.ACK, apsn=2, partition=PARTITION + 1)
    bench.deliver(1, op=SueOp.ACK, apsn=2, vc=1)
    await bench.wait(2 * TIMEOUT)
    assert numbers(bench) == [0, 1, 2, 1, 2]
    assert [seen.packet.retx for seen in bench.seen] == [0, 0, 0, 1, 1]
    assert bench.counts("bad_", "stale") == {"bad_feedback": 4, "stale_acks": 1}
    bench.deliver(1, op=SueOp.NACK, apsn=2)
    await bench.wait(150)
    bench.deliver(1, op=SueOp.ACK, apsn=2)
    await bench.wait(3 * TIMEOUT)
    assert numbers(bench)[5:] == [2]


@check
async def an_ack_that_came_too_soon_counts_when_it_is_repeated(dut):
    bench = await Bench.start(dut, timeout=TIMEOUT)
    bench.deliver(1, op=SueOp.ACK, apsn=0)
    await bench.wait(100)
    await send_apart(bench, 1)
    await bench.wait(2 * TIMEOUT)
    assert bench.counts("bad_", "timeouts") == {"bad_feedback": 1}


@check
async def foreign_and_malformed_packets_take_no_number(dut):
    bench = await Bench.start(dut)
    bench.lose(1.0)
    for bit in range(10):
        bench.deliver(1, partition=PARTITION ^ 1 << bit, commands=(TINY,))
    bench.deliver(1, xpu=3, commands=(TINY,))
    good = SuePacket(xpu=1, partition=PARTITION, commands=(TINY,)).encode()
    for first_byte in 0x40, 0x30:  # the version, and the op
        bench.inject(bench.frame(bytes([first_byte]) + good[1:], source=1, vc=0))
    bench.inject(bench.frame(good, source=1, vc=1))
    frame = bench.frame(good, source=1, vc=0)
    bench.inject(frame[:-1] + bytes([frame[-1] ^ 1]))
    await bench.wait(400)
    assert not bench.seen
    bench.expect(1, npsn=0)
    await bench.drained()
    assert bench.counts("drop_") == {"drop_partition": 10, "drop_malformed": 4, "drop_crc": 1}


@check
async def a_full_buffer_loses_nothing(dut):
    bench = await Bench.start(dut, timeout=TIMEOUT)
    bench.takers[0].stall = 1.0
    for _ in range(bench.config.buffer_bytes // 256 + 8):
        bench.send(1, 0, bench.command(256))
    await bench.until(lambda: bench.count("drop_no_room"))
    bench.takers[0].stall = 0.0
    await bench.drained()


@check
async def a_dead_peer_fails_alone_and_can_be_reopened(dut):
    bench = await Bench.start(dut, timeout=TIMEOUT, retries=1)
    bench.fate = lambda seen: int(seen.peer != 1)
    began = now_ns()
    await send_apart(bench, 3, arrives=False)
    await send_apart(bench, 3, peer=3)
    await RisingEdge(dut.m00_failed_tvalid)
    assert 3 * TIMEOUT <= now_ns() - began <= 4 * TIMEOUT
    await bench.wait(1)
    assert dut.m00_failed_peer.value == 1

    dropped = 2 * bench.config.slots  # each must give its slot back
    for _ in range(dropped):
        bench.send(1, 0, TINY, arrives=False)
        bench.send(3, 0, bench.command(4))
    await bench.drained()
    assert bench.counts("connections", "drop_f") == {
        "connections_failed": 1,
        "drop_failed": dropped,
    }

    bench.lose(0.0)
    await bench.connect(bench.config.peers, 0)
    await bench.connect(1, 0x4000)
    await send_apart(bench, 3)
    await bench.drained()
    assert numbers(bench)[-3:] == [0x4000, 0x4001, 0x4002]
    assert bench.count("bad_connects") == 1


@check
async def reopening_one_peer_harms_no_other(dut):
    """It cuts their resends short."""
    bench = await Bench.start(dut, timeout=TIMEOUT)
    bench.lose(0.1)
    for _ in range(60):
        bench.send(random.choice([1, 3]), random.randrange(bench.config.channels))
    while any(bench.awaited.values()):
        await bench.wait(random.randint(1, 150))
        await bench.connect(0, random.getrandbits(16))
    assert bench.count("retransmits")
    assert not bench.counts("connections_failed", "peer_", "bad_feedback")


@check
async def a_peer_that_restarts_is_neither_served_nor_acknowledged(dut):
    """Its new packets run up to and past the number that is expected of its old self."""
    bench = await Bench.start(dut)
    bench.lose(1.0)
    for restarts, first in enumerate((0, 0x4000), 1):
        for npsn in range(3):
            bench.expect(1, npsn=first + npsn)
        await bench.drained()
        await bench.wait(300)
        bench.seen.clear()
        bench.expect(1, npsn=first + 3)  # its ACK is still waiting
        for retx in 0, 1:
            for npsn in range(6):
                bench.deliver(1, npsn=first + npsn, retx=retx, commands=(TINY,))
        bench.expect(3, npsn=restarts - 1)
        await bench.drained()
        bench.send(1, 0, TINY, arrives=False)
        await bench.wait(300)
        assert [seen.packet.op for seen in bench.seen if seen.peer == 1] == [SueOp.UNUSED]
        expected = {"peer_restarts": restarts, "drop_closed": 12 * restarts}
        assert bench.counts("drop_", "peer_") == expected
        await bench.connect(1, first + 0x4000)
    bench.deliver(1, npsn=0x4004, commands=(TINY,))
    bench.expect(1, npsn=0x8000)
    await bench.drained()
    assert bench.count("drop_out_of_window") == 1


@check
async def reset_forgets_everything(dut):
    bench = await Bench.start(dut, timeout=TIMEOUT)
    await send_apart(bench, 3)
    await bench.drained()
    bench.lose(1.0)
    await send_apart(bench, 3, arrives=False)
    await bench.wait(200)
    await reset(dut)
    await bench.wait(20)
    bench.seen.clear()
    bench.lose(0.0)
    await send_apart(bench, 3)
    await bench.wait(2 * TIMEOUT)
    assert numbers(bench) == [0, 1, 2]
    await bench.drained()
