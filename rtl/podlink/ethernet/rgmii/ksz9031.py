"""Sets up a Microchip KSZ9031RNX, and watches its link."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Array, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.config import check_range
from ...lib.stream import fire
from .mdio import Mdio

# The registers of IEEE 802.3 clause 22, and their bits.
_CONTROL, _STATUS, _IDENTIFIER, _ADVERTISEMENT = 0, 1, 2, 4
_GIGABIT_CONTROL, _GIGABIT_STATUS, _MMD_CONTROL, _MMD_DATA = 9, 10, 13, 14
_RENEGOTIATE = 0x1340  # enable and restart negotiation; full duplex, 1 Gb/s
_LINK_UP, _NEGOTIATED = 2, 5
_NO_SLOW_MODES = 0x0001
_GIGABIT_FULL_DUPLEX = 0x0200
_PARTNER_GIGABIT_FULL_DUPLEX = 11
_MMD_ACCESS_DATA = 0x4000

# The maker's own.
_MAKER = 0x0022
_CLOCK_SKEW = 2, 8  # a device, and its register
_BURST_INTERVAL_LOW, _BURST_INTERVAL_HIGH = (0, 3), (0, 4)
_BURST_INTERVAL = 400_000  # 16 ms. The PHY starts with 8, at which some partners get no link.


def _mmd_write(device: int, register: int, value: int) -> tuple[tuple[int, int], ...]:
    """The writes that reach a register of clause 45 through clause 22."""
    return (
        (_MMD_CONTROL, device),
        (_MMD_DATA, register),
        (_MMD_CONTROL, _MMD_ACCESS_DATA | device),
        (_MMD_DATA, value),
    )


@dataclass(frozen=True, kw_only=True)
class Ksz9031ManagerConfig:
    clock_mhz: int = 50  # of this core, rounded up
    reset_us: int = 10_000  # how long the PHY is held in reset
    settle_us: int = 1_000  # from the end of that to the first MDIO frame
    mdc_khz: int = 2_500  # the most that MDC runs at
    rx_clock_skew: int = 15  # the PHY's delay of RX_CLK: 0 to 31 in steps of 60 ps; 15 is 1.2 ns
    tx_clock_skew: int = 15  # its delay of GTX_CLK, in the same steps; 15 is none

    def __post_init__(self) -> None:
        check_range(self, "clock_mhz", 1, 2_000)
        check_range(self, "reset_us", 1, 1_000_000)
        check_range(self, "settle_us", 1, 1_000_000)
        check_range(self, "mdc_khz", 1, 25_000)
        check_range(self, "rx_clock_skew", 0, 31)
        check_range(self, "tx_clock_skew", 0, 31)

    @property
    def mdc_half_period(self) -> int:
        """In cycles."""
        return max(2, -(-self.clock_mhz * 500 // self.mdc_khz))

    @property
    def writes(self) -> tuple[tuple[int, int], ...]:
        """The register and value of each write that sets the PHY up."""
        return (
            *_mmd_write(*_CLOCK_SKEW, self.tx_clock_skew << 5 | self.rx_clock_skew),
            *_mmd_write(*_BURST_INTERVAL_HIGH, _BURST_INTERVAL >> 16),
            *_mmd_write(*_BURST_INTERVAL_LOW, _BURST_INTERVAL & 0xFFFF),
            (_ADVERTISEMENT, _NO_SLOW_MODES),
            (_GIGABIT_CONTROL, _GIGABIT_FULL_DUPLEX),
            (_CONTROL, _RENEGOTIATE),
        )


class Ksz9031Manager(wiring.Component):
    """Resets the PHY, finds its address, sets its clock skews, and has it negotiate 1 Gb/s only.

    ``found`` rises once the PHY has answered. ``link_up`` is high while it reports a link at
    1 Gb/s and full duplex, and follows within three MDIO frames. If no address answers, or the PHY
    stops answering, all starts again from its reset.
    """

    phy_reset: Signal
    mdc: Signal
    mdio_i: Signal
    mdio_o: Signal
    mdio_oe: Signal
    found: Signal
    link_up: Signal

    def __init__(self, config: Ksz9031ManagerConfig) -> None:
        self.config = config
        super().__init__(
            {
                "phy_reset": Out(1, init=1),
                "mdc": Out(1),
                "mdio_i": In(1),
                "mdio_o": Out(1),
                "mdio_oe": Out(1),
                "found": Out(1),
                "link_up": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.mdio = mdio = Mdio(config.mdc_half_period)
        address = Signal(5)
        m.d.comb += [
            self.mdc.eq(mdio.mdc),
            self.mdio_o.eq(mdio.mdio_o),
            self.mdio_oe.eq(mdio.mdio_oe),
            mdio.mdio_i.eq(self.mdio_i),
            mdio.i.p.phy.eq(address),
        ]

        asked = Signal()
        m.d.sync += asked.eq(fire(mdio.i) | asked & ~mdio.o.valid)
        answer = mdio.o.p

        def access(register: Any, value: Any = None) -> Any:
            """Reads or writes once, in this state. The block that it opens sees the answer."""
            m.d.comb += [mdio.i.valid.eq(~asked), mdio.i.p.register.eq(register)]
            if value is not None:
                m.d.comb += [mdio.i.p.write.eq(1), mdio.i.p.data.eq(value)]
            return m.If(mdio.o.valid)

        held, settled = (us * config.clock_mhz for us in (config.reset_us, config.settle_us))
        timer = Signal(range(held + settled))
        step = Signal(range(len(config.writes)))
        registers, values = (Array(column) for column in zip(*config.writes, strict=True))
        m.d.sync += timer.eq(0)
        with m.FSM():
            with m.State("RESET"):
                m.d.sync += [timer.eq(timer + 1), address.eq(0), step.eq(0), self.found.eq(0)]
                with m.If(timer == 0):
                    m.d.sync += self.phy_reset.eq(1)
                with m.If(timer == held):
                    m.d.sync += self.phy_reset.eq(0)
                with m.If(timer == held + settled - 1):
                    m.next = "FIND"
            with m.State("FIND"), access(_IDENTIFIER):
                with m.If(~answer.absent & (answer.data == _MAKER)):
                    m.d.sync += self.found.eq(1)
                    m.next = "SET_UP"
                with m.Elif(address.all()):
                    m.next = "RESET"
                with m.Else():
                    m.d.sync += address.eq(address + 1)
            with m.State("SET_UP"), access(registers[step], values[step]):
                m.d.sync += step.eq(step + 1)
                with m.If(step == len(config.writes) - 1):
                    m.next = "WATCH"
            # The link bit stays low until it is read, so no loss goes unseen.
            with m.State("WATCH"), access(_STATUS):
                with m.If(answer.absent):
                    m.d.sync += self.link_up.eq(0)
                    m.next = "RESET"
                with m.Elif(~(answer.data[_LINK_UP] & answer.data[_NEGOTIATED])):
                    m.d.sync += self.link_up.eq(0)
                with m.Elif(~self.link_up):
                    m.next = "CHECK_SPEED"
            # A partner that does not negotiate gets a slow link, whatever was advertised.
            with m.State("CHECK_SPEED"), access(_GIGABIT_STATUS):
                gigabit = answer.data[_PARTNER_GIGABIT_FULL_DUPLEX]
                m.d.sync += self.link_up.eq(gigabit & ~answer.absent)
                m.next = "WATCH"
        return m
