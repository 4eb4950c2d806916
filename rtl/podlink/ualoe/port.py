"""A whole port for UALink over Ethernet: the UPLI adapter, and a station that faces Ethernet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..esun.port import export, merged, ports_but
from ..lib.assembly import Assembly
from ..lib.counters import counter_layout
from ..lib.stream import Stream
from ..memory.port import transaction_port
from ..ualink import UPLI, UpliAdapter, UpliAdapterConfig
from ..ualink.adapter.config import PortStatus, Resume
from .station import UaloeStation, UaloeStationConfig, counters_of
from .wire import WIDTH

DEFAULT_REQUEST_TIMEOUT = 1 << 24
"""Cycles. The transport's default waits add up to 6,375,000, and run late with many peers."""

_Adapter = UpliAdapterConfig


@dataclass(frozen=True, kw_only=True)
class UaloePortConfig(UaloeStationConfig):
    request_slots: int = _Adapter.request_slots  # requests in flight: a power of two to 1,024
    response_slots: int = _Adapter.response_slots  # requests that the memory holds: 2 to 2,048
    isolation: str = _Adapter.isolation  # what a time-out isolates: that "peer", or the "station"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.of(UpliAdapterConfig)  # which checks its own parameters


class _Patience(wiring.Component):
    """Gives the adapter's watchdog a default that outlasts the transport's retries."""

    given: Signal
    cycles: Signal

    def __init__(self) -> None:
        self.config = ()
        super().__init__({"given": In(32), "cycles": Out(32)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.cycles.eq(Mux(self.given == 0, DEFAULT_REQUEST_TIMEOUT, self.given))
        return m


class UaloePort(Assembly):
    """The transaction port on one side, a PHY's streams on the other.

    ``timeout`` and ``retries`` are the transport's. A request with no response after
    ``request_timeout`` cycles ends as UNDELIVERABLE, and isolates its peer until a beat on
    ``resume_i``. No output depends combinationally on an input.
    """

    COUNTERS: Mapping[str, str]

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    xpu: Signal
    request_timeout: Signal
    resume_i: Stream
    status: Any
    counters: Any

    def __init__(self, config: UaloePortConfig) -> None:
        self.config = config
        adapter = UpliAdapter(config.of(UpliAdapterConfig))
        station = UaloeStation(config.of(UaloeStationConfig))
        parts = {"adapter": adapter, "station": station}
        upper = {
            **transaction_port(WIDTH),
            "request_timeout": In(32),
            "resume_i": In(stream.Signature(Resume)),
            "status": Out(PortStatus),
        }
        lower = ports_but(station, ("originator", "completer", "resume"))
        counters = counters_of(parts)
        self.COUNTERS = {name: part.COUNTERS[inner] for name, (part, inner) in counters.items()}
        super().__init__(merged(upper, lower, {"counters": Out(counter_layout(self.COUNTERS))}))

        for name, part in parts.items():
            self.add(name, part)
        for name, (part, inner) in counters.items():
            self.tie(self.counters[name], part.counters[inner])
        export(self, station, lower)
        for originator, completer in (adapter, station), (station, adapter):
            for name, member in UPLI.members.items():
                ends = getattr(completer.completer, name), getattr(originator.originator, name)
                self.tie(*(ends if member.flow == Out else ends[::-1]))
        self.join(self.req_i, adapter.req_i[0])
        self.join(self.rsp_i, adapter.rsp_i[0])
        self.join(self.resume_i, adapter.resume_i[0])
        self.join(adapter.req_o[0], self.req_o)
        self.join(adapter.rsp_o[0], self.rsp_o)
        self.tie(self.status, adapter.status[0])
        self.tie(adapter.xpu, self.xpu)
        self.tie(station.resume, adapter.resumed)
        patience = self.add("patience", _Patience())
        self.tie(patience.given, self.request_timeout)
        self.tie(adapter.timeout, patience.cycles)
