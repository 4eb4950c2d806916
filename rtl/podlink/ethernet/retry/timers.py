"""When the sender of link-level retry tries again, and when it gives up."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .config import DEFAULT_LIMITS, ENDLESS_REPLAYS, RETRY_LIMITS


class RetryTimers(wiring.Component):
    """The replay, data-age and PCS-lost timers, and the count of replays.

    ``waiting`` is high while frames are unacknowledged, ``progress`` when some are acknowledged,
    and ``rewinding`` from the call for a replay to the end of its first frame. ``overdue`` asks for
    a replay and ``hopeless`` for a flush. While the link is not ``up``, the replay timer measures
    how long that lasts, and ``dead`` rises when it ends.

    Latency: a timer of n cycles shows after n + 2. Reset: every timer starts anew.
    """

    limits: Any
    up: Signal
    waiting: Signal
    progress: Signal
    rewinding: Signal
    phy_down: Signal
    overdue: Signal
    hopeless: Signal
    dead: Signal

    def __init__(self) -> None:
        inputs = dict.fromkeys(("up", "waiting", "progress", "rewinding", "phy_down"), In(1))
        outputs = dict.fromkeys(("overdue", "hopeless", "dead"), Out(1))
        super().__init__({"limits": In(RETRY_LIMITS), **inputs, **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        was_up, was_rewinding = Signal(init=1), Signal()
        m.d.sync += [was_up.eq(self.up), was_rewinding.eq(self.rewinding)]
        stuck = self.up & self.waiting & ~self.progress
        timed_out = self._timer(m, "replay_cycles", Mux(self.up, stuck & ~self.rewinding, ~was_up))
        too_old = self._timer(m, "data_age_cycles", stuck)
        lost = self._timer(m, "pcs_lost_cycles", self.up & self.phy_down)

        replays = Signal.like(self.limits.replays)
        most = self._limit(m, "replays")
        spent = Signal()
        m.d.sync += spent.eq((replays >= most) & (most != ENDLESS_REPLAYS))
        with m.If(~stuck):
            m.d.sync += [replays.eq(0), spent.eq(0)]
        with m.Elif(self.rewinding & ~was_rewinding & ~spent):
            m.d.sync += replays.eq(replays + 1)

        expired = timed_out & self.up & was_up
        m.d.comb += [
            self.overdue.eq(expired & ~spent),
            self.hopeless.eq(expired & spent | too_old | lost),
        ]
        m.d.sync += self.dead.eq(timed_out & ~self.up & ~was_up)
        return m

    def _limit(self, m: Module, name: str) -> Value:
        is_set = Signal(name=f"{name}_is_set", reset_less=True)
        m.d.sync += is_set.eq(self.limits[name].any())
        return Mux(is_set, self.limits[name], DEFAULT_LIMITS[name])

    def _timer(self, m: Module, name: str, running: Value) -> Value:
        """High once ``running`` has been high for the limit ``name``, until it falls."""
        left = Signal(signed(len(self.limits[name]) + 1), name=f"{name}_left", reset_less=True)
        limit = self._limit(m, name)
        ran = Signal(name=f"{name}_ran")
        m.d.sync += ran.eq(running)
        with m.If(~ran):
            m.d.sync += left.eq(limit)
        with m.Elif(~left[-1]):  # it counts down past zero, so its sign says when
            m.d.sync += left.eq(left - 1)
        return left[-1] & ran
