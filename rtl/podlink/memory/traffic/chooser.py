"""Picks a run's transactions."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.stream import Stream, fire
from .records import COUNT_BITS, Mix, Pattern, Settings, TrafficGeneratorConfig, job_layout

_SEED_FILL = 0xA5  # keeps the random state from being zero, where it would stay


def _xorshift(state: Value) -> Value:
    """The next state of Marsaglia's 32-bit xorshift generator."""
    state = (state ^ state.shift_left(13))[:32]
    state ^= state.shift_right(17)
    return (state ^ state.shift_left(5))[:32]


class Chooser(wiring.Component):
    """Offers the jobs of a run on ``o``, in three phases, with a wait for ``drained`` after each.

    It writes every block, then offers ``count`` jobs while ``measuring``, then reads every block.
    ``abort`` ends the run early. ``o`` is a register that changes only when it is taken, but its
    ``valid`` falls on ``abort``.
    """

    xpu: Signal
    settings: Any
    start: Signal
    abort: Signal
    drained: Signal
    busy: Signal
    measuring: Signal
    o: Stream

    def __init__(self, config: TrafficGeneratorConfig) -> None:
        self.config = config
        super().__init__(
            {
                "xpu": In(config.xpu_bits),
                "settings": In(Settings),
                "start": In(1),
                "abort": In(1),
                "drained": In(1),
                "busy": Out(1),
                "measuring": Out(1),
                "o": Out(stream.Signature(job_layout(config))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, settings, job = self.config, self.settings, self.o.p
        others = config.xpus - 1
        random = Signal(32, reset_less=True)
        runs = Signal(8)  # part of the stamps, so that an earlier run's data never passes
        hop = Signal(range(max(2, others)), reset_less=True)  # counts round the other XPUs
        block = Signal(range(config.blocks), reset_less=True)
        left = Signal(COUNT_BITS, reset_less=True)
        choosing = Signal()
        filling = Signal()

        def begin(jobs: Any) -> None:
            m.d.sync += [left.eq(jobs), choosing.eq(1), hop.eq(0), block.eq(0)]

        with m.If(fire(self.o)):
            m.d.sync += self.o.valid.eq(0)
        with m.If(choosing & (self.o.ready | ~self.o.valid)):
            m.d.sync += [self.o.valid.eq(1), left.eq(left - 1), choosing.eq(left != 1)]
            m.d.sync += [random.eq(_xorshift(random)), hop.eq(hop + 1)]
            with m.If(hop == others - 1):
                m.d.sync += [hop.eq(0), block.eq(block + 1)]

            at_random = self.measuring & (settings.pattern == Pattern.UNIFORM)
            draw = random[16:19]
            mixed = settings.op == Mix.MIXED
            write = Mux(mixed, draw < 3, settings.op == Mix.WRITE)
            atomic = Mux(mixed, draw >= 6, settings.op == Mix.ATOMIC)
            m.d.sync += [
                job.peer.eq(self._peer(Mux(at_random, (random[20:] * others)[12:], hop))),
                job.block.eq(Mux(self.measuring, random[8:16], block)),
                job.write.eq(Mux(self.measuring, write, filling)),
                job.atomic.eq(self.measuring & atomic),
                job.stamp.eq(random ^ runs),
            ]

        over = ~choosing & ~self.o.valid & self.drained
        with m.If(~self.busy):
            with m.If(self.start):
                seed = Cat(settings.seed, (self.xpu | Const(0, 8))[:8], Const(_SEED_FILL, 8))
                m.d.sync += [self.busy.eq(1), random.eq(seed), runs.eq(runs + 1)]
                with m.If(self._sends()):
                    m.d.sync += filling.eq(1)
                    begin(others * config.blocks)
        with m.Elif(self.abort):
            m.d.sync += [choosing.eq(0), self.o.valid.eq(0), filling.eq(0)]
            with m.If(over):
                m.d.sync += [self.busy.eq(0), self.measuring.eq(0)]
        with m.Elif(over):
            m.d.sync += [filling.eq(0), self.measuring.eq(filling)]
            with m.If(filling):
                begin(settings.count)
            with m.Elif(self.measuring):
                begin(others * config.blocks)
            with m.Else():
                m.d.sync += self.busy.eq(0)
        return m

    def _sends(self) -> Value:
        """Whether the pattern has this XPU send."""
        pattern = self.settings.pattern
        return ~(
            (pattern == Pattern.PAIR) & (self.xpu != 0)
            | (pattern == Pattern.EXCHANGE) & self.xpu[1:].any()
            | (pattern == Pattern.INCAST) & (self.xpu == 0)
        )

    def _peer(self, hop: Value) -> Value:
        """The pattern's one target, or the XPU that is ``hop`` + 1 after this one."""
        pattern, xpus = self.settings.pattern, self.config.xpus
        ahead = self.xpu + hop[: self.config.xpu_bits] + 1
        paired = (pattern == Pattern.PAIR) | (pattern == Pattern.EXCHANGE)
        wrapped = Mux(ahead >= xpus, ahead - xpus, ahead)
        return Mux(paired, ~self.xpu[0], Mux(pattern == Pattern.INCAST, 0, wrapped))
