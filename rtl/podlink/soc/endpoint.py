"""A whole endpoint for an SoC: the bridge, a fabric's port, and registers for both."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from amaranth.hdl import DomainRenamer, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from ..lib.config import check_choice
from ..lib.domains import domain_from_pins, is_held
from ..lib.stream import Stream, forward
from .axi import AxiBridge, AxiBridgeConfig
from .axi.signals import axi4_lite
from .crossing import PortCrossing, PortCrossingConfig
from .registers.bank import Bank
from .registers.lite import across, serve
from .registers.managed import TRANSACTION_STREAMS, left_as_ports, pass_through
from .registers.model import address_bits
from .registers.pages import describe
from .registers.restart import restartable

_SUET, _SUE = ("podlink.suet", "SuetPort"), ("podlink.sue", "SuePort")
PORTS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "esun": (*_SUET, {}),
    "ufh": (*_SUET, {"encapsulation": "ufh16"}),
    "udp": (*_SUET, {"encapsulation": "udp"}),
    "sue": (*_SUE, {}),
    "sue-lite": (*_SUE, {"encapsulation": "ufh16", "lite": True}),
}
"""For each fabric: the module and class of its port, and the parameters that choose it."""

_ONLY_512 = ("ualoe", "ualink")
if find_spec("podlink.ualink"):  # the library works with that package deleted
    PORTS["ualoe"] = ("podlink.ualoe", "UaloePort", {})
    PORTS["ualink"] = ("podlink.ualink", "UalinkEndpoint", {})


@dataclass(frozen=True, kw_only=True)
class AxiEndpointConfig(AxiBridgeConfig):
    fabric: str = "esun"  # "esun", "ufh", "udp", "sue", "sue-lite"; at 512 bits "ualoe", "ualink"
    link_clock: bool = False  # the port runs on `link_clk` and `link_rst`, behind a crossing
    port: Mapping[str, object] = field(default_factory=dict)  # parameters of the fabric's port

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, "fabric", PORTS)
        check_choice(self, "link_clock", (False, True))
        if self.fabric in _ONLY_512 and self.width != 512:
            raise ValueError(f"width must be 512 for {self.fabric}, not {self.width}")
        if "width" in self.port:
            raise ValueError("port.width is not free; width sets it")

    def build_port(self) -> Any:
        module, name, chosen = PORTS[self.fabric]
        package = import_module(module)
        width = {} if self.fabric in _ONLY_512 else {"width": self.width}
        return getattr(package, name)(
            getattr(package, f"{name}Config")(**chosen | width | {**self.port})
        )


class AxiEndpoint(wiring.Component):
    """Loads and stores on ``s_axi`` reach the ``m_axi`` of other endpoints.

    ``s_axil`` has two pages of registers, the port's and the bridge's. After reset no window is
    open and no peer is allowed in. The ports that face the PHY are those of the fabric's port.

    With ``link_clock``, those ports and the port's page are on ``link_clk``. Either side may then
    be reset alone, as :class:`PortCrossing` says; the port's page keeps its settings.
    """

    s_axi: Any
    m_axi: Any
    s_axil: Any
    irq: Signal
    link_clk: Signal
    link_rst: Signal

    def __init__(self, config: AxiEndpointConfig) -> None:
        self.config = config
        self.bridge, self.port = AxiBridge(config), config.build_port()
        self.pages = describe(self.port, "port") + describe(self.bridge, "axi", soft_reset=False)
        self._phy = {
            k: v for k, v in left_as_ports(self.port).items() if k not in TRANSACTION_STREAMS
        }
        members = {name: self.bridge.signature.members[name] for name in ("s_axi", "m_axi")}
        members |= {"s_axil": In(axi4_lite(address_bits(self.pages))), "irq": Out(1)}
        if config.link_clock:
            members |= {"link_clk": In(1), "link_rst": In(1)}
            self.CLOCKED_BY = {"link_clk": ("link_clk", "link_rst", *self._phy)}
        super().__init__(members | self._phy)

    def elaborate(self, platform: object) -> Module:
        m, link = Module(), Module()
        m.submodules.bridge = bridge = self.bridge
        m.submodules.bank = near = Bank(self.pages[1:], first=1)
        far = Bank(self.pages[:1])
        pass_through(m, self, bridge, ("s_axi", "m_axi"))
        pass_through(m, self, self.port, self._phy)
        port = wiring.Signature(
            {k: self.port.signature.members[k] for k in TRANSACTION_STREAMS}
        ).create(path=("port",))
        restartable(link, self.port, self.port, self.pages[0], port)

        if self.config.link_clock:
            domain_from_pins(m, "link", self.link_clk, self.link_rst)
            m.submodules.link = DomainRenamer("link")(link)
            far_irq = Signal()
            m.submodules.irq_cdc = FFSynchronizer(far.irq, far_irq)
            m.submodules.far_bank = self._kept(m, far, self._cross(m, port))
            self._share_bus(m, near, *across(m, far, "link", is_held(m, self.link_rst)))
        else:
            link.submodules.bank = far
            m.submodules.link, far_irq = link, far.irq
            _join(m, bridge, port)
            self._share_bus(m, near, far.i, far.o)
        m.d.sync += self.irq.eq(near.irq | far_irq)
        return m

    def _kept(self, m: Module, bank: Bank, linked: Signal) -> Any:
        """``bank``, which ``link_rst`` clears only until the link's side first comes up.

        Were a later one to clear ``xpu``, the open windows would send in the name of XPU 0.
        """
        fresh, fresh_seen = Signal(init=1), Signal()
        m.d.sync += fresh.eq(fresh & ~linked)
        m.submodules.fresh_cdc = FFSynchronizer(fresh, fresh_seen, o_domain="link")
        domain_from_pins(m, "kept", self.link_clk, self.link_rst & fresh_seen)
        return DomainRenamer("kept")(bank)

    def _cross(self, m: Module, port: Any) -> Signal:
        """Returns whether the crossing is up."""
        config = PortCrossingConfig(width=self.config.width, slots=2 * self.config.slot_count)
        m.submodules.crossing = crossing = PortCrossing(config)
        m.d.comb += [crossing.link_clk.eq(self.link_clk), crossing.link_rst.eq(self.link_rst)]
        _join(m, self.bridge, crossing)
        _join(m, crossing, port, "link_")
        return crossing.up

    def _share_bus(self, m: Module, near: Bank, far_i: Stream, far_o: Stream) -> None:
        accesses, replies = serve(m, self.s_axil)
        for page, (sink, source) in enumerate(((far_i, far_o), (near.i, near.o))):
            m.d.comb += [
                sink.valid.eq(accesses.valid & (accesses.p.page == page)),
                sink.p.eq(accesses.p),
                source.ready.eq(replies.ready),
            ]
        m.d.comb += [
            accesses.ready.eq(Mux(accesses.p.page, near.i.ready, far_i.ready)),
            replies.valid.eq(near.o.valid | far_o.valid),
            replies.p.eq(Mux(near.o.valid, near.o.p, far_o.p)),
        ]


def _join(m: Module, user: Any, port: Any, prefix: str = "") -> None:
    """Joins the four streams of ``user`` that start with ``prefix`` to a transaction port."""
    for kind in ("req", "rsp"):
        forward(m, getattr(user, f"{prefix}{kind}_o"), getattr(port, f"{kind}_i"))
        forward(m, getattr(port, f"{kind}_o"), getattr(user, f"{prefix}{kind}_i"))
