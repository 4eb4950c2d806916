"""Two `node` tops as built, with their PHYs and a cable."""

import logging
from types import SimpleNamespace

from amaranth.hdl import Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In
from cocotbext.eth import RgmiiSink

from ..rgmii.phy import ManagedPhy
from .bench import Board, simulated

# Only the times are shorter than on a board.
SETTINGS = {"phy_reset_us": 10, "mdc_khz": 12_500, "timeout_us": 100}
FAULTS = {
    "stuck": lambda part: part("memory").rsp_o.p.data[11].eq(1),
    "unoffered": lambda part: part("memory").req_i.valid.eq(0),
    "untaken": lambda part: part("port").req_o.ready.eq(0),
}


class TwoNodes(wiring.Component):
    """Without `plugged`, nothing arrives and the receive clocks stop. `noise` flips a wire to b."""

    def __init__(self, a, b):
        self.tops = {
            name: simulated("ecpix5_85", "node", SETTINGS | settings, FAULTS)
            for name, settings in (("a", a), ("b", b))
        }
        self.outward = {
            f"{name}_{port}": (top, port)
            for name, top in self.tops.items()
            for port in top.signature.members
            if not port.startswith("eth_rgmii_rx_")
        }
        members = {name: top.signature.members[port] for name, (top, port) in self.outward.items()}
        super().__init__(members | {"plugged": In(1), "noise": In(1)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.a, m.submodules.b = a, b = self.tops.values()
        for name, (top, port) in self.outward.items():
            outer, inner = getattr(self, name), getattr(top, port)
            m.d.comb += (
                inner.eq(outer) if top.signature.members[port].flow == In else outer.eq(inner)
            )
        for sender, receiver, noise in ((a, b, self.noise), (b, a, 0)):
            m.d.comb += [
                receiver.eth_rgmii_rx_clk.eq(sender.eth_rgmii_tx_clk & self.plugged),
                receiver.eth_rgmii_rx_ctrl.eq(sender.eth_rgmii_tx_ctrl & self.plugged),
                receiver.eth_rgmii_rx_data.eq(
                    Mux(self.plugged, sender.eth_rgmii_tx_data ^ noise, 0)
                ),
            ]
        return m


class Node(Board):
    def __init__(self, dut, pinout, prefix, phy_address):
        super().__init__(dut, pinout, prefix)
        names = ("mdc", "mdio_i", "mdio_o", "mdio_oe")
        pins = SimpleNamespace(**{name: self.pin(f"eth_rgmii_{name}") for name in names})
        pins.phy_reset = self.pin("eth_rgmii_rst")
        self.phy = ManagedPhy(pins, phy_address, reset_level=0)

    def watch_wire(self):
        """The transmit half of cocotbext-eth's PHY, on this board's pins."""
        logging.getLogger(f"cocotb.{self.dut._name}").setLevel(logging.WARNING)
        return RgmiiSink(*(self.pin(f"eth_rgmii_tx_{name}") for name in ("data", "ctrl", "clk")))

    async def until(self, *starts):
        """The first line that begins with one of `starts`."""
        while not (line := await self.terminal.read_line()).startswith(starts):
            pass
        return line

    async def verdict(self):
        """The next report: its verdict, and the numbers of its XPU."""
        numbers = _numbers((await self.until("xpu")).split()[1:])
        return await self.terminal.read_line(), numbers

    async def counters(self):
        await self.terminal.write("c\n")
        found = {}
        while (line := await self.until("counters", "ok")) != "ok":
            found |= _numbers(line.split()[2:])
        return found


def _numbers(words):
    return {key: int(value) for key, value in (word.split("=") for word in words)}


class Pair:
    def __init__(self, dut, pinout):
        self.dut = dut
        self.nodes = self.a, self.b = Node(dut, pinout, "a_", 0), Node(dut, pinout, "b_", 3)
        dut.noise.value = 0
        self.plug(False)

    def plug(self, plugged):
        self.dut.plugged.value = plugged
        for node in self.nodes:
            node.phy.plug(plugged)

    async def power_up(self):
        for node in self.nodes:
            await node.power_up()
        self.plug(True)
        return self
