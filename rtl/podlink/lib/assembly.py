"""Components that are nothing but parts and wires."""

from collections.abc import Mapping
from typing import Any, TypeVar

from amaranth.hdl import Const, Module, Signal, Value
from amaranth.lib import wiring

from .stream import Stream

Part = TypeVar("Part", bound=wiring.Component)


class Wires:
    """A list of connections, each a sink and its source."""

    def __init__(self) -> None:
        self.wires: list[tuple[Value, Value]] = []

    def tie(self, sink: Any, source: Any) -> None:
        """Drives a port, or a field of one, from another or from an integer."""
        sink = Value.cast(sink)
        source = Const(source, len(sink)) if isinstance(source, int) else Value.cast(source)
        if len(sink) != len(source):
            raise ValueError(f"cannot drive {sink!r} from {source!r}: their widths differ")
        self.wires.append((sink, source))

    def join(self, source: Stream, sink: Stream) -> None:
        """Joins two streams of one layout."""
        self.tie(sink.valid, source.valid)
        self.tie(sink.payload, source.payload)
        if isinstance(source.ready, Signal):
            self.tie(source.ready, sink.ready)


class Assembly(wiring.Component, Wires):
    """A component with no logic of its own, whose structure tools can read.

    It elaborates like any other. The pod simulator instead compiles each distinct part once and
    copies values along ``wires`` between clock edges. That sets three rules for a part that is not
    itself an assembly:

    - none of its outputs depends combinationally on an input;
    - its class and its ``config`` determine it, so a port number comes in on a wire;
    - a wire joins whole ports or whole fields of ports, or ties one to a constant.
    """

    def __init__(self, members: Mapping[str, wiring.Member]) -> None:
        wiring.Component.__init__(self, dict(members))
        Wires.__init__(self)
        self.parts: dict[str, Any] = {}

    def add(self, name: str, part: Part) -> Part:
        """Adds a part and returns it."""
        self.parts[name] = part
        return part

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, part in self.parts.items():
            m.submodules[name] = part
        m.d.comb += [sink.eq(source) for sink, source in self.wires]
        return m
