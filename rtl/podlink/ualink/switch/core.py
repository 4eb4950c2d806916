"""The UALink switch."""

from typing import Any, ClassVar

from amaranth.hdl import Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.assembly import Assembly
from ...lib.stream import Stream
from ..dl.core import UalinkDl
from ..tl.core import UalinkTl
from ..tl.ports import TlRole
from .config import UalinkSwitchConfig
from .fabric import Fabric
from .routes import Announcer

# The switch's own ports, and the ports of its parts that they are.
_OF_DL = {
    **{name: name for name in ("phy_i", "phy_o", "rs", "hold_idle", "identify", "inject")},
    **{name: name for name in ("uart_i", "uart_o", "uart_reset")},
    **{f"dl_{name}": name for name in ("settings", "status", "counters")},
}
_OF_TL = {"drop": "drop", **{f"tl_{name}": name for name in ("status", "counters")}}
_OF_FABRIC = ("route_i", "check_sources", "denial", "counters", "table")


class UalinkSwitch(Assembly):
    """A UALink switch whose ports are the PHY sides of data link layers.

    Each port unpacks its flits. Each request and response then goes to the port that ``route_i``
    gave for its destination id, if its own port is allowed there, and is packed afresh. Requests,
    read responses and write responses each keep their order between two ports.

    Latency: 7 cycles between the TLs. Throughput: the line rate, on every port at once.
    Reset: packets inside are lost, every route is denied, and the links come up by themselves.
    Drops: what is denied, and what is bound for a port that is not ``up``. See ``COUNTERS``, of
    which each port has a set, and those of its TL and DL.
    """

    COUNTERS: ClassVar = Fabric.COUNTERS
    DL_COUNTERS: ClassVar = UalinkDl.COUNTERS
    TL_COUNTERS: ClassVar = UalinkTl.COUNTERS
    TABLE: ClassVar = Announcer.COUNTERS

    phy_i: Any
    phy_o: Any
    rs: Any
    hold_idle: Any
    identify: Any
    inject: Any
    uart_i: Any
    uart_o: Any
    uart_reset: Any
    dl_settings: Any
    dl_status: Any
    dl_counters: Any
    drop: Any
    compress_requests: Any
    compress_responses: Any
    tl_status: Any
    tl_counters: Any
    up: Any
    route_i: Stream
    check_sources: Signal
    denial: Any
    counters: Any
    table: Any

    def __init__(self, config: UalinkSwitchConfig) -> None:
        self.config = config
        ports = config.ports
        fabric = Fabric(config.fabric)
        dls = [UalinkDl(config.dl) for _ in range(ports)]
        tls = [UalinkTl(config.tl) for _ in range(ports)]
        super().__init__(
            {
                **_per_port(dls, _OF_DL),
                **_per_port(tls, _OF_TL),
                "compress_requests": In(1).array(ports),
                "compress_responses": In(1).array(ports),
                "up": Out(1).array(ports),
                **{name: fabric.signature.members[name] for name in _OF_FABRIC},
            }
        )

        self.add("fabric", fabric)
        self.join(self.route_i, fabric.route_i)
        self.tie(fabric.check_sources, self.check_sources)
        self.tie(self.table, fabric.table)
        for n, (dl, tl) in enumerate(zip(dls, tls, strict=True)):
            self._show(n, self.add(f"dl{n}", dl), _OF_DL)
            self._show(n, self.add(f"tl{n}", tl), _OF_TL)
            self._join_layers(n, dl, tl, fabric)

    def _join_layers(self, n: int, dl: UalinkDl, tl: Any, fabric: Fabric) -> None:
        self.join(dl.tl_o, tl.flit_i)
        self.join(tl.flit_o, dl.tl_i)
        self.tie(tl.link_up, dl.link_up)
        self.tie(dl.contain, tl.status.fault)
        self.tie(tl.settings.role, TlRole.SWITCH.value)
        self.tie(tl.settings.compress_requests, self.compress_requests[n])
        self.tie(tl.settings.compress_responses, self.compress_responses[n])

        self.join(tl.req_o, fabric.req_i[n])
        self.join(tl.rsp_o, fabric.rsp_i[n])
        self.join(fabric.req_o[n], tl.req_i)
        self.join(fabric.rsp_o[n], tl.rsp_i)
        self.tie(fabric.running[n], tl.status.running)

        self.tie(self.up[n], tl.status.running)
        self.tie(self.denial[n], fabric.denial[n])
        self.tie(self.counters[n], fabric.counters[n])

    def _show(self, n: int, part: wiring.Component, names: dict[str, str]) -> None:
        """Makes ports of ``part`` those of port n."""
        for own, name in names.items():
            member = part.signature.members[name]
            outer, inner = getattr(self, own)[n], getattr(part, name)
            source, sink = (outer, inner) if member.flow == In else (inner, outer)
            if member.is_port:
                self.tie(sink, source)
            else:
                self.join(source, sink)


def _per_port(parts: list[Any], names: dict[str, str]) -> dict[str, wiring.Member]:
    members = parts[0].signature.members
    return {own: members[name].array(len(parts)) for own, name in names.items()}
