"""The I/O cells between a MAC, a PHY's manager and the pins of an RGMII port."""

from typing import Any

from amaranth.hdl import Cat, ClockSignal, Module
from amaranth.lib import io

from podlink.ethernet.rgmii import Ksz9031Manager, RgmiiMac

from ...clocks import Clocks
from ...pll import PllOutput

RESOURCE = "eth_rgmii"

_MHZ = 125
_TX, _TX_LATE, _RX = "rgmii_tx", "rgmii_tx_late", "rgmii_rx"

PLL_OUTPUTS = {_TX: PllOutput(_MHZ), _TX_LATE: PllOutput(_MHZ, phase=90)}
"""The PHY adds no delay to the transmit clock, so the pin gets one that is 2 ns behind the data."""


def attach_rgmii(
    m: Module, platform: Any, clocks: Clocks, mac: RgmiiMac, manager: Ksz9031Manager
) -> None:
    """Requests the platform's port, and adds its buffers to the top ``m``."""
    pins = platform.request(RESOURCE, dir="-")
    clocks.from_pin(_RX, pins.rx_clk, _MHZ)
    output, inward = io.Direction.Output, io.Direction.Input
    buffers: dict[str, Any] = {
        "tx_clk": io.DDRBuffer(output, pins.tx_clk, o_domain=_TX_LATE),
        "tx_data": io.DDRBuffer(output, pins.tx_data, o_domain=_TX),
        "tx_ctrl": io.DDRBuffer(output, pins.tx_ctrl, o_domain=_TX),
        "rx_data": io.DDRBuffer(inward, pins.rx_data, i_domain=_RX),
        "rx_ctrl": io.DDRBuffer(inward, pins.rx_ctrl, i_domain=_RX),
        "rst": io.Buffer(output, pins.rst),
        "mdc": io.Buffer(output, pins.mdc),
        "mdio": io.Buffer(io.Direction.Bidir, pins.mdio),
    }
    for name, buffer in buffers.items():
        m.submodules[f"rgmii_{name}"] = buffer
    m.d.comb += [
        mac.tx_clk.eq(ClockSignal(_TX)),
        mac.rx_clk.eq(ClockSignal(_RX)),
        buffers["tx_clk"].o.eq(Cat(1, 0)),
        buffers["tx_data"].o.eq(mac.tx.data),
        buffers["tx_ctrl"].o.eq(mac.tx.control),
        mac.rx.data.eq(buffers["rx_data"].i),
        mac.rx.control.eq(buffers["rx_ctrl"].i),
        buffers["rst"].o.eq(manager.phy_reset),
        buffers["mdc"].o.eq(manager.mdc),
        buffers["mdio"].o.eq(manager.mdio_o),
        buffers["mdio"].oe.eq(manager.mdio_oe),
        manager.mdio_i.eq(buffers["mdio"].i),
    ]
