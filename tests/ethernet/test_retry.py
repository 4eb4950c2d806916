"""Link-level retry on a link that stays up. Frame 0 from end a is a CC_Update."""

import random
from itertools import pairwise
from pathlib import Path

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink.ethernet import EthernetLink
from podlink.ethernet.retry.config import DEFAULT_LIMITS
from podlink.transport.rounds import DEFAULT_TIMEOUT
from podlink_sim.cocotb import Packet, run_bench
from podlink_sim.codecs.ethernet import append_fcs
from podlink_sim.codecs.retry import RetryKind, RetryMessage

from . import retry_outages as outages
from .bench import cost, delivered, frame, receive, stall_sets, until
from .configs import RETRY_NARROW, RETRY_WIDE
from .retry_bench import (
    REPLAY_CYCLES,
    RestartablePair,
    check_exactly_once,
    drain,
    good_frames,
    join,
    offer,
    preamble,
    quiet,
    set_limits,
)

bench = cocotb.test(timeout_time=20, timeout_unit="us")
ACK, NACK, INIT, INIT_ECHO = RetryKind
HIGHEST = 0xFFFFF


def counts(end, *names):
    return [end.counter(f"llr_{name}") for name in names]


@bench
async def init_is_repeated_until_its_own_echo_comes(dut):
    a, b = await join(dut, wait=False)
    set_limits(a, replay_cycles=5000)
    b.wire.lose(INIT_ECHO)
    a.source.send(data := frame(80))
    b.wire.say(INIT_ECHO, 1)
    await until(dut, lambda: len(a.wire.messages(INIT)) == 3)
    (_, first), (before, _), (after, last) = a.wire.messages(INIT)
    assert (first, last) == (RetryMessage(INIT, 0, 0x5352), RetryMessage(INIT, 0))
    assert abs(after - before - 4 * a.config.beats(a.config.ack_spacing_bytes)) <= 2
    assert b.wire.messages(INIT_ECHO)[0][1] == RetryMessage(INIT_ECHO, 0, 0x5352)
    assert (a.pins["up"], a.pins["stop"], a.wire.carried) == (0, 0b11, [])
    await ClockCycles(dut.clk, 30)
    b.wire.lose()
    assert await b.sink.recv() == Packet(data)
    assert counts(a, "tx_init", "rx_init_echo") == [4, 2]
    assert counts(b, "rx_init", "tx_init_echo", "tx_flush") == [4, 4, 0]


@bench
async def a_clean_link_runs_at_line_rate_and_replays_nothing(dut):
    a, b = await join(dut, share=1, delay=2)
    a.wire.rate = b.wire.rate = 1e6  # as fast as the link can go
    for _ in range(30):
        a.offer(frame(124, random.randrange(2)))
    await check_exactly_once(dut, a, b)
    assert a.wire.numbers == list(range(31))
    assert all(after.start == before.end + 1 for before, after in pairwise(a.wire.frames))
    assert b.wire.messages(ACK)[-1][1].sequence == 30
    assert counts(a, "tx_ok", "tx_replay", "rx_nack") == [31, 0, 0]
    assert counts(b, "rx_ok", "rx_expected_seq_good", "rx_replay") == [31, 31, 0]


@bench
async def a_damaged_frame_draws_one_nack_and_comes_again(dut):
    a, b = await join(dut)
    a.wire.hit({3: ["flip"]})
    offer(a, 12)
    await until(dut, lambda: not any(a.waiting))
    got, sent = await receive(b, 13), delivered(a.started)
    assert [packet.bad for packet in got] == [n == 2 for n in range(13)]
    assert got[:2] + got[3:] == sent
    ((nacked_at, nack),) = b.wire.messages(NACK)
    assert nack.sequence == 2
    again = a.wire.carried[a.wire.numbers.index(3, 4)]
    assert again.start - nacked_at <= 10 + 12 + a.config.beats(224) / (50 / 64)
    assert not [at for at, _ in b.wire.messages(ACK) if nacked_at < at < again.end + 10]
    missing = a.wire.numbers.index(3, 4) - 4
    assert counts(b, "rx_expected_seq_bad", "rx_bad", "rx_missing_seq") == [1, 1, missing]
    assert counts(a, "tx_replay", "rx_nack") + counts(b, "rx_replay", "tx_nack") == [1] * 4


@bench
async def the_timer_covers_a_lost_tail_a_lost_nack_and_a_second_hit(dut):
    a, b = await join(dut)
    for number, fates, lost in ((1, ["lose"], ()), (2, ["flip"], [NACK]), (3, ["flip"] * 2, ())):
        a.wire.hit({number: fates})
        b.wire.lose(*lost)
        offer(a, 1)
        await check_exactly_once(dut, a, b, number - 1)
        before, after = a.wire.carried[-2:]
        assert 0 < after.start - before.end - REPLAY_CYCLES <= 12
    assert counts(a, "tx_replay", "tx_flush") == [4, 0]


@bench
async def a_lost_ack_brings_a_duplicate_that_is_dropped_and_acknowledged(dut):
    a, b = await join(dut)
    b.wire.lose(ACK)
    offer(a, 1)
    await until(dut, lambda: b.counter("llr_rx_duplicate_seq"))
    b.wire.lose()
    await ClockCycles(dut.clk, 2 * REPLAY_CYCLES)
    assert (a.wire.numbers, drain(b)) == ([0, 1, 1], delivered(a.started))
    assert b.wire.messages(NACK) == []


@bench
async def a_replay_skips_what_is_acknowledged_meanwhile(dut):
    a, b = await join(dut)
    b.wire.lose(ACK)
    offer(a, 6)
    await until(dut, lambda: len(a.wire.carried) == 7)
    a.wire.paused = True
    await until(dut, lambda: a.counter("llr_tx_replay"))
    b.wire.say(ACK, 4)
    offer(a, 4)
    await ClockCycles(dut.clk, 10)
    a.wire.paused = False
    await until(dut, lambda: len(a.wire.carried) >= 14)
    assert a.wire.numbers[7:] == [1, 5, 6, 7, 8, 9, 10]
    b.wire.lose()
    await check_exactly_once(dut, a, b)


@bench
async def a_full_store_stops_every_class_and_one_ack_empties_it(dut):
    a, b = await join(dut)
    set_limits(a, replay_cycles=5000)
    for size in (512, 60):
        first, sent = len(a.started), len(a.wire.carried)
        b.wire.lose(ACK)
        offer(a, 4200 // size + 4, (size, size))
        await ClockCycles(dut.clk, 2 * a.config.beats(a.config.replay_bytes))
        stored = sum(a.config.beats(len(p.data)) for p in a.wire.carried[sent:]) * a.config.lanes
        assert a.config.replay_bytes - 516 - 4 * 64 <= stored <= a.config.replay_bytes
        assert a.pins["stop"] == 0b11
        b.wire.say(NACK, sent - 1)  # and nothing in the store has been overwritten
        await until(dut, lambda sent=sent: a.wire.numbers.count(sent) == 2)
        b.wire.lose()
        await check_exactly_once(dut, a, b, first)
    assert a.counter("credit_waits") == 0


@bench
async def stray_and_malformed_messages_are_counted_and_change_nothing(dut):
    a, b = await join(dut)
    b.wire.lose(ACK)
    a.wire.hit({1: ["lose"]})
    offer(a, 1)
    await until(dut, lambda: len(a.wire.carried) == 2)
    for kind in ACK, NACK:
        for number in 2, HIGHEST, 0x80001:
            b.wire.say(kind, number)
    b.wire.say(INIT_ECHO, 2)
    good = RetryMessage(ACK, 1).encode()
    for at, flip in ((0, 0x80), (1, 0x04), (4, 0x01), (5, 0x01), (6, 0x80), (7, 0x01)):
        b.wire.inject_set(good[:at] + bytes([good[at] ^ flip]) + good[at + 1 :])
    await ClockCycles(dut.clk, 40)
    assert counts(a, "rx_ack_nack_seq_error", "rx_malformed", "tx_replay") == [6, 6, 0]
    b.wire.lose()
    await check_exactly_once(dut, a, b)


@bench
async def the_receiver_wraps_and_tells_duplicates_from_missing_frames(dut):
    a, b = await join(dut)
    a.wire.say(INIT, HIGHEST, 0xBEEF)
    await quiet(dut, a)
    assert b.wire.messages(INIT_ECHO)[-1][1] == RetryMessage(INIT_ECHO, HIGHEST, 0xBEEF)
    frames = {number: frame(60) for number in (HIGHEST, 0, 1, 0x7FFFF, 0x80000, 0x80001, None)}
    for number in 0, HIGHEST, 1, 0, 0x80001, None, 0, 0x80000:
        a.wire.inject(append_fcs(frames[number]), preamble=preamble(number))
        await ClockCycles(dut.clk, 20)
    for malformed in 0, preamble(1) ^ 2:
        a.wire.inject(append_fcs(frames[1]), preamble=malformed)
    await quiet(dut, a)
    assert drain(b) == [Packet(frames[number]) for number in (HIGHEST, 0, None)]
    assert [nack.sequence for _, nack in b.wire.messages(NACK)] == [HIGHEST - 1, HIGHEST, 0]
    assert counts(b, "rx_missing_seq", "rx_duplicate_seq", "rx_unknown") == [3, 2, 2]


@bench
async def poison_is_stored_and_draws_no_nack(dut):
    a, b = await join(dut)
    a.wire.hit({1: ["lose"]})
    a.offer(frame(100), bad=True)
    a.offer(frame(100))
    await until(dut, lambda: not any(a.waiting))
    assert await receive(b, 2) == delivered(a.started)
    await quiet(dut, a)
    assert counts(a, "tx_poisoned", "tx_replay") == [1, 1]
    assert counts(b, "rx_expected_seq_poisoned", "rx_poisoned") == [1, 1]

    b.source.handshake.stall = 0.7  # so the cut-through end runs dry, at 64 bits within 64 bytes
    offer(b, 8, (512, 512))
    await receive(a, 8)
    await quiet(dut, a)
    assert b.counter("bad_tx_starved") == a.counter("llr_rx_expected_seq_poisoned") > 0
    assert a.counter("llr_tx_nack") == 0


@bench
async def a_client_that_stalls_loses_nothing(dut):
    a, b = await join(dut)
    set_limits(a, replay_cycles=150, replays=255)
    offer(a, 50, (60, 400))
    for _ in range(6):
        for b.sink.handshake.stall in 1.0, 0.0:
            await ClockCycles(dut.clk, random.randrange(20, 120))
    await check_exactly_once(dut, a, b)
    assert b.counter("llr_rx_refused") > 0
    assert b.counter("bad_overflow") == b.counter("drop_overflow") == 0


@bench
async def no_cc_update_is_made_during_a_replay(dut):
    a, b = await join(dut)
    a.wire.lose(ACK)
    offer(b, 2)
    await until(dut, lambda: len(b.wire.frames) == 2)
    b.wire.paused = True
    await until(dut, lambda: b.counter("llr_tx_replay"))
    made = b.counter("cc_sent")
    await ClockCycles(dut.clk, b.config.cc_update_cycles + 20)
    assert b.counter("cc_sent") == made
    a.wire.lose()
    b.wire.paused = False
    await check_exactly_once(dut, b, a)
    assert a.counter("cc_received") > made
    assert a.faults() == {}


@bench
async def credits_return_to_an_end_that_is_discarding(dut):
    a, b = await join(dut)
    set_limits(b, replays=255)
    b.wire.fault = lambda: "flip"
    offer(b, 3)
    await until(dut, lambda: a.counter("llr_rx_missing_seq"))
    accepted = a.counter("llr_rx_expected_seq_good")
    offer(a, a.config.buffer_bytes // 300, (400, 512))
    await check_exactly_once(dut, a, b)
    assert a.counter("llr_rx_expected_seq_good") == accepted
    b.wire.fault = lambda: None
    await check_exactly_once(dut, b, a)


@bench
async def a_noisy_link_delivers_exactly_once_and_keeps_every_credit(dut):
    ends = a, b = await join(dut)
    for end in ends:
        set_limits(end, replay_cycles=200, replays=255)
        end.wire.fault = lambda: random.choices([None, "flip", "lose"], [12, 1, 1])[0]
        end.wire.loses_set = lambda: random.random() < 0.1
        end.drain = [0.3, 1.0]
        offer(end, 150, (20, 300), poison=0.05)
    a.source.handshake.stall = 0.1
    cocotb.start_soon(stall_sets(dut, b))
    while any(a.waiting) or any(b.waiting):
        a.wire.paused = random.random() < 0.1
        await ClockCycles(dut.clk, 5)
    a.wire.paused = False
    for near, far in (a, b), (b, a):
        expected = [packet for packet in delivered(near.started) if not packet.bad]
        assert await good_frames(far, len(expected)) == expected
    for end in ends:
        end.wire.fault, end.wire.loses_set, end.drain = lambda: None, lambda: False, [1.0, 1.0]
    await ClockCycles(dut.clk, 900)
    for near, far in (a, b), (b, a):
        assert drain(far) == []
        spent = [sum(cost(p.data) for p in near.started if p.sideband["cls"] == c) for c in (0, 1)]
        assert far.freed() == spent
        assert near.counter("llr_tx_replay") > 10
        assert set(far.faults()) <= {"bad_fcs", "bad_poisoned"}


@pytest.mark.parametrize(
    "configs",
    [RETRY_NARROW, pytest.param(RETRY_WIDE, marks=pytest.mark.slow)],
    ids=["narrow", "wide"],
)
def test_retry(tmp_path, configs):
    run_bench(
        RestartablePair(*configs), f"{__name__},{outages.__name__}", tmp_path, parameters=configs
    )


def test_the_manual_lists_the_counters_that_retry_adds():
    page = (Path(__file__).parents[2] / "docs/cores/ethernet_link.md").read_text(encoding="utf-8")
    for name, meaning in EthernetLink(RETRY_NARROW[0]).COUNTERS.items():
        assert f"| `{name}` | {meaning} |" in page


def test_the_default_time_out_of_a_transport_outlasts_the_default_retry():
    held = DEFAULT_LIMITS["replay_cycles"] * (DEFAULT_LIMITS["replays"] + 2)
    assert held == 20_480 < DEFAULT_TIMEOUT
