"""A table of state in RAM, with one row for each peer or queue."""

from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .bits import index_bits
from .ram import Ram
from .stream import Stream


def lookup_signature(shape: Any, rows: int) -> wiring.Signature:
    """A read port, from the reader's side: ``data`` is the row that ``addr`` named a cycle ago."""
    return wiring.Signature({"addr": Out(index_bits(rows)), "data": In(shape)})


class Table(wiring.Component):
    """A transparent RAM that clears itself.

    A reader that holds its ``addr`` sees each write in the next cycle, so it can read, modify and
    write a row in every cycle without a bypass of its own. ``load`` is a second way to write, which
    waits for a cycle that ``write`` leaves free.

    Reset: the rows are zeroed, one per cycle. Then ``ready`` rises; until then nothing may write.
    """

    write: Any
    read: Any
    load: Stream
    ready: Signal

    def __init__(self, shape: Any, rows: int, *, readers: int = 1) -> None:
        self.rows = rows
        self.ram = Ram(shape, rows, readers=readers, transparent=True, lut=True)
        row = data.StructLayout({"addr": index_bits(rows), "data": shape})
        super().__init__(
            {
                "write": self.ram.signature.members["write"],
                "read": In(lookup_signature(shape, rows)).array(readers),
                "load": In(stream.Signature(row)),
                "ready": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = self.ram
        for outer, inner in zip(self.read, ram.read, strict=True):
            m.d.comb += [inner.addr.eq(outer.addr), outer.data.eq(inner.data)]

        def store(enable: Any, addr: Any, row: Any) -> None:
            m.d.comb += [ram.write.en.eq(enable), ram.write.addr.eq(addr), ram.write.data.eq(row)]

        cleared = Signal(index_bits(self.rows))
        with m.If(~self.ready):
            store(1, cleared, 0)
            m.d.sync += [cleared.eq(cleared + 1), self.ready.eq(cleared == self.rows - 1)]
        with m.Elif(self.write.en):
            store(1, self.write.addr, self.write.data)
        with m.Else():
            store(self.load.valid, self.load.p.addr, self.load.p.data)
            m.d.comb += self.load.ready.eq(1)
        return m


def share(m: Module, table_port: Any, lookup: Any) -> None:
    """Joins a table's read port to a lookup port."""
    m.d.comb += [table_port.addr.eq(lookup.addr), lookup.data.eq(table_port.data)]
