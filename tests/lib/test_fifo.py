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
    depth, staged = bench_parameters()
    dut.s_axis_tvalid.value = 0
    await start(dut)
    visible, held, delivered = deque(), [], 0
    for _ in range(1000):
        offer, take, word = random.random() < 0.7, random.random() >= stall, random.getrandbits(16)
        commit, discard = (random.random() < 0.4, random.random() < 0.1) if staged else (1, 0)
        dut.s_axis_tvalid.value, dut.s_axis_tdata.value, dut.m_axis_tready.value = offer, word, take
        if staged:
            dut.commit.value, dut.discard.value = commit, discard
        await RisingEdge(dut.clk)
        room = len(visible) + len(held) < depth
        assert dut.s_axis_tready.value == room
        assert dut.m_axis_tvalid.value == bool(visible)
        if visible:
            assert dut.m_axis_tdata.value == visible[0]
            if take:
                visible.popleft()
                delivered += 1
        held += [word] * (offer and room)
        if commit or discard:
            visible += [] if discard else held
            held = []
    assert delivered > 100


@pytest.mark.parametrize(
    ("depth", "staged", "registered"), [(2, False, False), (8, True, False), (4, False, True)]
)
def test_fifo(tmp_path, depth, staged, registered):
    fifo = Fifo(16, depth, staged=staged, registered=registered)
    run_bench(fifo, __name__, tmp_path, parameters=(depth, staged))


def test_a_staged_fifo_cannot_be_registered():
    with pytest.raises(ValueError, match="both staged and registered"):
        Fifo(16, 4, staged=True, registered=True)


def test_skid_buffer(tmp_path):
    run_bench(SkidBuffer(16), __name__, tmp_path, parameters=(2, False))
