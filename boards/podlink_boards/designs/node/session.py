"""Agrees with the peer on when the connection is open."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import view
from podlink.lib.counters import count, counter_layout
from podlink.lib.stream import Stream, fire

from .hello import State

PATIENCE = 4
"""Hello intervals without a word from the peer, after which it counts as gone."""

DRAIN_INTERVALS = 2
"""The least time in ``CLOSED``, for the port to work off and send what it has received."""


class Session(wiring.Component):
    """A three-way handshake, in which each end repeats its state every ``interval`` cycles.

    SUE-T's connections are static: both ends must restart one while neither uses it. So whatever
    goes wrong leads to ``CLOSED``, and the peer follows. Once the user is ``idle``, ``restart`` has
    the endpoint begin again at PSN 0, and ``open`` rises when the peer is known to have done so.
    Hellos keep their place among the other frames, so none of an earlier connection arrives later.

    ``lost`` reports a transaction that could not be delivered.
    """

    COUNTERS: ClassVar = {"opened": "times that the connection was opened"}

    link_up: Signal
    idle: Signal
    lost: Signal
    restart: Stream
    say: Stream
    heard: Stream
    open: Signal
    counters: Any

    def __init__(self, interval: int) -> None:
        self.interval = interval
        super().__init__(
            {
                "link_up": In(1),
                "idle": In(1),
                "lost": In(1),
                "restart": Out(stream.Signature(0)),
                "say": Out(stream.Signature(State)),
                "heard": In(stream.Signature(State, always_ready=True)),
                "open": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        state = view(State)
        m.d.comb += [self.open.eq(state == State.OPEN), self.say.payload.eq(state)]

        timer = Signal(range(self.interval))
        waited = Signal(range(PATIENCE + 1))  # intervals in this state, or since the last hello
        m.d.sync += timer.eq(timer + 1)
        with m.If(fire(self.say)):
            m.d.sync += self.say.valid.eq(0)
        with m.If(timer == self.interval - 1):
            m.d.sync += [timer.eq(0), waited.eq(waited + (waited != PATIENCE))]
            m.d.sync += self.say.valid.eq(self.link_up)

        def enter(new: State) -> None:
            m.d.sync += [state.eq(new), timer.eq(0), waited.eq(0), self.say.valid.eq(self.link_up)]
            if new == State.OPEN:
                count(m, self.counters.opened)

        def peer_is(*states: State) -> Any:
            return self.heard.valid & self.heard.payload.as_value().matches(*states)

        with m.If(self.heard.valid & (state != State.CLOSED)):
            m.d.sync += waited.eq(0)
        gone = ~self.link_up | (waited == PATIENCE) | peer_is(State.CLOSED)

        with m.Switch(state):
            with m.Case(State.CLOSED):
                self._restart(m, self.idle & self.link_up & (waited >= DRAIN_INTERVALS), enter)
            with m.Case(State.READY):
                with m.If(~self.idle):
                    enter(State.CLOSED)
                with m.Elif(self.link_up & peer_is(State.READY)):
                    enter(State.HEARD)
                with m.Elif(self.link_up & peer_is(State.HEARD)):
                    enter(State.OPEN)
            with m.Case(State.HEARD):
                with m.If(gone | ~self.idle):
                    enter(State.CLOSED)
                with m.Elif(peer_is(State.HEARD, State.OPEN)):
                    enter(State.OPEN)
            with m.Case(State.OPEN), m.If(gone | self.lost | peer_is(State.READY)):
                enter(State.CLOSED)
        return m

    def _restart(self, m: Module, drained: Any, enter: Any) -> None:
        """``restart.ready`` falls while the endpoint works, and rises again when it is done."""
        working = Signal()
        with m.If(self.restart.valid):
            m.d.sync += [self.restart.valid.eq(~self.restart.ready), working.eq(self.restart.ready)]
        with m.Elif(working):
            with m.If(self.restart.ready):
                m.d.sync += working.eq(0)
                enter(State.READY)
        with m.Elif(drained):
            m.d.sync += self.restart.valid.eq(1)
