"""SUE's static connections: one for each peer and channel."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, view
from ..lib.counters import count, counter_layout
from ..lib.stream import Stream, fire
from ..lib.table import Table, lookup_signature, share
from ..memory.port import PEER_BITS
from .config import SueEndpointConfig
from .wire import PSN_BITS


class Connect(data.Struct):
    """Opens all the connections to a peer afresh, in both directions."""

    peer: unsigned(PEER_BITS)
    first_psn: unsigned(PSN_BITS)


def failures() -> stream.Signature:
    """Names each peer whose connection fails."""
    return stream.Signature(data.StructLayout({"peer": PEER_BITS}), always_ready=True)


class Connections(wiring.Component):
    """Remembers which connections have ``expired``, and walks the other parts through a reopening.

    To reopen, it raises ``pause`` until the packer is ``idle``, then serves each ``restart`` in
    turn. ``connect_i`` is ready again once that is done.

    Reset: no connection has failed, after ``peers`` cycles.
    """

    COUNTERS: ClassVar = {
        "connections_failed": "Connections whose retries ran out",
        "bad_connects": "Connect commands for a peer beyond `peers`, ignored",
    }

    connect_i: Stream
    expired: Any
    failed_o: Any
    has_failed: Any
    pause: Signal
    idle: Signal
    restart: Any
    counters: Any

    def __init__(self, config: SueEndpointConfig, *, parts: int) -> None:
        self.config = config
        peers = stream.Signature(data.StructLayout({"peer": config.peer_bits}))
        super().__init__(
            {
                "connect_i": In(stream.Signature(Connect)),
                "expired": In(peers).array(config.channels),
                "failed_o": Out(failures()).array(config.channels),
                "has_failed": In(lookup_signature(1, config.peers)).array(config.channels),
                "pause": Out(1),
                "idle": In(1),
                "restart": Out(config.packer.restart).array(parts),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        command = view(Connect, reset_less=True)
        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.connect_i.ready.eq(1)
                m.d.sync += command.eq(self.connect_i.payload)
                with m.If(self.connect_i.valid):
                    m.next = "PAUSE"
            with m.State("PAUSE"):
                with m.If(~at_most(command.peer, self.config.peers - 1)):
                    count(m, self.counters.bad_connects)
                    m.next = "IDLE"
                with m.Elif(self.pause & self.idle):
                    m.next = "RESTART0"
            for n, restart in enumerate(self.restart):
                m.d.comb += [
                    restart.p.peer.eq(command.peer),
                    restart.p.number.eq(command.first_psn),
                ]
                with m.State(f"RESTART{n}"):
                    m.d.comb += restart.valid.eq(1)
                    with m.If(restart.ready):
                        m.next = f"RESTART{n + 1}" if n + 1 < len(self.restart) else "FORGIVE"
            with m.State("FORGIVE"):
                m.next = "IDLE"
        m.d.sync += self.pause.eq(~fsm.ongoing("IDLE"))

        forgives = fsm.ongoing("FORGIVE")
        for vc, (expired, failed) in enumerate(zip(self.expired, self.failed_o, strict=True)):
            m.submodules[f"failed{vc}"] = table = Table(1, self.config.peers)
            share(m, table.read[0], self.has_failed[vc])
            m.d.sync += [failed.valid.eq(fire(expired)), failed.p.peer.eq(expired.p.peer)]
            m.d.comb += [
                table.write.en.eq(forgives),
                table.write.addr.eq(command.peer),
                table.load.valid.eq(expired.valid),
                table.load.p.addr.eq(expired.p.peer),
                table.load.p.data.eq(1),
                expired.ready.eq(table.load.ready),
            ]
        total = self.counters.connections_failed
        m.d.sync += total.eq(total + sum(each.valid for each in self.failed_o))
        return m
