"""UPLI on one side, Ethernet on the other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Signal
from amaranth.lib.wiring import Out

from ..esun.port import PortConfig, both, export, merged, ports_but
from ..lib.assembly import Assembly
from ..lib.config import check_choice, check_range
from ..lib.counters import counter_layout
from ..sue import SueStreamPort, SueStreamPortConfig
from ..ualink import UpliStation, UpliStationConfig
from ..ualink.upli.transceiver import Transceiver
from . import wire
from .mapper import Mapper, MapperConfig

_Sue = SueStreamPortConfig


@dataclass(frozen=True, kw_only=True)
class UaloeStationConfig(PortConfig):
    width: int = wire.WIDTH  # UPLI's; no other is built
    buffer_beats: int = UpliStationConfig.buffer_beats  # of each UPLI channel: 8, 16, 32 or 64
    slots: int = 256  # commands queued or unacknowledged: so many requests, and as many responses
    buffer_bytes: int = _Sue.buffer_bytes  # receive buffer of each class
    max_commands: int = _Sue.max_commands  # per packet that is sent, up to 256
    window: int = _Sue.window  # packets in flight, beyond 4 for each peer; 0: as slots allow
    scheduler: str = _Sue.scheduler  # or "weighted", "oldest-first", or a plugin's name
    request_weight: int = 1  # packets per turn under the weighted scheduler
    response_weight: int = 3  # the same for responses
    ack_delay: int = _Sue.ack_delay  # cycles that an ACK waits for a packet to ride on

    def __post_init__(self) -> None:
        check_choice(self, "width", (wire.WIDTH,))
        super().__post_init__()
        for name in "request_weight", "response_weight":
            check_range(self, name, 1, 255)
        self.of(UpliStationConfig)  # these check their own parameters
        self.carrier()

    def carrier(self) -> SueStreamPortConfig:
        return self.of(
            SueStreamPortConfig,
            channels=2,
            control_bytes=wire.CONTROL_BYTES,
            aligned=True,
            lane_byte=wire.LANE_BYTE,
            even_weight=self.request_weight,
            odd_weight=self.response_weight,
        )


def counters_of(parts: Mapping[str, Any]) -> dict[str, tuple[Any, str]]:
    """Each counter's part and inner name. Those that both ends of UPLI have get a suffix."""
    return merged(
        *(
            {f"{n}_{label}" if n in Transceiver.COUNTERS else n: (part, n) for n in part.COUNTERS}
            for label, part in parts.items()
        )
    )


class UaloeStation(Assembly):
    """Faces an accelerator as a UALink station does, and an Ethernet switch as any other port.

    A request goes to the XPU that its destination id names, and arrives with the sender's ``xpu``
    as its source id. A link that is down isolates nothing: the transport recovers what it lost.
    When that gives up, ``failed_o`` names the peer, and the accelerator's watchdog ends the
    requests. ``resume`` ends drop mode. No output depends combinationally on an input.
    """

    COUNTERS: Mapping[str, str]

    originator: Any
    completer: Any
    xpu: Signal
    resume: Signal
    dropping: Signal
    up: Signal
    counters: Any

    def __init__(self, config: UaloeStationConfig) -> None:
        self.config = config
        station = UpliStation(config.of(UpliStationConfig))
        mapper, carrier = Mapper(config.of(MapperConfig)), SueStreamPort(config.carrier())
        parts = {"station": station, "mapper": mapper, "carrier": carrier}
        upper = ports_but(station, ("req_i", "rsp_i", "req_o", "rsp_o", "link_up", "up"))
        lower = ports_but(carrier, ("cmd_i", "cmd_o", "up"))
        counters = counters_of(parts)
        self.COUNTERS = {name: part.COUNTERS[inner] for name, (part, inner) in counters.items()}
        own = {"up": Out(1), "counters": Out(counter_layout(self.COUNTERS))}
        super().__init__(merged(upper, lower, own))

        for name, part in parts.items():
            self.add(name, part)
        for name, (part, inner) in counters.items():
            self.tie(self.counters[name], part.counters[inner])
        export(self, station, upper)
        export(self, carrier, lower)
        self.join(station.req_o[0], mapper.req_i)
        self.join(station.rsp_o[0], mapper.rsp_i)
        self.join(mapper.req_o, station.req_i[0])
        self.join(mapper.rsp_o, station.rsp_i[0])
        for vc in wire.REQUESTS, wire.RESPONSES:
            self.join(mapper.cmd_o[vc], carrier.cmd_i[vc])
            self.join(carrier.cmd_o[vc], mapper.cmd_i[vc])
        self.tie(mapper.xpu, self.xpu)
        self.tie(station.link_up, 1)
        self.tie(self.up, both(self, station.up, carrier.up))
