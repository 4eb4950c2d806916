"""Link-level retry through outages and resets. ``test_retry`` runs these benches too."""

import cocotb
from cocotb.triggers import ClockCycles

from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.codecs.retry import RetryKind

from .bench import CONTROL, cost, delivered, until
from .retry_bench import (
    LIMITS,
    REPLAY_CYCLES,
    check_exactly_once,
    cut,
    drain,
    join,
    offer,
    quiet,
    restart_one,
    set_limits,
)

bench = cocotb.test(timeout_time=20, timeout_unit="us")


def all_taken(end):
    return not any(end.waiting) and not end.in_pipeline


async def both_up(dut, a, b):
    await until(dut, lambda: a.pins["up"] and b.pins["up"])
    await quiet(dut, a)


async def check_recovered(dut, a, b):
    """More than a buffer's worth crosses each way, and no frame from before comes with it."""
    firsts = [len(end.started) for end in (a, b)]
    for end in a, b:
        assert not any(end.waiting)
        end.sink.drain()
        offer(end, end.config.buffer_bytes // 300, (400, 512))
    await check_exactly_once(dut, a, b, firsts[0])
    await check_exactly_once(dut, b, a, firsts[1])


@bench
async def a_short_outage_loses_nothing(dut):
    a, b = await join(dut)
    for end in a, b:
        offer(end, 30)
    await ClockCycles(dut.clk, 40)
    cut(a, b)
    await ClockCycles(dut.clk, 2 * REPLAY_CYCLES)
    cut(a, b, False)
    await check_exactly_once(dut, a, b)
    await check_exactly_once(dut, b, a)
    assert a.counter("llr_tx_flush") == b.counter("llr_tx_flush") == 0


@bench
async def each_limit_flushes_in_its_own_time(dut):
    a, b = await join(dut)
    set_limits(b, replays=255)
    cases = (
        ({"replay_cycles": 100}, False, 4 * 100, 3),
        ({"replay_cycles": 50, "replays": 0}, False, 9 * 50, 8),
        ({"replay_cycles": 900, "data_age_cycles": 300}, False, 300, 0),
        ({"pcs_lost_cycles": 150}, True, 150, 0),
    )
    for flushes, (limits, signalled, cycles, replays) in enumerate(cases, 1):
        set_limits(a, **LIMITS | limits)
        await ClockCycles(dut.clk, 2)
        replayed, began = a.counter("llr_tx_replay"), now_ns()
        cut(a, b, signalled=signalled)
        offer(a, 1, (60, 60))
        await until(dut, lambda: not a.pins["up"])
        assert 0 < now_ns() - began - cycles <= 40 + 20 * replays
        await ClockCycles(dut.clk, 20)
        assert a.counter("llr_tx_replay") - replayed == replays
        assert a.counter("llr_tx_flush") == flushes
        assert flushes <= a.counter("llr_tx_abandoned") < 2 * flushes  # and perhaps a CC_Update
        cut(a, b, False)
        await both_up(dut, a, b)
        assert a.wire.messages(RetryKind.INIT)[-1][1].sequence == a.wire.numbers[-1] == 2 * flushes
        assert a.wire.carried[-1].data[12:14] == CONTROL
    assert b.sink.drain() == []
    assert b.freed() == [sum(p.sideband["cls"] == cls for p in a.started) for cls in (0, 1)]


@bench
async def a_dead_link_discards_and_counts_and_then_recovers(dut):
    ends = a, b = await join(dut)
    cut(a, b)
    for end in ends:
        set_limits(end, replay_cycles=100)
        offer(end, 60, (60, 400))
    await until(dut, lambda: all_taken(a) and all_taken(b))
    await ClockCycles(dut.clk, 100)
    for end in ends:
        assert (end.pins["up"], end.pins["stop"]) == (0, 0)
        sent = len({p.data for p in end.wire.frames})
        assert min(sent, end.counter("drop_dead_link")) > 0
    sent = len({p.data for p in a.wire.frames})
    assert sent + a.counter("drop_dead_link") + a.counter("drop_dead_queued") == 60
    cut(a, b, False)
    await both_up(dut, a, b)
    assert a.sink.drain() == b.sink.drain() == []
    await quiet(dut, a)
    waits = a.counter("credit_waits")
    for end in ends:
        set_limits(end, replay_cycles=REPLAY_CYCLES)
    await check_recovered(dut, a, b)
    assert b.counter("credit_recoveries") == 1
    assert a.counter("credit_waits") == waits


@bench
async def a_link_dies_even_if_its_phy_takes_nothing(dut):
    a, b = await join(dut)
    set_limits(b, replay_cycles=50, pcs_lost_cycles=50)
    await ClockCycles(dut.clk, 2)
    cut(a, b)
    b.wire.paused = True
    offer(b, 40)
    await until(dut, lambda: all_taken(b))
    assert b.counter("drop_dead_link") > 0


@bench
async def an_end_that_restarts_is_heard_and_nothing_old_follows(dut):
    a, b = await join(dut)
    for _ in range(2):
        flushes, first = b.counter("llr_tx_flush"), len(a.started)
        first_back = len(b.started)
        offer(a, 5)
        offer(b, 20)
        await until(dut, lambda: all_taken(a))
        await restart_one(dut, a)
        began = now_ns()
        await until(dut, lambda: not b.pins["up"])
        assert now_ns() - began < 50
        await both_up(dut, a, b)
        await until(dut, lambda: not any(b.waiting))
        await ClockCycles(dut.clk, 400)
        assert b.counter("llr_tx_flush") == flushes + 1
        got = drain(b)
        assert got == delivered(a.started[first:])[: len(got)]
        agreed = b.wire.messages(RetryKind.INIT)[-1][0]
        old = {p.data[:-4] for p in b.wire.frames if p.start < agreed}
        offered = delivered(b.started[first_back:])
        new = [p for p in offered if p.data not in old]
        assert 0 < len(new) < len(offered)
        assert drain(a) == new

        first = len(a.started)
        await check_recovered(dut, a, b)
        await quiet(dut, a)
        since = a.started[first:]
        assert b.freed() == [
            sum(cost(p.data) for p in since if p.sideband["cls"] == c) for c in (0, 1)
        ]
