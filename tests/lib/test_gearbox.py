import random
from collections import deque

import cocotb
import pytest
from cocotb.triggers import RisingEdge

from podlink.lib.gearbox import Narrower, Widener
from podlink_sim.cocotb.runner import bench_parameters, reset, run_bench, start

WIDE = 512


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(stall=[0.0, 0.5])
async def narrows(dut, stall):
    narrow = bench_parameters()
    dut.s_axis_tvalid.value = 0
    await start(dut)  # the test before may have stopped inside a beat
    parts, moved = deque(), 0
    for _ in range(301):
        if not parts and random.random() >= stall:
            word, last = random.getrandbits(WIDE), random.random() < 0.3
            dut.s_axis_tdata.value, dut.s_axis_tlast.value = word, last
            for at in range(0, WIDE, narrow):
                parts.append((word >> at & (1 << narrow) - 1, last and at + narrow == WIDE))
        take = random.random() >= stall
        dut.s_axis_tvalid.value, dut.m_axis_tready.value = bool(parts), take
        await RisingEdge(dut.clk)
        assert dut.m_axis_tvalid.value == bool(parts)
        if parts:
            assert (int(dut.m_axis_tdata.value), bool(dut.m_axis_tlast.value)) == parts[0]
            assert dut.s_axis_tready.value == (take and len(parts) == 1)
            if take:
                parts.popleft()
                moved += 1
    assert moved > 80 if stall else moved == 301


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(idle=[0.0, 0.5])
async def widens(dut, idle):
    narrow = bench_parameters()
    dut.s_axis_tvalid.value = 0
    await start(dut)
    parts, due, kinds = [], None, set()
    for cycle in range(800):
        if cycle % 101 == 100:
            dut.s_axis_tvalid.value = 0
            await reset(dut)
            parts, due = [], None
        valid, word = random.random() >= idle, random.getrandbits(narrow)
        last, bad = random.random() < 0.15, random.random() < 0.1
        dut.s_axis_tvalid.value, dut.s_axis_tdata.value = valid, word
        dut.s_axis_tlast.value, dut.s_axis_tuser.value = last, bad
        await RisingEdge(dut.clk)
        assert dut.m_axis_tvalid.value == bool(due)
        if due:
            words, lasts, marks = zip(*due, strict=True)
            kind = (lasts[-1], any(marks), len(due) * narrow < WIDE)
            ports = (dut.m_axis_tlast, dut.m_axis_tuser, dut.m_axis_partial)
            assert tuple(bool(port.value) for port in ports) == kind
            if not kind[-1]:
                assert dut.m_axis_tdata.value == sum(w << n * narrow for n, w in enumerate(words))
            kinds.add(kind)
        parts, due = parts + [(word, last, bad)] * valid, None
        if valid and (last or len(parts) * narrow == WIDE):
            parts, due = [], parts
    assert len(kinds) >= 5


@pytest.mark.parametrize("narrow", [64, 128, 256])
@pytest.mark.parametrize(("gearbox", "bench"), [(Narrower, "narrows"), (Widener, "widens")])
def test_gearbox(tmp_path, gearbox, bench, narrow):
    run_bench(gearbox(WIDE, narrow), __name__, tmp_path, parameters=narrow, tests=bench)


@pytest.mark.parametrize("narrow", [0, 96, 512])
def test_a_width_that_does_not_divide_is_refused(narrow):
    with pytest.raises(ValueError, match=f"proper divisor of 512, not {narrow}"):
        Widener(WIDE, narrow)
