"""The one RAM that every core instantiates."""

from types import SimpleNamespace
from typing import Any

from amaranth.hdl import Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from .bits import index_bits, named

SHALLOW = 64
"""Tools build a RAM of up to this many words from LUTs.

A deeper one gets a bypass outside its array, since not every tool is right about a block RAM's.
"""


class Ram(wiring.Component):
    """One write port and ``readers`` synchronous read ports.

    A deep RAM is inferred as block RAM. ``block`` asks for that at any depth.

    Latency: ``read[n].data`` follows ``read[n].addr`` by 1 cycle, and holds while ``en`` is low.
    ``en`` is high unless driven. Reading the word that is being written gives undefined data,
    unless the RAM is ``transparent``: then it gives the new word.
    With ``lut``, a shallow RAM is read behind a registered address. That is transparent without
    a bypass, but the data is slower, and follows writes even while ``en`` is low.
    With ``lanes``, ``write.en`` has a bit for each of that many equal parts of a word.
    A platform with ``get_ram`` supplies the arrays, one for each reader. An ``EnableInserter``
    does not reach those, so never put a RAM inside one.
    Reset: none. A word is undefined until it is written.
    """

    write: Any
    read: Any

    def __init__(
        self,
        shape: Any,
        depth: int,
        *,
        readers: int = 1,
        transparent: bool = False,
        lanes: int = 1,
        block: bool = False,
        lut: bool = False,
    ) -> None:
        if transparent and lanes > 1:
            raise ValueError("a transparent RAM is written in whole words")
        if lut and lanes > 1:
            raise ValueError("a RAM of LUTs is written in whole words")
        if block and lut:
            raise ValueError("a RAM is built from block RAM or from LUTs, not both")
        self.width = Shape.cast(shape).width
        self.depth = max(2, depth)
        self.transparent, self.block = transparent, block
        self.lut = lut and self.depth <= SHALLOW
        addr = Out(index_bits(depth))
        write = wiring.Signature({"en": Out(lanes), "addr": addr, "data": Out(shape)})
        read = wiring.Signature({"en": Out(1, init=1), "addr": addr, "data": In(shape)})
        super().__init__({"write": In(write), "read": In(read).array(readers)})

    def elaborate(self, platform: object) -> Module:
        if hasattr(platform, "get_ram"):
            return self._from_macros(platform)
        m = Module()
        see_through = self.transparent and self.depth <= SHALLOW and not self.block
        attrs = {} if see_through or self.lut else {"no_rw_check": "1"}
        if self.block:
            attrs["ram_style"] = "block"
        m.submodules.array = array = memory.Memory(
            shape=self.width, depth=self.depth, init=[], attrs=attrs
        )
        lanes = len(self.write.en)
        write = array.write_port(granularity=self.width // lanes if lanes > 1 else None)
        m.d.comb += [
            write.en.eq(self.write.en),
            write.addr.eq(self.write.addr),
            write.data.eq(self.write.data),
        ]
        for port in self.read:
            if self.lut:
                read = array.read_port(domain="comb")
                addr = Signal.like(port.addr, reset_less=True)
                with m.If(port.en):
                    m.d.sync += addr.eq(port.addr)
                m.d.comb += [read.addr.eq(addr), port.data.eq(read.data)]
                continue
            read = array.read_port(transparent_for=[write] if see_through else [])
            m.d.comb += [read.en.eq(port.en), read.addr.eq(port.addr)]
            word = read.data
            if self.transparent and not see_through:
                word = self._bypassed(m, port, word)
            m.d.comb += port.data.eq(word)
        return m

    def _from_macros(self, platform: Any) -> Module:
        """A macro gives undefined data in a collision, and cannot be read without a clock."""
        m = Module()
        write = SimpleNamespace(
            en=self.write.en, addr=self.write.addr, data=Value.cast(self.write.data)
        )
        for n, port in enumerate(self.read):
            read = SimpleNamespace(en=port.en, addr=port.addr, data=Signal(self.width, name="word"))
            if self.lut:
                held = Signal.like(port.addr, reset_less=True)
                read.en, read.addr = Const(1), named(m, Mux(port.en, port.addr, held), "addr")
                m.d.sync += held.eq(read.addr)
            m.submodules[f"array{n}"] = platform.get_ram(self.depth, write, read)
            bypass = self.transparent or self.lut
            m.d.comb += port.data.eq(self._bypassed(m, read, read.data) if bypass else read.data)
        return m

    def _bypassed(self, m: Module, port: Any, word: Value) -> Value:
        """``word``, or what was written to its address as it was read.

        The addresses are compared behind registers, in the shadow of the array's slow output.
        """
        wrote, written = Signal(reset_less=True), Signal(self.width, reset_less=True)
        write_addr, read_addr = (Signal.like(port.addr, reset_less=True) for _ in range(2))
        with m.If(port.en):
            m.d.sync += [
                wrote.eq(self.write.en),
                written.eq(self.write.data),
                write_addr.eq(self.write.addr),
                read_addr.eq(port.addr),
            ]
        return Mux(wrote & (write_addr == read_addr), written, word)
