"""Puts an exported core between registers, behind two data pins."""

from collections.abc import Sequence

from amaranth.hdl import Cat, ClockDomain, ClockSignal, Instance, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink_flow.ports import Port

INSTANCE = "core"
_LUT_INPUTS = 4


class Harness(wiring.Component):
    """Drives every input of the Verilog module ``top`` from a register, and registers every output.

    The inputs, reset among them, are a shift register fed by ``serial_in``. The outputs fold into
    ``serial_out`` through a tree of XORs with a register after each, so that no path of the
    harness's own has more than one LUT. A core with several clocks gets the same one on all.
    """

    clk: Signal
    serial_in: Signal
    serial_out: Signal

    def __init__(self, top: str, ports: Sequence[Port]) -> None:
        self.top = top
        self.ports = ports
        super().__init__({"clk": In(1), "serial_in": In(1), "serial_out": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = ClockDomain(reset_less=True)
        m.d.comb += ClockSignal().eq(self.clk)

        inputs = {"rst": Signal(name="rst")}
        inputs |= {p.name: Signal(p.width, name=p.name) for p in self.ports if p.is_input}
        clocks = ["clk", *(name for name in inputs if name.endswith("_clk"))]
        inputs = {name: signal for name, signal in inputs.items() if name not in clocks}
        outputs = {p.name: Signal(p.width, name=p.name) for p in self.ports if not p.is_input}
        m.submodules[INSTANCE] = Instance(
            self.top,
            *(("i", name, self.clk) for name in clocks),
            *(("i", name, signal) for name, signal in inputs.items()),
            *(("o", name, signal) for name, signal in outputs.items()),
        )

        # The pins are at the edge of the die; spare registers let the core lie anywhere.
        chain = Cat(Signal(3, name="lead_in"), *inputs.values())
        m.d.sync += chain.eq(Cat(self.serial_in, chain))

        level = Cat(*(Signal(len(s), name=f"{name}_captured") for name, s in outputs.items()))
        m.d.sync += level.eq(Cat(*outputs.values()))
        while len(level) > 1:
            groups = [level[n : n + _LUT_INPUTS] for n in range(0, len(level), _LUT_INPUTS)]
            level = Signal(len(groups), name="folded")
            m.d.sync += level.eq(Cat(*(group.xor() for group in groups)))

        lead_out = Signal(3)
        m.d.sync += lead_out.eq(Cat(level, lead_out))
        m.d.comb += self.serial_out.eq(lead_out[-1])
        return m
