"""The PLLs of the iCE40, the ECP5 and the Xilinx 7 series: their dividers and their primitives."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Instance, IOPort, Module, Signal

from podlink_flow.errors import InputError

from .families import family_of

TOLERANCE = 0.01
"""How far a clock may be from what was asked for. An iCE40 makes 50.25 MHz of 12."""

PLL_PADS = {("iCE40UP5K", "SG48", "35"), ("iCE40UP3K", "SG48", "35")}
"""Pins whose input buffer the device's only PLL takes over, so that the pad itself must feed it."""

ECP5_OUTPUTS = ("CLKOS", "CLKOS2", "CLKOS3")  # CLKOP is the feedback
_OUTPUT_COUNTS = {"ice40": 1, "ecp5": len(ECP5_OUTPUTS), "xc7": 6}


@dataclass(frozen=True)
class PllOutput:
    """A clock. ``phase`` is how far it lags, in degrees."""

    mhz: float
    phase: float = 0


@dataclass(frozen=True)
class _Limits:
    """The dividers that a PLL offers, and the MHz of its detector, oscillator and outputs."""

    reference: Iterable[int]
    feedback: Iterable[int]
    output: Iterable[int]
    detector: tuple[float, float]
    vco: tuple[float, float]
    rates: tuple[float, float]


_LIMITS = {
    "ice40": _Limits(
        range(1, 17), range(1, 129), (2, 4, 8, 16, 32, 64), (10, 133), (533, 1066), (16, 275)
    ),
    "ecp5": _Limits(
        range(1, 129), range(1, 129), range(1, 129), (10, 400), (400, 800), (3.125, 400)
    ),
    "xc7": _Limits(range(1, 57), range(2, 65), range(1, 129), (19, 450), (800, 1600), (6.25, 800)),
}


@dataclass(frozen=True)
class Dividers:
    """Output n runs at ``input_mhz / reference * feedback / outputs[n]``."""

    input_mhz: float
    reference: int
    feedback: int
    outputs: tuple[int, ...]

    @property
    def vco_mhz(self) -> float:
        return self.input_mhz / self.reference * self.feedback


def has_pll(platform: Any) -> bool:
    """Whether podlink knows a PLL that takes the platform's clock."""
    family = family_of(platform)
    if family is None or (platform.default_clk, 0) not in platform.resources:
        return False
    return platform.default_clk_frequency / 1e6 >= _LIMITS[family.name].detector[0]


def choose_dividers(family: str, input_mhz: float, wanted: list[float]) -> Dividers:
    """The most exact dividers; of equals, those with the fastest detector, which jitters least."""
    limits = _LIMITS[family]
    if len(wanted) > _OUTPUT_COUNTS[family]:
        raise InputError(
            f"the design needs {len(wanted)} clocks, and this PLL has {_OUTPUT_COUNTS[family]}"
        )
    choices: list[tuple[tuple[float, ...], Dividers]] = []
    for reference in limits.reference:
        if not limits.detector[0] <= input_mhz / reference <= limits.detector[1]:
            continue
        for feedback in limits.feedback:
            vco = input_mhz / reference * feedback
            if limits.vco[0] <= vco <= limits.vco[1]:
                usable = [d for d in limits.output if limits.rates[0] <= vco / d <= limits.rates[1]]
                best = [min((abs(vco / d / mhz - 1), d) for d in usable) for mhz in wanted]
                dividers = Dividers(input_mhz, reference, feedback, tuple(d for _, d in best))
                off_centre = abs(vco - sum(limits.vco) / 2)
                choices.append(((round(max(best)[0], 9), reference, off_centre), dividers))
    problem = f"the PLL cannot make {_list(wanted)} MHz from the board's {input_mhz:g} MHz"
    if not choices:
        raise InputError(problem)
    (error, *_), dividers = min(choices, key=lambda choice: choice[0])
    if error > TOLERANCE:
        nearest = [dividers.vco_mhz / divider for divider in dividers.outputs]
        raise InputError(f"{problem}; the nearest is {_list(nearest)}")
    return dividers


def add_pll(
    m: Module, family: str, source: Any, input_mhz: float, outputs: Mapping[str, PllOutput]
) -> tuple[dict[str, Signal], Signal]:
    """Adds a PLL that ``source`` feeds. Returns its clocks by name, and whether it is locked."""
    dividers = choose_dividers(family, input_mhz, [output.mhz for output in outputs.values()])
    clocks = {name: Signal(name=f"{name}_clock") for name in outputs}
    locked = Signal(name="pll_locked")
    taps = list(zip(clocks.values(), dividers.outputs, outputs.values(), strict=True))
    m.submodules.pll = _PRIMITIVES[family](m, dividers, source, locked, taps)
    return clocks, locked


_Taps = list[tuple[Signal, int, PllOutput]]


def _ice40(m: Module, dividers: Dividers, source: Any, locked: Signal, taps: _Taps) -> Instance:
    ((clock, divider, _),) = taps
    detector = dividers.input_mhz / dividers.reference
    on_pad = isinstance(source, IOPort)
    return Instance(
        "SB_PLL40_PAD" if on_pad else "SB_PLL40_CORE",
        ("i", "PACKAGEPIN" if on_pad else "REFERENCECLK", source),
        p_FEEDBACK_PATH="SIMPLE",
        p_DIVR=dividers.reference - 1,
        p_DIVF=dividers.feedback - 1,
        p_DIVQ=divider.bit_length() - 1,
        p_FILTER_RANGE=1 + sum(detector >= edge for edge in (17, 26, 44, 66, 101)),
        i_RESETB=1,
        i_BYPASS=0,
        o_PLLOUTGLOBAL=clock,
        o_LOCK=locked,
    )


def _ecp5(m: Module, dividers: Dividers, source: Any, locked: Signal, taps: _Taps) -> Instance:
    feedback = Signal(name="pll_feedback")
    pins = [("CLKOP", feedback, dividers.feedback, 0.0)]
    for name, (clock, divider, output) in zip(ECP5_OUTPUTS, taps, strict=False):
        pins.append((name, clock, divider, output.phase))
    ports: dict[str, Any] = {}
    for name, clock, divider, phase in pins:
        # In eighths of the oscillator's period. A coarse phase of divider - 1 is no shift.
        coarse, fine = divmod(round(phase % 360 / 360 * divider * 8), 8)
        ports |= {f"p_{name}_ENABLE": "ENABLED", f"p_{name}_DIV": divider, f"o_{name}": clock}
        ports |= {f"p_{name}_CPHASE": divider - 1 + coarse, f"p_{name}_FPHASE": fine}
    return Instance(
        "EHXPLLL",
        a_ICP_CURRENT="12",
        a_LPF_RESISTOR="8",
        a_MFG_ENABLE_FILTEROPAMP="1",
        a_MFG_GMCREF_SEL="2",
        p_FEEDBK_PATH="CLKOP",
        p_CLKI_DIV=dividers.reference,
        p_CLKFB_DIV=1,
        i_CLKI=source,
        i_CLKFB=feedback,
        i_RST=0,
        i_STDBY=0,
        o_LOCK=locked,
        **ports,
    )


def _xc7(m: Module, dividers: Dividers, source: Any, locked: Signal, taps: _Taps) -> Instance:
    feedback = Signal(name="pll_feedback")
    ports: dict[str, Any] = {}
    for n, (clock, divider, output) in enumerate(taps):
        unbuffered = Signal(name=f"{clock.name}_unbuffered")
        m.submodules[f"{clock.name}_buffer"] = Instance("BUFG", i_I=unbuffered, o_O=clock)
        ports |= {f"p_CLKOUT{n}_DIVIDE": divider, f"p_CLKOUT{n}_PHASE": float(output.phase)}
        ports[f"o_CLKOUT{n}"] = unbuffered
    return Instance(
        "PLLE2_BASE",
        p_CLKIN1_PERIOD=1000 / dividers.input_mhz,
        p_DIVCLK_DIVIDE=dividers.reference,
        p_CLKFBOUT_MULT=dividers.feedback,
        i_CLKIN1=source,
        i_CLKFBIN=feedback,
        i_RST=0,
        i_PWRDWN=0,
        o_CLKFBOUT=feedback,
        o_LOCKED=locked,
        **ports,
    )


_PRIMITIVES: dict[str, Callable[..., Instance]] = {"ice40": _ice40, "ecp5": _ecp5, "xc7": _xc7}


def _list(rates: Iterable[float]) -> str:
    return " and ".join(f"{rate:g}" for rate in rates)
