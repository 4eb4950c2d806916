"""The link's states: DL Fault, DL Idle, DL NOP and DL Up (6.7)."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .events import events
from .ports import DownReason, LinkState

_NOPS_TO_SEND = 10
_CONTROL_FLITS = 4  # in a row: the partner is in DL Idle or DL Fault
_NEED_ENABLE = (DownReason.ACK_TIMEOUT, DownReason.TX_CONTAINMENT, DownReason.RX_CONTAINMENT)
_INPUTS = (
    *("fault", "hold_idle", "control_flit", "data_beat", "seal", "between", "heard"),
    *("restarted", "silent", "timed_out", "tx_contained", "rx_contained"),
)


class LinkStates(wiring.Component):
    """Brings the link up, and takes it down with a ``reason``.

    ``running`` is high in DL NOP and DL Up, and ``up`` in DL Up. After an Ack time-out or
    containment the link stays in DL Idle until ``hold_idle`` has been high. It leaves DL Idle only
    ``between`` two flits.
    """

    fault: Signal
    hold_idle: Signal
    control_flit: Signal
    data_beat: Signal
    seal: Signal
    between: Signal
    heard: Signal
    restarted: Signal
    silent: Signal
    timed_out: Signal
    tx_contained: Signal
    rx_contained: Signal
    state: Any
    reason: Any
    running: Signal
    up: Signal
    events: Any

    def __init__(self) -> None:
        super().__init__(
            {
                **dict.fromkeys(_INPUTS, In(1)),
                "state": Out(LinkState),
                "reason": Out(DownReason),
                "running": Out(1),
                "up": Out(1),
                "events": events("link_downs", "ack_timeouts", "partner_restarts", "silences"),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        locked = Signal()
        with m.Switch(self.state):
            with m.Case(LinkState.FAULT):
                self._enter(m, LinkState.IDLE)
            with m.Case(LinkState.IDLE), m.If(~self.hold_idle & ~locked & self.between):
                self._enter(m, LinkState.NOP)
        with m.If((self.state == LinkState.NOP) & self.heard & self._sent_nops(m)):
            self._enter(m, LinkState.UP)

        causes = {  # of several at once, the last is reported
            DownReason.SILENCE: self.up & self.silent,
            DownReason.PARTNER_RESTART: self.up & self.restarted,
            DownReason.PARTNER_IDLE: self.up & self._partner_idle(m),
            DownReason.DISABLED: self.hold_idle,
            DownReason.FAULT: self.fault,
            DownReason.ACK_TIMEOUT: self.timed_out,
            DownReason.TX_CONTAINMENT: self.tx_contained,
            DownReason.RX_CONTAINMENT: self.rx_contained,
        }
        for reason, cause in causes.items():
            with m.If(self.running & cause):
                self._enter(m, LinkState.IDLE)
                m.d.sync += [self.reason.eq(reason), locked.eq(reason in _NEED_ENABLE)]
        with m.If(self.hold_idle):
            m.d.sync += locked.eq(0)
        with m.If(self.fault):
            self._enter(m, LinkState.FAULT)

        fell = Signal()
        m.d.sync += fell.eq(self.up & Cat(*causes.values()).any())
        m.d.comb += [
            self.events.link_downs.eq(fell),
            self.events.ack_timeouts.eq(fell & (self.reason == DownReason.ACK_TIMEOUT)),
            self.events.partner_restarts.eq(fell & (self.reason == DownReason.PARTNER_RESTART)),
            self.events.silences.eq(fell & (self.reason == DownReason.SILENCE)),
        ]
        return m

    def _enter(self, m: Module, state: LinkState) -> None:
        m.d.sync += [
            self.state.eq(state),
            self.running.eq(state in (LinkState.NOP, LinkState.UP)),
            self.up.eq(state == LinkState.UP),
        ]

    def _sent_nops(self, m: Module) -> Value:
        """A flit has left the pipeline for certain only once the next one is sealed."""
        return _reaches(m, _NOPS_TO_SEND + 1, event=self.seal, clear=~self.running)

    def _partner_idle(self, m: Module) -> Value:
        return _reaches(m, _CONTROL_FLITS, event=self.control_flit, clear=self.data_beat | ~self.up)


def _reaches(m: Module, total: int, *, event: Value, clear: Value) -> Value:
    count = Signal(range(total + 1))
    with m.If(clear):
        m.d.sync += count.eq(0)
    with m.Elif(event & (count != total)):
        m.d.sync += count.eq(count + 1)
    return count == total
