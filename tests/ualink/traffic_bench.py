"""Seeded random traffic, at any width and buffer size."""

import random

import cocotb

from podlink_sim.cocotb.runner import reset
from podlink_sim.cocotb.ualink_dl import DlModel
from podlink_sim.codecs.ualink_dl_messages import DeviceId

from .bench import SOME, Bench, test


def bursts(share, hits):
    """A hook that flips bits in, or marks, runs of up to eight flits."""
    left = 0

    def hook(passage):
        nonlocal left
        if not left and random.random() < share:
            left = random.choice([1, 1, 2, 4, 8])
        if left:
            left -= 1
            passage.marked = random.random() < 0.3
            if not passage.marked or random.random() < 0.5:
                passage.flip()
            hits.append(passage)

    return hook


def full_buffers(bench):
    return {"tx_buffer_full": SOME} if bench.config.replay_flits < 8 else {}


@test
@cocotb.parametrize((("gaps", "stall"), [(0.0, 0.0), (0.2, 0.3), (0.8, 0.05)]))
async def a_clean_wire_needs_no_replay(dut, gaps, stall):
    bench = await Bench.online(dut, stall=stall, delay=20)
    bench.source.stall = gaps
    for _ in range(400 // bench.flit_cycles):
        bench.send(random.choice([0, 1, 5, 17]), random.choice([0, 1, 5, 17]))
        if random.random() < 0.5:
            bench.management.send(DeviceId())
        await bench.flit_times(random.randint(1, 2))
    await bench.finish(60, 60)
    bench.expect(**full_buffers(bench))


@test
@cocotb.parametrize((("gaps", "stall", "interleave"), [(0.0, 0.0, 4), (0.4, 0.2, 1)]))
async def a_noisy_wire_loses_nothing(dut, gaps, stall, interleave):
    model = DlModel(channels=[0], interleave=interleave, replay_limit=30)
    settings = {"settings_interleave": interleave, "settings_replay_limit": 30}
    bench = await Bench.online(dut, model, stall=stall, delay=40, **settings)
    bench.source.stall, hits = gaps, []
    share = 0.03 if bench.flit_cycles == 10 else 0.1
    bench.partner.to_dut, bench.partner.from_dut = bursts(share, hits), bursts(share, [])
    for _ in range(2400 // bench.flit_cycles):
        bench.send(random.choice([0, 2, 9]), random.choice([0, 2, 9]))
        await bench.flit_times()
    bench.partner.to_dut = bench.partner.from_dut = None
    await bench.finish()
    marked = sum(passage.marked for passage in hits)
    assert bench.model.sender.replays, "the stimulus missed a case"
    counts = {"bad_fec": marked, "bad_crc": len(hits) - marked, "replays": SOME}
    bench.expect(**counts, **full_buffers(bench))


@test
async def a_reset_in_full_flow_leaves_nothing_behind(dut):
    bench = await Bench.online(dut)
    for cycles in 0, 3:
        bench.send(200, 200)
        await bench.flit_times(6)
        for _ in range(cycles):
            await bench.partner.sink.edge
        await reset(dut)
        bench.forget()
        await bench.opened()
        await bench.finish()
        assert (bench.count("tx_tl_flits"), bench.count("rx_tl_flits")) == (20, 20)
        assert bench.count("link_downs") == bench.count("replays") == 0
        bench.forget()
