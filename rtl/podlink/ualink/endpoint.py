"""A whole UALink port: the adapter, UPLI, the transaction layer and the data link layer."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..lib.assembly import Assembly
from ..lib.counters import counter_layout
from ..memory.port import transaction_port
from .adapter.config import WIDTH, PortStatus, Resume, UpliAdapterConfig
from .adapter.core import UpliAdapter
from .dl.config import UalinkDlConfig
from .dl.core import UalinkDl
from .tl.config import UalinkTlConfig
from .tl.core import UalinkTl
from .upli.signals import UPLI
from .upli.station import UpliStation, UpliStationConfig

_Adapter, _Tl, _Dl = UpliAdapterConfig, UalinkTlConfig, UalinkDlConfig


@dataclass(frozen=True, kw_only=True)
class UalinkEndpointConfig:
    peers: int = _Adapter.peers  # XPU ids from 0 to peers - 1 can be reached
    request_slots: int = _Adapter.request_slots  # requests in flight: a power of two to 1,024
    response_slots: int = _Adapter.response_slots  # requests that the memory holds: 2 to 2,048
    isolation: str = _Adapter.isolation  # what a time-out isolates: that "peer", or the "station"
    buffer_beats: int = _Adapter.buffer_beats  # of each UPLI channel: 8, 16, 32 or 64
    command_credits: int = _Tl.command_credits  # requests that the TL holds, and responses
    data_credits: int = _Tl.data_credits  # 64-byte beats that it holds for each of the two
    send_beats: int = _Tl.send_beats  # beats in each of its two send queues
    cache_rows: int = _Tl.cache_rows  # ids below this get compressed requests; alike at both ends
    replay_flits: int = _Dl.replay_flits  # DL flits in the replay buffer, 1 to 255
    phy_width: int = _Dl.phy_width  # bits per PHY beat: 64, 128, 256 or 512
    uart_words: int = _Dl.uart_words  # 32-bit words in each of the DL's UART buffers

    def __post_init__(self) -> None:
        for part in (_Adapter, _Tl, _Dl):
            self.of(part)  # which checks its own parameters

    def of(self, part: Any, **others: Any) -> Any:
        """The config of class ``part``, from the fields that it shares with this one."""
        shared = (field.name for field in fields(part) if hasattr(self, field.name))
        return part(**{name: getattr(self, name) for name in shared}, **others)


_COUNTED: dict[str, Any] = {
    "adapter": UpliAdapter,
    "station": UpliStation,
    "tl": UalinkTl,
    "dl": UalinkDl,
}


def _counter_name(part: str, name: str) -> str:
    """A counter keeps its name, with its part's behind it if another part has the same."""
    shared = sum(name in core.COUNTERS for core in _COUNTED.values()) > 1
    return f"{name}_{part}" if shared else name


_OUTWARD = {
    "adapter": {"xpu": "xpu", "timeout": "timeout"},
    "station": {"up": "up"},
    "tl": {"settings": "tl_settings", "status": "tl_status"},
    "dl": {
        "status": "dl_status",
        **{name: name for name in ("link_up", "hold_idle", "identify", "uart_reset")},
        **{name: name for name in ("rs", "settings", "inject")},
    },
}
"""The plain ports of each part that are also the endpoint's, and their names there."""


class UalinkEndpoint(Assembly):
    """The transaction port on one side, a PHY's streams on the other.

    ``up`` is high while the link has its credits and the station can use it. When the link is
    lost, or a peer does not answer within ``timeout`` cycles, requests end as UNDELIVERABLE until a
    beat on ``resume_i``. A TL fault takes the link down until a pulse on ``hold_idle``.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        _counter_name(part, name): meaning
        for part, core in _COUNTED.items()
        for name, meaning in core.COUNTERS.items()
    }

    req_i: Any
    rsp_o: Any
    req_o: Any
    rsp_i: Any
    resume_i: Any
    phy_o: Any
    phy_i: Any
    uart_i: Any
    uart_o: Any
    status: Any
    counters: Any

    def __init__(self, config: UalinkEndpointConfig) -> None:
        self.config = config
        adapter = UpliAdapter(config.of(UpliAdapterConfig))
        station = UpliStation(config.of(UpliStationConfig, gapless=True))
        tl = UalinkTl(config.of(UalinkTlConfig))
        dl = UalinkDl(config.of(UalinkDlConfig))
        parts: dict[str, Any] = {"adapter": adapter, "station": station, "tl": tl, "dl": dl}
        super().__init__(
            {
                **transaction_port(WIDTH),
                "resume_i": In(stream.Signature(Resume)),
                "status": Out(PortStatus),
                **{n: dl.signature.members[n] for n in ("phy_o", "phy_i", "uart_i", "uart_o")},
                **{
                    outer: parts[part].signature.members[inner]
                    for part, names in _OUTWARD.items()
                    for inner, outer in names.items()
                },
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

        for name, part in parts.items():
            self.add(name, part)
            for inner, outer in _OUTWARD[name].items():
                ends = getattr(part, inner), getattr(self, outer)
                self.tie(*(ends if self.signature.members[outer].flow == In else ends[::-1]))
            for counter in part.COUNTERS:
                self.tie(self.counters[_counter_name(name, counter)], part.counters[counter])

        self._join_upli(adapter.originator, station.completer)
        self._join_upli(station.originator, adapter.completer)
        for source, sink in (
            (self.req_i, adapter.req_i[0]),
            (self.rsp_i, adapter.rsp_i[0]),
            (self.resume_i, adapter.resume_i[0]),
            (station.req_o[0], tl.req_i),
            (station.rsp_o[0], tl.rsp_i),
            (tl.flit_o, dl.tl_i),
            (self.uart_i, dl.uart_i),
            (dl.phy_o, self.phy_o),
            (self.phy_i, dl.phy_i),
            (dl.uart_o, self.uart_o),
            (dl.tl_o, tl.flit_i),
            (tl.req_o, station.req_i[0]),
            (tl.rsp_o, station.rsp_i[0]),
            (adapter.req_o[0], self.req_o),
            (adapter.rsp_o[0], self.rsp_o),
        ):
            self.join(source, sink)
        self.tie(self.status, adapter.status[0])
        self.tie(station.resume, adapter.resumed)
        self.tie(station.link_up, tl.status.running)
        self.tie(tl.link_up, dl.link_up)
        self.tie(dl.contain, tl.status.fault)

    def _join_upli(self, originator: Any, completer: Any) -> None:
        for name, member in UPLI.members.items():
            ends = getattr(completer, name), getattr(originator, name)
            self.tie(*(ends if member.flow == Out else ends[::-1]))
