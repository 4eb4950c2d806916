import random
from collections import deque

import cocotb
import pytest
from cocotb.triggers import RisingEdge

from podlink.lib.credits import CreditCounter, CreditReturner
from podlink_sim.cocotb import reset, run_bench, start

LIMIT, RESERVES, MAX_SPEND = 30, (4, 12), 3
BITS = {"consumed_bits": 8, "freed_bits": 6}  # so that the totals wrap many times


@cocotb.test(timeout_time=20, timeout_unit="us")
async def counter_never_promises_credits_that_are_spent(dut):
    dut.spend.value = dut.freed.value = 0
    await start(dut)
    for _ in range(2):
        consumed = freed = 0
        seen, in_use = set(), deque([0, 0], maxlen=2)
        await RisingEdge(dut.clk)
        for cycle in range(1500):
            spend = random.randint(0, min(MAX_SPEND, LIMIT - consumed + freed))
            freed += random.randint(0, consumed - freed) * (random.random() < 0.1)
            dut.spend.value, dut.freed.value = spend, freed % 64
            await RisingEdge(dut.clk)
            assert dut.consumed.value == consumed % 256
            for n, reserve in enumerate(RESERVES):
                enough = int(dut.enough.value) >> n & 1
                assert enough == (in_use[0] + 2 * MAX_SPEND + reserve <= LIMIT), cycle
                assert not enough or LIMIT - consumed + freed >= reserve
            seen.add(int(dut.enough.value))
            in_use.append(consumed - freed)
            consumed += spend
        assert seen == {0, 1, 3}
        dut.spend.value = dut.freed.value = 0
        await reset(dut)


@cocotb.test(timeout_time=20, timeout_unit="us")
async def returner_frees_all_but_what_is_held(dut):
    dut.arrived.value = dut.held.value = dut.resync.value = 0
    await start(dut)
    sent = freed = held = lost = recoveries = pulses = most = 0
    for cycle in range(3000):
        resting = cycle % 100 >= 90
        cost = 0 if resting else random.randint(0, min(3, LIMIT - sent + freed))
        missed, resync = random.random() < 0.05, cycle % 100 == 90
        sent, lost = sent + cost, lost + cost * missed
        held = 0 if resting else max(0, held + cost * (not missed) - random.randint(0, 2))
        recoveries, lost = recoveries + (resync and lost > 0), lost * (not resync)
        dut.arrived.value, dut.held.value = cost * (not missed), held
        dut.resync.value, dut.total.value = resync, sent % 256
        await RisingEdge(dut.clk)
        freed += (int(dut.freed.value) - freed) % 64
        most = max(most, sent - lost - held)
        assert freed <= most
        assert freed == sent or cycle % 100 != 99
        assert not dut.mismatch.value
        pulses += int(dut.recovered.value)
    assert pulses == recoveries > 10


def test_counter(tmp_path):
    counter = CreditCounter(LIMIT, RESERVES, max_spend=MAX_SPEND, **BITS)
    run_bench(counter, __name__, tmp_path, tests="counter_")


def test_returner(tmp_path):
    run_bench(CreditReturner(LIMIT, **BITS), __name__, tmp_path, tests="returner_")


@pytest.mark.parametrize("limit", [13, 16384])
def test_a_limit_that_cannot_work_is_refused(limit):
    with pytest.raises(ValueError, match="limit must be from 14 to 16383 credits"):
        CreditCounter(limit, RESERVES)
