"""What the benches of whole links cannot reach: one retry layer, looped back in Amaranth."""

from dataclasses import replace

import pytest
from amaranth.hdl import Module, Signal
from amaranth.sim import Simulator

from podlink.ethernet.retry import RetryConfig, RetryLayer
from podlink.ethernet.retry.format import read_preamble
from podlink.ethernet.retry.sender import RetrySender
from podlink.lib.stream import fire

from .insides import Insides

CONFIG = RetryConfig(width=8, store_beats=16, store_frames=7, frame_beats=1, spacing_beats=8)
HIGHEST = CONFIG.numbers.highest


class Loop:
    """The wire loses the first copy of each frame in ``doomed``, and sets while ``mute``."""

    def __init__(self, config):
        self.layer, self.mute, self.lose = RetryLayer(config), Signal(), Signal()
        self.doomed, self.offered, self.numbers, self.delivered = set(), [], [], []
        self.m = m = Module()
        layer, insides = self.layer, Insides()
        m.submodules.layer = insides.elaborate(layer)
        self.sender = insides[layer].sender
        m.d.comb += [
            layer.tick.eq(1),
            layer.limits.replay_cycles.eq(100),
            layer.tx_o.ready.eq(1),
            layer.rx_i.valid.eq(layer.tx_o.valid & ~self.lose),
            layer.rx_i.payload.eq(layer.tx_o.payload),
            layer.ctl_o.ready.eq(1),
            layer.ctl_i.valid.eq(layer.ctl_o.valid & ~self.mute),
            layer.ctl_i.payload.eq(layer.ctl_o.payload),
        ]

    def run(self, bench):
        simulator = Simulator(self.m)
        simulator.add_clock(1e-9)
        simulator.add_testbench(bench)
        simulator.run()

    async def wait(self, ctx, cycles):
        layer = self.layer
        ctx.set(layer.tx_i.p.last, 1)
        for _ in range(cycles):
            ctx.set(layer.tx_i.valid, bool(self.offered))
            ctx.set(layer.tx_i.p.data, self.offered[0] if self.offered else 0)
            if ctx.get(layer.tx_o.valid):
                self.numbers.append(number := ctx.get(read_preamble(layer.tx_o.p.preamble)[1]))
                ctx.set(self.lose, number in self.doomed)
                self.doomed.discard(number)
            if ctx.get(layer.rx_o.valid):
                self.delivered.append(ctx.get(layer.rx_o.p.data))
            if ctx.get(fire(layer.tx_i)):
                self.offered.pop(0)
            await ctx.tick()


@pytest.mark.parametrize("doomed", [(), (HIGHEST,), (0,), (HIGHEST, 0)], ids=str)
def test_a_full_window_crosses_the_wrap(doomed):
    """No answer comes until the window is full. If no frame was lost, one ACK then frees it."""
    loop = Loop(CONFIG)
    sender, first = loop.sender, HIGHEST - 2

    async def bench(ctx):
        for register in sender.number, sender._oldest:  # as after a million frames
            ctx.set(register, first)
        ctx.set(sender.window.newest, first - 1)
        await loop.wait(ctx, 20)
        ctx.set(loop.mute, 1)
        loop.offered, loop.doomed = list(range(12)), set(doomed)
        await loop.wait(ctx, 20)
        assert loop.numbers == [(first + n) & HIGHEST for n in range(CONFIG.store_frames)]
        ctx.set(loop.mute, 0)
        await loop.wait(ctx, 180)
        assert (loop.delivered, ctx.get(sender.waiting)) == (list(range(12)), 0)
        assert ctx.get(loop.layer.counters.llr_tx_replay) == bool(doomed)

    loop.run(bench)


@pytest.mark.parametrize("discards", [True, False])
def test_frames_for_a_dead_link_are_discarded_or_wait(discards):
    loop = Loop(replace(CONFIG, discards=discards))

    async def bench(ctx):
        ctx.set(loop.mute, 1)
        loop.offered = [1, 2, 3]
        await loop.wait(ctx, 95)
        assert len(loop.offered) == 3
        await loop.wait(ctx, 25)
        assert ctx.get(loop.layer.dead) == discards
        ctx.set(loop.mute, 0)
        await loop.wait(ctx, 60)
        loop.offered.append(4)
        await loop.wait(ctx, 10)
        assert loop.delivered == ([4] if discards else [1, 2, 3, 4])
        assert ctx.get(loop.layer.counters.drop_dead_queued) == 3 * discards

    loop.run(bench)


def test_a_window_of_half_the_numbers_is_refused():
    with pytest.raises(ValueError, match="from 1 to 7, not 8"):
        RetrySender(replace(CONFIG, sequence_bits=4, store_frames=8))
