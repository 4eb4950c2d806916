"""A whole SUE-T port: the endpoint, the ESUN engine and the Ethernet link."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ..esun import EsunEngine, EsunEngineConfig
from ..ethernet import EthernetLink, EthernetLinkConfig
from ..lib.counters import counter_layout, gather
from ..lib.stream import Stream, forward
from ..memory.port import transaction_port
from .config import SuetEndpointConfig
from .encapsulation import largest_frame_bytes
from .endpoint import SuetEndpoint, control_members


@dataclass(frozen=True, kw_only=True)
class SuetPortConfig(SuetEndpointConfig):
    flow_control: str = "credits"  # or "none"
    peer_buffer_bytes: int = 32768  # what the far end of the link buffers for each class
    max_frame_bytes: int = EthernetLinkConfig.max_frame_bytes  # with the FCS; bounds max_commands
    fcs_stages: int = EthernetLinkConfig.fcs_stages  # the link's: 2 to 6, or 0 to suit the width
    gap_cycles: int = EthernetLinkConfig.gap_cycles  # without a beat, to end a received frame

    def __post_init__(self) -> None:
        super().__post_init__()
        self.link()  # which checks its own parameters
        needed = largest_frame_bytes(self, self.max_commands)
        if needed > self.max_frame_bytes:
            raise ValueError(
                f"max_frame_bytes must be at least {needed} for max_commands = "
                f"{self.max_commands}, not {self.max_frame_bytes}; raise it, or lower max_commands"
            )

    def link(self) -> EthernetLinkConfig:
        return EthernetLinkConfig(
            width=self.width,
            flow_control=self.flow_control,
            buffer_bytes=self.buffer_bytes,
            peer_buffer_bytes=self.peer_buffer_bytes,
            max_frame_bytes=self.max_frame_bytes,
            fcs_stages=self.fcs_stages,
            gap_cycles=self.gap_cycles,
            cos_offset=self.network.cos_offset,
        )

    def engine(self) -> EsunEngineConfig:
        return EsunEngineConfig(
            width=self.width, encapsulation=self.encapsulation, ethertype=self.ethertype
        )


class SuetPort(wiring.Component):
    """The transaction port on one side, a PHY's streams on the other.

    ``up`` is high once the endpoint is ready and the link has its credits. ``stop`` shows the
    classes that wait for credits. ``phy_down`` ends the frame that is arriving.
    No output depends combinationally on an input.
    """

    COUNTERS: Mapping[str, str] = {
        **SuetEndpoint.COUNTERS,
        **EsunEngine.COUNTERS,
        **EthernetLink.COUNTERS,
    }

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    xpu: Signal
    timeout: Signal
    connect_i: Stream
    phy_o: Stream
    phy_i: Stream
    phy_down: Signal
    ctl_o: Stream
    ctl_i: Stream
    up: Signal
    stop: Signal
    counters: Any

    def __init__(self, config: SuetPortConfig) -> None:
        self.config = config
        self._link = EthernetLink(config.link())
        self.COUNTERS = {**self.COUNTERS, **EsunEngine.counters_for(config.network)}
        outward = ("phy_o", "phy_i", "phy_down", "ctl_o", "ctl_i", "up", "stop")
        super().__init__(
            {
                **transaction_port(config.width),
                **control_members(),
                **{name: self._link.signature.members[name] for name in outward},
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.endpoint = endpoint = SuetEndpoint(config)
        m.submodules.engine = engine = EsunEngine(config.engine())
        m.submodules.link = link = self._link
        for source, sink in (
            (self.req_i, endpoint.req_i),
            (self.rsp_i, endpoint.rsp_i),
            (self.connect_i, endpoint.connect_i),
            (endpoint.payload_o, engine.payload_i),
            (engine.frame_o, link.i),
            (link.phy_o, self.phy_o),
            (link.ctl_o, self.ctl_o),
            (self.ctl_i, link.ctl_i),
            (self.phy_i, link.phy_i),
            (link.o, engine.frame_i),
            (engine.payload_o, endpoint.payload_i),
            (endpoint.req_o, self.req_o),
            (endpoint.rsp_o, self.rsp_o),
        ):
            forward(m, source, sink)
        m.d.comb += [
            endpoint.xpu.eq(self.xpu),
            endpoint.timeout.eq(self.timeout),
            endpoint.stop.eq(link.stop),
            link.phy_down.eq(self.phy_down),
            link.held.eq(endpoint.held),
            self.up.eq(link.up & endpoint.ready),
            self.stop.eq(link.stop),
        ]
        gather(m, self.counters, endpoint, engine, link)
        return m
