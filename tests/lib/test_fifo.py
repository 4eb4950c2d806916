import random
from collections import deque

import cocotb
import pytest
from cocotb.triggers import RisingEdge

from podlink.lib.fifo import Fifo
from podlink.lib.stream import SkidBuffer
from podlink_sim.cocotb.runner import bench_parameters, run_bench, start


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(stall=[0.0, 0.3, 0.8])
async def matches_a_queue_in_every_cycle(dut, stall):
    depth, staged, latency = bench_parameters()
    dut.s_axis_tvalid.value = 0
    await start(dut)
    visible, held, delivered, hidden = deque(), [], 0, 0
    for _ in range(1000):
        offer, take, word = random.random() < 0.7, random.random() >= stall, random.getrandbits(16)
        commit, discard = (random.random() < 0.4, random.random() < 0.1) if staged else (1, 0)
        dut.s_axis_tvalid.value, dut.s_axis_tdata.value, dut.m_axis_tready.value = offer, word, take
        if staged:
            dut.commit.value, dut.discard.value = commit, discard
        await RisingEdge(dut.clk)
        room = len(visible) + len(held) < depth
        assert dut.s_axis_tready.value == room
        assert dut.m_axis_tvalid.value == (len(visible) > hidden)
        if len(visible) > hidden:
            assert dut.m_axis_tdata.value == visible[0]
            if take:
                visible.popleft()
                delivered += 1
        held += [word] * (offer and room)
        hidden = len(held) if latency == 2 and commit and not discard else 0
        if commit or discard:
            visible += [] if discard else held
            held = []
    assert delivered > 100


@pytest.mark.parametrize(
    ("depth", "options"),
    [
        (2, {}),
        (8, {"staged": True}),
        (4, {"registered": True, "block": True}),
        (4, {"latency": 2}),
        (8, {"staged": True, "latency": 2}),
    ],
    ids=str,
)
def test_fifo(tmp_path, depth, options):
    fifo = Fifo(16, depth, **options)
    run_bench(fifo, __name__, tmp_path, parameters=(depth, fifo.staged, fifo.latency))


@pytest.mark.parametrize("options", [{"staged": True}, {"latency": 2}], ids=str)
def test_options_that_exclude_each_other_are_refused(options):
    with pytest.raises(ValueError, match="a registered FIFO is not staged"):
        Fifo(16, 4, registered=True, **options)


def test_skid_buffer(tmp_path):
    run_bench(SkidBuffer(16), __name__, tmp_path, parameters=(2, False, 1))
