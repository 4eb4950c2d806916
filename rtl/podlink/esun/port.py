"""What every whole Ethernet port is made of: an endpoint, a header engine and a link."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from amaranth.hdl import Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet import EthernetLink, EthernetLinkConfig
from podlink.lib.assembly import Assembly
from podlink.lib.counters import counter_layout
from podlink.lib.stream import Stream

from .engine import EsunEngine, EsunEngineConfig
from .station import StationConfig

_Link = EthernetLinkConfig


@dataclass(frozen=True, kw_only=True)
class PortConfig(StationConfig):
    """The link's parameters. A port's config lists this as a base, ahead of its endpoint's."""

    flow_control: str = _Link.flow_control  # or "pfc", or "none"
    retry: bool = _Link.retry  # link-level retry
    replay_bytes: int = _Link.replay_bytes  # with retry: the store of unacknowledged frames
    peer_buffer_bytes: int = _Link.peer_buffer_bytes  # what the link's far end buffers per class
    max_frame_bytes: int = _Link.max_frame_bytes  # with the FCS; bounds max_commands
    fcs_stages: int = _Link.fcs_stages  # the link's: 2 to 6, or 0 to suit the width
    gap_cycles: int = _Link.gap_cycles  # without a beat, to end a received frame

    def __post_init__(self) -> None:
        super().__post_init__()
        self.link()  # which checks its own parameters

    def of(self, part: Any, **others: Any) -> Any:
        """The config of class ``part``, from ``others`` and the attributes of the same names."""
        shared = (field.name for field in fields(part) if hasattr(self, field.name))
        return part(**{name: getattr(self, name) for name in shared} | others)

    def link(self) -> EthernetLinkConfig:
        return self.of(EthernetLinkConfig, cos_offset=self.network.cos_offset)

    def engine(self) -> EsunEngineConfig:
        return self.of(EsunEngineConfig)


class _Both(wiring.Component):
    first: Signal
    second: Signal
    both: Signal

    def __init__(self) -> None:
        self.config = ()
        super().__init__({"first": In(1), "second": In(1), "both": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.both.eq(self.first & self.second)
        return m


def both(whole: Assembly, first: Signal, second: Signal) -> Signal:
    """High a cycle after two outputs of the parts of ``whole`` are."""
    gate = whole.add("readiness", _Both())
    whole.tie(gate.first, first)
    whole.tie(gate.second, second)
    return gate.both


def ports_but(part: Any, inner: Collection[str]) -> dict[str, wiring.Member]:
    """A part's ports, without its counters and those named in ``inner``."""
    members = part.signature.members
    return {name: members[name] for name in members if name not in {"counters", *inner}}


def merged(*mappings: Mapping[str, Any]) -> dict[str, Any]:
    """The union of ports or of counters, whose names must all differ."""
    result: dict[str, Any] = {}
    for mapping in mappings:
        if both := result.keys() & mapping.keys():
            raise TypeError(f"two parts of a port have {', '.join(sorted(both))}")
        result |= mapping
    return result


def export(whole: Assembly, part: Any, names: Collection[str]) -> None:
    """Wires some ports of ``part`` to those of ``whole`` that have the same names."""
    chosen: Any = wiring.Signature({name: part.signature.members[name] for name in names})
    pairs = zip(chosen.flatten(part), chosen.flatten(whole), strict=True)
    for (_, member, inner), (_, _, outer) in pairs:
        if not isinstance(inner, Const):  # a stream that is always ready has no such wire
            whole.tie(*((inner, outer) if member.flow == In else (outer, inner)))


class Port(Assembly):
    """An ``endpoint`` with a header engine and a link, whose other side is a PHY's streams.

    The endpoint has ``payload_o`` and ``payload_i`` for the engine, ``stop`` and ``held`` for the
    link, and ``ready``. Its other ports and the link's are the port's, and so are all counters.

    ``up`` is high once the endpoint is ready and the link has its credits. ``stop`` shows the
    classes that wait for credits. ``phy_down`` ends the frame that is arriving.
    No output depends combinationally on an input.
    """

    COUNTERS: Mapping[str, str]

    phy_o: Stream
    phy_i: Stream
    phy_down: Signal
    ctl_o: Stream
    ctl_i: Stream
    up: Signal
    stop: Signal
    counters: Any

    def __init__(self, config: PortConfig, endpoint: Any) -> None:
        self.config = config
        engine, link = EsunEngine(config.engine()), EthernetLink(config.link())
        upper = ports_but(endpoint, ("payload_o", "payload_i", "stop", "held", "ready"))
        lower = ports_but(link, ("i", "o", "held", "class_map", "up"))
        self.COUNTERS = merged(endpoint.COUNTERS, engine.COUNTERS, link.COUNTERS)
        own = {"up": Out(1), "counters": Out(counter_layout(self.COUNTERS))}
        super().__init__(merged(upper, lower, own))

        for name, part in ("endpoint", endpoint), ("engine", engine), ("link", link):
            self.add(name, part)
            for counter in part.COUNTERS:
                self.tie(self.counters[counter], part.counters[counter])
        export(self, endpoint, upper)
        export(self, link, lower)
        self.join(endpoint.payload_o, engine.payload_i)
        self.join(engine.frame_o, link.i)
        self.join(link.o, engine.frame_i)
        self.join(engine.payload_o, endpoint.payload_i)
        self.tie(endpoint.stop, link.stop)
        self.tie(link.held, endpoint.held)
        self.tie(link.class_map, 0)
        self.tie(self.up, both(self, link.up, endpoint.ready))
