"""The node, joined up from its parts."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Value
from amaranth.lib import wiring

from podlink.ethernet.rgmii import Ksz9031Manager, RgmiiMac, RgmiiMacConfig
from podlink.lib.stream import forward
from podlink.memory import MemoryTarget, Status
from podlink.memory.traffic import TrafficGenerator
from podlink.suet import SuetPort

from ...clocks import Clocks
from ...console import Console
from ...design import Design
from ...pll import PllOutput
from . import pins
from .config import NodeConfig
from .hello import WIDTH, HelloGate
from .session import Session

# The console shows so many bits of a counter. The rest, and the other counters, are optimised away.
_MANY, _FEW = 24, 8


def _shown(part: Any, bits: int, *names: str) -> dict[str, Value]:
    return {name: part.counters[name][:bits] for name in names or part.COUNTERS}


class Node(Design):
    """A traffic generator and a memory on a SUE-T port, which reaches one peer through RGMII.

    The self-test runs each time that the connection to the peer opens.
    """

    RESOURCES: ClassVar = (pins.RESOURCE,)
    CONSTRAINTS: ClassVar = ("node.lpf",)

    def __init__(self, config: NodeConfig) -> None:
        super().__init__(config)
        self._mac = RgmiiMac(RgmiiMacConfig(width=WIDTH))
        self._phy = Ksz9031Manager(config.phy)

    def pll_outputs(self) -> dict[str, PllOutput]:
        return super().pll_outputs() | pins.PLL_OUTPUTS

    def attach(self, m: Module, platform: Any, clocks: Clocks) -> None:
        pins.attach_rgmii(m, platform, clocks, self._mac, self._phy)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.port = port = SuetPort(config.port)
        m.submodules.memory = memory = MemoryTarget(config.memory)
        m.d.comb += [port.xpu.eq(config.id), port.timeout.eq(config.timeout_cycles)]
        forward(m, port.req_o, memory.req_i)
        forward(m, memory.rsp_o, port.rsp_i)
        generator = self._generator(m, port)
        session, gate = self._cable(m, port)
        m.d.comb += session.idle.eq(~generator.control.busy)

        counters = {
            "phy": {"found": self._phy.found, "link_up": self._phy.link_up},
            "mac": _shown(self._mac, _FEW),
            "session": _shown(session, _FEW) | _shown(gate, _FEW),
            "port": _shown(port, _MANY, "tx_frames", "rx_frames")
            | _shown(port, _FEW, "bad_fcs", "bad_overflow", "drop_overflow", "drop_damaged"),
            "memory": _shown(memory, _MANY, "served"),
        }
        m.submodules.console = console = Console(
            config, name="node", width=WIDTH, xpus=[config.id], counters=counters
        )
        wiring.connect(m, console.control[0], generator.control)
        m.d.comb += [
            console.ready.eq(session.open),
            console.rx.eq(self.uart_rx),
            self.uart_tx.eq(console.tx),
            self.leds.passed.eq(console.passed),
            self.leds.failed.eq(console.failed),
            self.leds.link.eq(session.open),
        ]
        return m

    def _generator(self, m: Module, port: SuetPort) -> TrafficGenerator:
        """It knows the two nodes as XPUs 0 and 1, in the order of their ids."""
        config = self.config
        m.submodules.generator = generator = TrafficGenerator(config.traffic)
        own, other = (0, 1) if config.id < config.peer_id else (1, 0)
        forward(m, generator.req_o, port.req_i)
        forward(m, port.rsp_o, generator.rsp_i)
        m.d.comb += [
            generator.xpu.eq(own),
            port.req_i.p.peer.eq(config.peer_id),
            generator.rsp_i.p.peer.eq(Mux(port.rsp_o.p.peer == config.peer_id, other, own)),
        ]
        return generator

    def _cable(self, m: Module, port: SuetPort) -> tuple[Session, HelloGate]:
        """From the port's PHY streams to the MAC, and what keeps the connection open."""
        config = self.config
        own, peer = (config.port.mac_base + xpu for xpu in (config.id, config.peer_id))
        m.submodules.session = session = Session(config.hello_cycles)
        m.submodules.gate = gate = HelloGate(own, peer)
        m.submodules.mac = mac = self._mac
        m.submodules.phy = self._phy
        for source, sink in (
            (port.phy_o, gate.port_i),
            (gate.mac_o, mac.i),
            (mac.o, gate.mac_i),
            (gate.port_o, port.phy_i),
            (session.say, gate.say),
            (gate.heard, session.heard),
        ):
            forward(m, source, sink)
        m.d.sync += session.lost.eq(
            port.rsp_o.valid & (port.rsp_o.p.status == Status.UNDELIVERABLE)
        )
        m.d.comb += [
            session.link_up.eq(self._phy.link_up),
            gate.open.eq(session.open),
            port.phy_down.eq(~session.open),
            port.connect_i.valid.eq(session.restart.valid),
            port.connect_i.p.peer.eq(config.peer_id),
            session.restart.ready.eq(port.connect_i.ready),
        ]
        return session, gate
