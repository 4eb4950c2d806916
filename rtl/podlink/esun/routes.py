"""The switch's static route table, and the part that programs it.

The table is direct-mapped: an address's low bits pick its row, and the row holds the rest of the
address, so a match is exact. Every port looks up a copy of its own.
"""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import view
from podlink.lib.counters import count, counter_layout
from podlink.lib.ram import Ram
from podlink.lib.stream import Stream, fire

from .config import SwitchConfig


def route_signature(config: SwitchConfig) -> stream.Signature:
    """Writes to the table. Several bits in ``ports`` make a group, and none removes the route."""
    fields = {"address": config.network.address_bits, "ports": config.ports}
    return stream.Signature(data.StructLayout(fields))


def row_layout(config: SwitchConfig) -> data.StructLayout:
    """A row of the table. ``members`` counts the bits in ``ports``."""
    return data.StructLayout(
        {"tag": config.tag_bits, "ports": config.ports, "members": range(config.ports + 1)}
    )


def update_layout(config: SwitchConfig) -> data.StructLayout:
    """What keeps the copies alike. Until ``loaded``, they hold nothing of use."""
    return data.StructLayout(
        {"valid": 1, "index": config.index_bits, "row": row_layout(config), "loaded": 1}
    )


def default_row(m: Module, config: SwitchConfig, index: Value) -> Any:
    """Row ``index`` as it is after reset: XPU n is at port n."""
    row = view(row_layout(config), name="default_row")
    m.d.comb += [
        row.tag.eq(config.network.address_base >> config.index_bits),
        row.ports.eq(Cat(index == port for port in range(config.ports))),
        row.members.eq(row.ports.any()),
    ]
    return row


class RouteWriter(wiring.Component):
    """Checks each write on ``i`` against its own copy of the table, and passes it on as ``update``.

    Latency: a write is counted, and reaches the copies, 4 cycles after it is taken.
    Throughput: 1 write in 4 cycles.
    Reset: it loads the default routes, one row per cycle, and takes no write meanwhile.
    """

    COUNTERS: ClassVar = {
        "routes_written": "writes that set or removed a route",
        "routes_refused_conflict": "writes refused because another address has the row",
        "routes_refused_multicast": "writes refused because the address is a group address",
    }

    i: Stream
    update: Any
    counters: Any

    def __init__(self, config: SwitchConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(route_signature(config)),
                "update": Out(update_layout(config)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, update = self.config, self.update
        m.submodules.table = table = Ram(row_layout(config), config.table_entries)
        request = view(self.i.payload.shape(), name="request", reset_less=True)
        present = view(row_layout(config), name="present", reset_less=True)
        conflict = Signal()
        multicast = config.network.is_group(request.address)
        m.d.comb += [
            table.write.en.eq(update.valid),
            table.write.addr.eq(update.index),
            table.write.data.eq(update.row),
            table.read[0].addr.eq(self.i.p.address),
        ]
        m.d.sync += [update.valid.eq(0), present.eq(table.read[0].data)]

        with m.FSM():
            with m.State("LOAD"):
                self._load_defaults(m)
            with m.State("IDLE"):
                m.d.sync += update.loaded.eq(1)
                m.d.comb += self.i.ready.eq(update.loaded)
                with m.If(fire(self.i)):
                    m.d.sync += request.eq(self.i.payload)
                    m.next = "READ"
            with m.State("READ"):  # the RAM's output is too slow to be compared at once
                m.next = "CHECK"
            with m.State("CHECK"):
                tag = request.address[config.index_bits :]
                taken = present.ports.any() & (present.tag != tag)
                m.d.sync += [
                    conflict.eq(taken & ~multicast),
                    update.valid.eq(~taken & ~multicast),
                    update.index.eq(request.address),
                    update.row.tag.eq(tag),
                    update.row.ports.eq(request.ports),
                    update.row.members.eq(sum(request.ports)),
                ]
                m.next = "WRITE"
            with m.State("WRITE"):  # the next check must see this row
                count(m, self.counters.routes_written, update.valid)
                count(m, self.counters.routes_refused_conflict, conflict)
                count(m, self.counters.routes_refused_multicast, multicast)
                m.next = "IDLE"
        return m

    def _load_defaults(self, m: Module) -> None:
        index = Signal(self.config.index_bits)
        m.d.sync += [
            index.eq(index + 1),
            self.update.valid.eq(1),
            self.update.index.eq(index),
            self.update.row.eq(default_row(m, self.config, index)),
        ]
        with m.If(index.all()):
            m.next = "IDLE"
