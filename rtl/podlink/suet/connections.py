"""The static connections: one to each peer."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.ram import Ram
from ..lib.stream import Stream
from ..lib.table import Table, lookup_signature, share
from ..memory.port import PEER_BITS
from .config import SuetEndpointConfig
from .records import Connection, restart_signature
from .wire import PSN_BITS


class Connect(data.Struct):
    """Opens a connection afresh. A ``local_id`` of 0 selects the default ids and flow label."""

    peer: unsigned(PEER_BITS)
    connection: Connection
    first_psn: unsigned(PSN_BITS)


class Connections(wiring.Component):
    """Holds each connection's ids, and walks the other parts through a reopening.

    By default an end's id for a connection is the far XPU's id plus 1, since 0 is never allocated,
    and the flow label is the local id.

    To reopen, it raises ``pause`` until the packer is ``idle``, then serves each ``restart`` in
    turn. ``connect_i`` is ready again once that is done.

    Reset: the defaults are written in ``peers`` cycles, for the ``xpu`` of that time.
    """

    COUNTERS: ClassVar = {"bad_connects": "Connect commands for a peer beyond `peers`, ignored"}

    xpu: Signal
    connect_i: Stream
    lookup: Any
    pause: Signal
    idle: Signal
    restart: Any
    counters: Any

    def __init__(self, config: SuetEndpointConfig, *, readers: int, parts: int) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "xpu": In(PEER_BITS),
                "connect_i": In(stream.Signature(Connect)),
                "lookup": In(lookup_signature(Connection, config.peers)).array(readers),
                "pause": Out(1),
                "idle": In(1),
                "restart": Out(restart_signature(config)).array(parts),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        peers = self.config.peers
        m.submodules.table = table = Ram(
            Connection, peers, readers=len(self.lookup), transparent=True, lut=True
        )
        for lookup, read in zip(self.lookup, table.read, strict=True):
            share(m, read, lookup)

        command = view(Connect)
        peer, row = command.peer[: self.config.peer_bits], table.write.data
        m.d.comb += [table.write.addr.eq(peer), row.eq(command.connection)]
        with m.If(command.connection.local_id == 0):
            m.d.comb += [
                row.local_id.eq(peer + 1),
                row.remote_id.eq(self.xpu + 1),
                row.flow_label.eq(peer + 1),
            ]

        with m.FSM() as fsm:
            with m.State("FILL"):
                m.d.comb += table.write.en.eq(1)
                m.d.sync += peer.eq(peer + 1)
                with m.If(peer == peers - 1):
                    m.next = "IDLE"
            with m.State("IDLE"):
                m.d.comb += self.connect_i.ready.eq(1)
                m.d.sync += command.eq(self.connect_i.payload)
                with m.If(self.connect_i.valid):
                    m.next = "PAUSE"
            with m.State("PAUSE"):
                with m.If(~at_most(command.peer, peers - 1)):
                    m.d.comb += self._events.bad_connects.eq(1)
                    m.next = "IDLE"
                with m.Elif(self.pause & self.idle):
                    m.d.comb += table.write.en.eq(1)
                    m.next = "RESTART0"
            for n, restart in enumerate(self.restart):
                m.d.comb += [restart.p.peer.eq(command.peer), restart.p.psn.eq(command.first_psn)]
                with m.State(f"RESTART{n}"):
                    m.d.comb += restart.valid.eq(1)
                    with m.If(restart.ready):
                        m.next = f"RESTART{n + 1}" if n + 1 < len(self.restart) else "IDLE"
        m.d.sync += self.pause.eq(~fsm.ongoing("IDLE"))
        return m


def load_on_restart(
    m: Module, restart: Stream, table: Table, *, unless: Any = 0, **row: Any
) -> None:
    """Makes ``restart`` load the peer's row of ``table``. Fields that ``row`` omits become 0."""
    m.d.comb += [
        table.load.valid.eq(restart.valid & (unless == 0)),
        table.load.p.addr.eq(restart.p.peer),
        restart.ready.eq(table.load.ready & (unless == 0)),
        *(table.load.p.data[field].eq(value) for field, value in row.items()),
    ]
