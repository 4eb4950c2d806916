"""The control of replay at the transmitter: what each flit is, and its header (6.6)."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.replay import ReplayWindow
from .events import events
from .format import Op
from .rules import (
    ARRIVAL,
    EXPLICIT_EVERY,
    HEADER,
    IGNORE_FLITS,
    NUMBER_BITS,
    NUMBERS,
    PLAN,
    REQUEST_COPIES,
)


class Sender(wiring.Component):
    """Plans each flit, and writes its header once it is known whether it has a payload.

    ``seal`` ends the flit that ``plan`` describes; ``filled`` says that it was open and took
    something. From the next cycle ``header`` is that flit's, and ``plan`` the next flit's. New
    payload needs ``up``. The Acks and requests of ``arrival`` act on the window. Our own
    acknowledge ``received``, or after a pulse on ``ask`` request the flit behind it, at most once
    until ``new_group`` is high with a seal.

    It has no data path and no notion of a beat: a flit may last a single cycle.
    """

    seal: Signal
    filled: Signal
    up: Signal
    new_group: Signal
    arrival: Any
    received: Signal
    ask: Signal
    plan: Any
    header: Any
    outstanding: Signal
    freed: Signal
    events: Any

    def __init__(self, flits: int) -> None:
        self.flits = flits
        self.window = ReplayWindow(NUMBERS, flits)
        self.first = Signal()  # the planned flit is the first of a replay
        self.due = Signal()  # a replay starts at the seal
        self.restart = Signal(NUMBER_BITS)
        super().__init__(
            {
                **dict.fromkeys(("seal", "filled", "up", "new_group", "ask"), In(1)),
                "arrival": In(ARRIVAL),
                "received": In(NUMBER_BITS),
                "plan": Out(PLAN),
                "header": Out(HEADER),
                "outstanding": Out(range(flits + 1)),
                "freed": Out(1),
                "events": events(
                    "replays", "replayed_flits", "tx_buffer_full", "bad_ack", "bad_request"
                ),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.window = window = self.window
        arrival = self.arrival
        intact = arrival.valid & ~arrival.bad
        m.d.comb += [
            window.append.eq(self.seal & self.filled),
            window.ack.eq(intact & (arrival.header.op == Op.ACK)),
            window.request.eq(intact & (arrival.header.op == Op.REQUEST)),
            window.number.eq(arrival.header.number),
            self.outstanding.eq(window.outstanding),
            self.freed.eq(window.freed),
            self.events.bad_ack.eq(window.bad_ack),
        ]
        self._plan(m, self._take_request(m))
        self._write_header(m)
        return m

    def _take_request(self, m: Module) -> Value:
        """High for a request that is to be obeyed, and is no copy of the one before."""
        arrived = Signal()
        ignore = Signal(range(IGNORE_FLITS + 1))
        m.d.sync += arrived.eq(self.arrival.valid)
        listening = ignore[1:] == 0  # this arrival brings the count to 0
        with m.If(self.window.rewind & listening):
            m.d.sync += ignore.eq(IGNORE_FLITS)
        with m.Elif(arrived & (ignore != 0)):
            m.d.sync += ignore.eq(ignore - 1)
        m.d.comb += self.events.bad_request.eq(self.window.bad_request & listening)
        return self.window.rewind & listening

    def _plan(self, m: Module, requested: Value) -> None:
        """Drives ``plan``.

        A replay runs to the newest flit even if an Ack overtakes it. No flit is open meanwhile, so
        nothing overwrites the entries that the Ack freed.
        """
        window = self.window
        first, due, restart = self.first, self.due, self.restart
        is_open = Signal()
        replay = Signal()
        full = Signal()
        cursor = Signal(NUMBER_BITS)
        m.d.comb += [
            self.plan.open.eq(is_open),
            self.plan.replay.eq(replay),
            self.plan.number.eq(Mux(replay, cursor, NUMBERS.after(window.newest))),
            self.events.replays.eq(self.seal & first),
            self.events.replayed_flits.eq(self.seal & replay),
            self.events.tx_buffer_full.eq(self.seal & full),
        ]

        no_room = window.outstanding == Mux(self.filled, self.flits - 1, self.flits)
        with m.If(self.seal):
            m.d.sync += [is_open.eq(0), full.eq(0), first.eq(due), due.eq(0)]
            with m.If(due):
                m.d.sync += [replay.eq(1), cursor.eq(restart)]
            with m.Elif(replay & (cursor != window.newest)):
                m.d.sync += cursor.eq(NUMBERS.after(cursor))
            with m.Else():
                m.d.sync += [replay.eq(0), is_open.eq(self.up & ~no_room), full.eq(no_room)]
        with m.If(requested):
            m.d.sync += [due.eq(1), restart.eq(window.rewind_to)]

    def _write_header(self, m: Module) -> None:
        header = view(HEADER, reset_less=True)
        to_explicit = Signal(range(EXPLICIT_EVERY + 1), init=EXPLICIT_EVERY)
        copies = Signal(range(REQUEST_COPIES + 1))
        missing = Signal(NUMBER_BITS)
        asked_in_group = Signal()
        m.d.comb += self.header.eq(header)

        payload = self.plan.replay | self.filled
        own = Mux(payload, self.plan.number, self.window.newest)
        wanted = Mux(copies == REQUEST_COPIES, NUMBERS.after(self.received), missing)
        with m.If(self.seal):
            m.d.sync += [
                header.payload.eq(payload),
                header.low.eq(own),
                to_explicit.eq(to_explicit - 1),
                asked_in_group.eq(asked_in_group & ~self.new_group),
            ]
            with m.If(self.first | (to_explicit == 1)):
                m.d.sync += [
                    header.op.eq(Mux(self.plan.replay, Op.REPLAYED, Op.EXPLICIT)),
                    header.number.eq(own),
                    to_explicit.eq(EXPLICIT_EVERY),
                ]
            with m.Elif((copies != 0) & (self.new_group | ~asked_in_group)):
                m.d.sync += [header.op.eq(Op.REQUEST), header.number.eq(wanted)]
                m.d.sync += [missing.eq(wanted), copies.eq(copies - 1), asked_in_group.eq(1)]
            with m.Else():
                m.d.sync += [header.op.eq(Op.ACK), header.number.eq(self.received)]
        with m.If(self.ask):
            m.d.sync += copies.eq(REQUEST_COPIES)
