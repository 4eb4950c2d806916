"""The design ``link``: the UALink data link layer, looped through its error injector."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Signal

from podlink.lib.config import check_range
from podlink.lib.counters import count
from podlink.lib.stream import fire, stalled
from podlink.ualink import TL_FLIT, UalinkDl, UalinkDlConfig

from ..design import Design, DesignConfig
from .prbs import prbs
from .verdict import TOTAL_BITS, Verdict

_FLIT_BITS = 640 * 8
_FIRST_ROUND_FLITS = 800  # time to come up, and to wait out the longest replay limit
_COMPARE_BITS = 32


@dataclass(frozen=True, kw_only=True)
class LinkConfig(DesignConfig, UalinkDlConfig):
    error_period: int = 61  # one flit in this many gets a wrong CRC; up to 65,535, and 0 for none
    error_burst: int = 1  # and so do those behind it, to make this many; 1 to 15
    seed: int = 1  # of the traffic

    def __post_init__(self) -> None:
        DesignConfig.__post_init__(self)
        UalinkDlConfig.__post_init__(self)
        check_range(self, "error_period", 0, 65_535)
        check_range(self, "error_burst", 1, 15)
        check_range(self, "seed", 0, 2**32 - 1)


class Link(Design):
    """Sends seeded TL flits, with gaps, through a data link layer that is its own partner.

    It fails if a flit does not come back exactly once and in order, or if the link goes down.
    """

    config: LinkConfig

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.dl = dl = UalinkDl(config)
        m.d.comb += [
            dl.phy_o.ready.eq(1),
            dl.phy_i.valid.eq(dl.phy_o.valid),
            dl.phy_i.p.data.eq(dl.phy_o.p.data),
            dl.phy_i.p.last.eq(dl.phy_o.p.last),
            dl.inject.period.eq(config.error_period),
            dl.inject.burst.eq(config.error_burst),
        ]

        flit = prbs(m, TL_FLIT.size, config.seed, fire(dl.tl_i))
        m.d.comb += dl.tl_i.payload.eq(flit)  # and no poison
        gap = prbs(m, 3, config.seed) == 0
        with m.If(~stalled(dl.tl_i)):
            m.d.sync += dl.tl_i.valid.eq(~gap)

        flits, was_up = Signal(TOTAL_BITS), Signal()
        count(m, flits, dl.tl_o.valid)
        m.d.sync += was_up.eq(dl.link_up)
        m.submodules.verdict = verdict = Verdict(
            config,
            f"podlink link error_period={config.error_period} seed={config.seed}",
            {"flits": flits, "damaged": dl.counters.tx_injected, "replays": dl.counters.replays},
            flows=1,
            first_round=_FIRST_ROUND_FLITS * _FLIT_BITS // config.phy_width,
        )
        m.d.sync += verdict.error.eq(self._mismatch(m, dl.tl_o) | was_up & ~dl.link_up)
        m.d.comb += [
            verdict.progress.eq(dl.tl_o.valid),
            self.uart_tx.eq(verdict.tx),
            self.leds.passed.eq(verdict.passed),
            self.leds.failed.eq(verdict.failed),
            self.leds.link.eq(was_up),
        ]
        return m

    def _mismatch(self, m: Module, arrival: Any) -> Any:
        """Pulses a cycle after a flit that is not the next of the sender's sequence."""
        expected = prbs(m, TL_FLIT.size, self.config.seed, arrival.valid)
        difference = arrival.payload.as_value() ^ expected
        starts = range(0, TL_FLIT.size, _COMPARE_BITS)
        wrong = Signal(len(starts))
        for bit, start in zip(wrong, starts, strict=True):
            m.d.sync += bit.eq(arrival.valid & difference[start : start + _COMPARE_BITS].any())
        return wrong.any()
