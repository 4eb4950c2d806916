"""Decides which rails are in use."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from .config import LOSS, RailsConfig


class Steward(wiring.Component):
    """Changes the ``plan`` only while no transaction is open.

    A new plan moves blocks to other rails, where a request could overtake an older one.
    """

    up: Signal
    restore: Signal
    losses: Any
    quiet: Signal
    plan: Any

    def __init__(self, config: RailsConfig) -> None:
        self.config = config
        rails = config.rails
        super().__init__(
            {
                "up": In(rails),
                "restore": In(1),
                "losses": In(LOSS).array(rails),
                "quiet": In(rails),
                "plan": Out(config.plan),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        wanted, plan = view(self.config.plan), self.plan
        forgiven = self.up & ~wanted.up | self.restore.replicate(len(self.up))
        m.d.sync += wanted.up.eq(self.up)
        for peer in range(self.config.peers):
            missed = Cat(loss.valid & (loss.peer == peer) for loss in self.losses)
            m.d.sync += wanted.missed[peer].eq((wanted.missed[peer] | missed) & ~forgiven)

        with m.FSM():
            with m.State("leaving"), m.If(~self.quiet.any()):
                m.next = "running"
            with m.State("running"), m.If(wanted.as_value() != plan.as_value()):
                m.d.sync += plan.pause.eq(1)
                m.next = "draining"
            with m.State("draining"), m.If(self.quiet.all()):
                m.d.sync += plan.eq(wanted)
                m.next = "leaving"
        return m
