"""Models of the vendors' clock and I/O primitives, as far as the tops use them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import ClockDomain, Const, Module, Signal

from ..pll import ECP5_OUTPUTS, PllOutput
from .pads import Pads


@dataclass(frozen=True)
class Cell:
    """An instance of a primitive."""

    ports: Mapping[str, Any]
    parameters: Mapping[str, Any]

    def __getitem__(self, port: str) -> Any:
        return self.ports[port]


def _domain(m: Module, name: str, clock: Any, edge: Any = "pos") -> None:
    domain: Any = ClockDomain(name, clk_edge=edge, reset_less=True, local=True)
    m.domains += domain
    m.d.comb += domain.clk.eq(clock)


def _input(m: Module, cell: Cell, pads: Pads) -> None:
    m.d.comb += cell["O"].eq(pads.read(cell["I"]))


def _output(m: Module, cell: Cell, pads: Pads) -> None:
    m.d.comb += pads.drive(cell["O"]).eq(cell["I"] & ~cell["T"])


def _bidirectional(m: Module, cell: Cell, pads: Pads) -> None:
    pin = cell["B"]
    m.d.comb += [pads.drive(pin, "_o").eq(cell["I"]), pads.drive(pin, "_oe").eq(~cell["T"])]
    m.d.comb += cell["O"].eq(pads.read(pin, "_i") & cell["T"] | cell["I"] & ~cell["T"])


def _ice40_io(m: Module, cell: Cell, pads: Pads) -> None:
    kind, pin = Const.cast(cell.parameters["PIN_TYPE"]).value, cell["PACKAGE_PIN"]
    if kind == 0b0000_01:
        level = cell.ports.get("D_IN_0", cell.ports.get("GLOBAL_BUFFER_OUTPUT"))
        m.d.comb += level.eq(pads.read(pin))  # pyright: ignore[reportOptionalMemberAccess]
    elif kind == 0b1010_01 and "D_IN_0" not in cell.ports:
        m.d.comb += pads.drive(pin).eq(cell["D_OUT_0"] & cell["OUTPUT_ENABLE"])
    else:
        raise ValueError("the model of SB_IO is a plain input or a plain output")


def _wire(source: str, sink: str) -> "Model":
    def model(m: Module, cell: Cell, pads: Pads) -> None:
        m.d.comb += cell[sink].eq(cell[source])

    return model


def _register(clock: str) -> "Model":
    def model(m: Module, cell: Cell, pads: Pads) -> None:
        state = Signal()
        _domain(m, "rising", cell[clock])
        m.d.rising += state.eq(cell["D"])
        m.d.comb += cell["Q"].eq(state)

    return model


def _preset_register(m: Module, cell: Cell, pads: Pads) -> None:
    domain: Any = ClockDomain("preset", async_reset=True, local=True)
    m.domains += domain
    state = Signal(init=1)
    m.d.preset += state.eq(cell["D"])
    m.d.comb += [domain.clk.eq(cell["C"]), domain.rst.eq(cell["PRE"]), cell["Q"].eq(state)]


def _ddr_input(m: Module, cell: Cell, pads: Pads) -> None:
    """At a rising edge, gives what the last rising edge saw and then the falling one."""
    _domain(m, "rising", cell["SCLK"])
    _domain(m, "falling", cell["SCLK"], "neg")
    at_rise, at_fall, q0, q1 = (Signal(name=name) for name in ("at_rise", "at_fall", "q0", "q1"))
    m.d.rising += [at_rise.eq(cell["D"]), q0.eq(at_rise), q1.eq(at_fall)]
    m.d.falling += at_fall.eq(cell["D"])
    m.d.comb += [cell["Q0"].eq(q0), cell["Q1"].eq(q1)]


def _ddr_output(m: Module, cell: Cell, pads: Pads) -> None:
    """Gives D0 while the clock is high and D1 while it is low, two cycles after it took them."""
    _domain(m, "rising", cell["SCLK"])
    _domain(m, "falling", cell["SCLK"], "neg")
    d0, d1 = Signal(2), Signal(3)
    m.d.rising += [d0.eq(d0 << 1 | cell["D0"]), d1.eq(d1 << 1 | cell["D1"])]
    # A register for each edge, since a multiplexer that the clock steers would glitch.
    rise, fall = Signal(), Signal()
    m.d.rising += rise.eq(d0[-1] ^ fall)
    m.d.falling += fall.eq(d1[-1] ^ rise)
    m.d.comb += cell["Q"].eq(rise ^ fall)


def _pll(m: Module, pads: Pads, locked: Any, outputs: list[tuple[Any, PllOutput]]) -> None:
    m.d.comb += locked.eq(pads.input("pll_locked", 1))
    m.d.comb += [output.eq(pads.clock(output, clock)) for output, clock in outputs]


def _ice40_pll(m: Module, cell: Cell, pads: Pads) -> None:
    p = cell.parameters
    mhz = pads.oscillator_mhz * (p["DIVF"] + 1) / (p["DIVR"] + 1) / 2 ** p["DIVQ"]
    _pll(m, pads, cell["LOCK"], [(cell["PLLOUTGLOBAL"], PllOutput(mhz))])


def _ecp5_pll(m: Module, cell: Cell, pads: Pads) -> None:
    p = cell.parameters
    vco = pads.oscillator_mhz / p["CLKI_DIV"] * p["CLKFB_DIV"] * p["CLKOP_DIV"]
    outputs = []
    for name in filter(cell.ports.__contains__, ECP5_OUTPUTS):
        divider = p[f"{name}_DIV"]
        lag = p[f"{name}_CPHASE"] - (divider - 1) + p[f"{name}_FPHASE"] / 8
        outputs.append((cell[name], PllOutput(vco / divider, 360 * lag / divider)))
    _pll(m, pads, cell["LOCK"], outputs)


def _xc7_pll(m: Module, cell: Cell, pads: Pads) -> None:
    p = cell.parameters
    vco = pads.oscillator_mhz / p["DIVCLK_DIVIDE"] * p["CLKFBOUT_MULT"]
    names = [name for name in cell.ports if name.startswith("CLKOUT")]
    outputs = [(cell[n], PllOutput(vco / p[f"{n}_DIVIDE"], p[f"{n}_PHASE"])) for n in names]
    _pll(m, pads, cell["LOCKED"], outputs)


Model = Callable[[Module, Cell, Pads], None]

MODELS: dict[str, Model] = {
    # iCE40
    "SB_IO": _ice40_io,
    "SB_GB_IO": _ice40_io,
    "SB_PLL40_CORE": _ice40_pll,
    "SB_PLL40_PAD": _ice40_pll,
    # ECP5
    "IB": _input,
    "OBZ": _output,
    "BB": _bidirectional,
    "DELAYG": _wire("A", "Z"),
    "FD1S3AX": _register("CK"),
    "IFS1P3DX": _register("SCLK"),
    "OFS1P3DX": _register("SCLK"),
    "IDDRX1F": _ddr_input,
    "ODDRX1F": _ddr_output,
    "EHXPLLL": _ecp5_pll,
    # Xilinx 7 series
    "IBUF": _input,
    "IBUFDS": _input,
    "OBUFT": _output,
    "BUFG": _wire("I", "O"),
    "FDPE": _preset_register,
    "PLLE2_BASE": _xc7_pll,
}
