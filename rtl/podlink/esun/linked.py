"""The ESUN switch with an Ethernet link on every port."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from podlink.crossbar import CrossbarConfig
from podlink.ethernet import CUT_THROUGH_BEATS, EthernetLink, EthernetLinkConfig
from podlink.lib.config import check_range

from .config import SwitchConfig
from .fabric import SwitchFabric
from .rewriter import Rewriter
from .router import Router


@dataclass(frozen=True, kw_only=True)
class LinkedSwitchConfig(SwitchConfig):
    buffer_bytes: int = 32768  # buffer per input and class; the links' credits follow from it
    peer_buffer_bytes: int = 32768  # the same at the far end of every link
    flow_control: str = "credits"  # or "pfc", or "none"
    retry: bool = EthernetLinkConfig.retry  # link-level retry
    replay_bytes: int = EthernetLinkConfig.replay_bytes  # with retry: each link's replay store
    fcs_stages: int = EthernetLinkConfig.fcs_stages  # 2 to 6, or 0 to suit the width
    gap_cycles: int = EthernetLinkConfig.gap_cycles  # a frame with so long a gap is ended

    # A link charges credits to the class that it reads from the CoS bits. Other frames have none.
    FORWARDS_OTHER_ETHERTYPES = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "classes", 2, 4)  # a crossbar without classes cannot be told to stop
        check_range(self, "buffer_bytes", 1024, 1 << 18)
        _ = self.link  # which checks the rest

    @property
    def crossbar(self) -> CrossbarConfig:
        beats = self.buffer_bytes // self.lanes
        return replace(super().crossbar, buffer_beats=beats, max_packet_beats=self.max_frame_beats)

    @property
    def link(self) -> EthernetLinkConfig:
        return EthernetLinkConfig(
            width=self.width,
            classes=self.classes,
            flow_control=self.flow_control,
            retry=self.retry,
            replay_bytes=self.replay_bytes,
            buffer_bytes=self.buffer_bytes,
            peer_buffer_bytes=self.peer_buffer_bytes,
            max_frame_bytes=self.max_frame_bytes,
            start_beats=CUT_THROUGH_BEATS,
            fcs_stages=self.fcs_stages,
            gap_cycles=self.gap_cycles,
            cos_offset=self.network.cos_offset,
        )


class LinkedSwitch(SwitchFabric):
    """A cut-through ESUN switch whose ports are the PHY sides of Ethernet links.

    It forwards as :class:`EsunSwitch` does, but drops other EtherTypes. Credits make it
    lossless: a class that has none at an output waits in the crossbar, and the others pass it. With
    ``retry``, a port whose link is dead discards its frames, so that they block no others.
    ``retry_limits`` and ``pfc`` exist with their mechanisms, and serve every port.

    Latency: 8 cycles between the links at 512 bits. Throughput: 1 beat per cycle and port.
    Reset: frames inside are lost, XPU n is at port n again, and the links come up by themselves.
    Drops: see ``COUNTERS``, of which each port has a set.
    """

    COUNTERS: Mapping[str, str] = {**EthernetLink.COUNTERS, **Router.COUNTERS, **Rewriter.COUNTERS}

    phy_i: Any
    phy_o: Any
    phy_down: Any
    ctl_i: Any
    ctl_o: Any
    up: Any

    def __init__(self, config: LinkedSwitchConfig) -> None:
        links = [EthernetLink(config.link) for _ in range(config.ports)]
        outward = links[0].signature.members
        names = ("phy_i", "phy_o", "phy_down", "ctl_i", "ctl_o", "up")
        shared = {name: outward[name] for name in ("retry_limits", "pfc") if name in outward}
        self.COUNTERS = {**links[0].COUNTERS, **Router.COUNTERS, **Rewriter.COUNTERS}
        super().__init__(
            config, {name: outward[name].array(config.ports) for name in names} | shared
        )

        for n, link in enumerate(links):
            router, rewriter = self._add_port(n)
            self.add(f"link{n}", link)
            self.join(self.phy_i[n], link.phy_i)
            self.join(self.ctl_i[n], link.ctl_i)
            self.join(link.phy_o, self.phy_o[n])
            self.join(link.ctl_o, self.ctl_o[n])
            self.tie(link.phy_down, self.phy_down[n])
            self.tie(self.up[n], link.up)
            self.tie(link.class_map, self.class_map)
            for name in shared:
                self.tie(getattr(link, name), getattr(self, name))

            self.join(link.o, router.i)
            self.tie(link.held, self._crossbar.held[n])
            self.join(rewriter.o, link.i)
            self.tie(self._crossbar.o_stop[n], link.stop)
            self._show_counters(n, link)
