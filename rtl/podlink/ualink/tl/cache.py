"""The sender's copy of the address cache."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import encode_one_hot, index_bits
from ...lib.ram import Ram
from .format import REGION_BITS, WAYS


class Lookup(data.Struct):
    valid: unsigned(1)
    row: unsigned(10)
    region: unsigned(REGION_BITS)


class Verdict(data.Struct):
    hit: unsigned(1)  # the partner has the region in ``way``
    load: unsigned(1)  # it has not: the request must tell it to load ``way``
    way: unsigned(2)  # 0 with neither


class SendCache(wiring.Component):
    """Looks up one region in each cycle, and loads it if it is missing.

    A load takes an empty way, or else the ways in turn. There is no bypass: a look-up within two
    cycles of a load into its row neither hits nor loads, and so its request goes uncompressed.
    The same holds for a row beyond ``rows``.

    Latency: ``verdict`` follows ``lookup`` by ``LATENCY`` cycles.
    Reset: the rows are emptied, one in each cycle. Until then nothing hits or loads.
    """

    LATENCY = 2

    lookup: Any
    verdict: Any

    def __init__(self, rows: int) -> None:
        self.rows = rows
        super().__init__({"lookup": In(Lookup), "verdict": Out(Verdict)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        swept = Signal(range(self.rows + 1))
        clean = Signal()
        with m.If(~clean):
            m.d.sync += [swept.eq(swept + 1), clean.eq(swept == self.rows - 1)]

        # Element n belongs to the look-up of n cycles ago.
        rows = _history(m, self.lookup.row[: index_bits(self.rows)], 3)
        regions = _history(m, self.lookup.region, 2)
        asked = Signal()
        m.d.sync += asked.eq(self.lookup.valid & (self.lookup.row < self.rows) & clean)

        verdict = self.verdict
        matches = Signal(WAYS, reset_less=True)
        used = Signal(WAYS, reset_less=True)
        for way in range(WAYS):
            m.submodules[f"way{way}"] = ram = Ram(REGION_BITS + 1, self.rows)
            entry = ram.read[0].data
            m.d.comb += [
                ram.read[0].addr.eq(rows[0]),
                ram.write.en.eq(~clean | verdict.load & (verdict.way == way)),
                ram.write.addr.eq(Mux(clean, rows[2], swept)),
                ram.write.data.eq(Cat(regions[2], clean)),
            ]
            m.d.sync += [matches[way].eq(entry == Cat(regions[1], 1)), used[way].eq(entry[-1])]

        trusted = Signal()
        loaded = Signal()
        stale = verdict.load & (rows[1] == rows[2]) | loaded & (rows[1] == rows[3])
        m.d.sync += [trusted.eq(asked & ~stale), loaded.eq(verdict.load)]

        # Ways fill from 0 up, so the first empty one is where ``used`` ends.
        turn = Signal(range(WAYS))
        victim = Mux(used[-1], turn, encode_one_hot((Cat(1, used) & ~used)[:WAYS]))
        m.d.comb += [
            verdict.hit.eq(trusted & matches.any()),
            verdict.load.eq(trusted & ~matches.any()),
            verdict.way.eq(Mux(trusted, Mux(matches.any(), encode_one_hot(matches), victim), 0)),
        ]
        with m.If(verdict.load & used[-1]):
            m.d.sync += turn.eq(turn + 1)
        return m


def _history(m: Module, value: Value, cycles: int) -> list[Value]:
    values = [value]
    for _ in range(cycles):
        values.append(Signal(len(value), name="earlier", reset_less=True))
        m.d.sync += values[-1].eq(values[-2])
    return values
