"""How a component's signature becomes flat Verilog ports.

A stream named ``i`` or ``o`` is ``s_axis`` or ``m_axis``; ``phy_i`` and ``phy_o`` are ``s_phy`` and
``m_phy``; element 3 of an array is ``s03_axis``. Payload fields with an AXI4-Stream meaning take
its names. Every other field of a struct becomes a port of its own, such as ``s_req_address``.
An interface of AXI's five channels has AXI's names, such as ``s_axi_awvalid``.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import ShapeCastable, Signal, Value
from amaranth.lib import data, stream, wiring

AXI_NAMES = {
    "data": "tdata",
    "keep": "tkeep",
    "strobe": "tstrb",
    "last": "tlast",
    "bad": "tuser",
    "dest": "tdest",
    "source": "tid",
}
AXI_CHANNELS = ["aw", "w", "b", "ar", "r"]


@dataclass(frozen=True)
class Port:
    """One Verilog port: ``width`` bits of one of the component's signals, from ``offset``."""

    name: str
    is_input: bool
    signal: Signal
    offset: int
    width: int

    @property
    def value(self) -> Value:
        return self.signal[self.offset : self.offset + self.width]


@dataclass(frozen=True)
class Pin:
    """A port of the top module. ``port`` is what it stands for, unless it is ``clk`` or ``rst``."""

    name: str
    is_input: bool
    width: int
    clock: str  # the name of the pin that times it
    inverted: bool = False
    port: Port | None = None

    @property
    def is_clock(self) -> bool:
        return self.name == self.clock

    @property
    def is_reset(self) -> bool:
        return self.is_input and self.name.rpartition("_")[2] in ("rst", "aresetn")


def pins_of(component: wiring.Component, *, reset_low: bool = False) -> list[Pin]:
    """Every port of ``component``'s export, with its clock and its reset first.

    A core with a second clock has the input ``X_clk``, may have ``X_rst``, and lists in
    ``CLOCKED_BY`` the members that each such clock times.
    """

    def styled(name: str) -> str:
        name = re.sub(r"(^|_)rst$", r"\1aresetn", name) if reset_low else name
        return re.sub(r"(^|_)clk$", r"\1aclk", name) if reset_low else name

    others = getattr(component, "CLOCKED_BY", {})
    clocks = {member: clock for clock, members in others.items() for member in members}
    pins = [Pin(styled("clk"), True, 1, styled("clk"))]
    pins.append(Pin(styled("rst"), True, 1, styled("clk"), reset_low))
    for member in component.signature.members:
        clock = clocks.get(member, "clk")
        for port in member_ports(component, member):
            is_own = port.name in (clock, clock.replace("clk", "rst"))
            name = styled(port.name) if is_own else port.name
            inverted = is_own and name.endswith("aresetn")
            pins.append(Pin(name, port.is_input, port.width, styled(clock), inverted, port))
    return pins


def flat_ports(component: wiring.Component) -> list[Port]:
    """The Verilog ports of ``component``, without its clock and reset."""
    return list(_interface_ports("", component, component.signature.members))


def member_ports(component: wiring.Component, name: str) -> list[Port]:
    """The Verilog ports that one member of ``component``'s signature becomes."""
    return list(_interface_ports("", component, {name: component.signature.members[name]}))


def _interface_ports(prefix: str, interface: Any, members: Any) -> Iterator[Port]:
    for name, member in members.items():
        is_input = member.flow == wiring.In
        value = getattr(interface, name)
        numbered = [(f"{n:02}", v) for n, v in enumerate(value)] if member.dimensions else None
        for number, item in numbered or [("", value)]:
            if member.is_port:
                yield from _field_ports(prefix + name + number, is_input, item, member.shape)
            elif isinstance(member.signature, stream.Signature):
                role = "axis" if name in ("i", "o") else name.removesuffix("_i").removesuffix("_o")
                side = "s" if is_input else "m"
                yield from _stream_ports(f"{prefix}{side}{number}_{role}", is_input, item)
            elif list(member.signature.members) == AXI_CHANNELS:
                yield from _axi_ports(f"{prefix}{name}{number}_", item, member.signature.members)
            else:
                inner = member.signature.members
                yield from _interface_ports(f"{prefix}{name}{number}_", item, inner)


def _axi_ports(prefix: str, interface: Any, channels: Any) -> Iterator[Port]:
    for name, member in channels.items():
        port, is_input = getattr(interface, name), member.flow == wiring.In
        yield Port(f"{prefix}{name}valid", is_input, port.valid, 0, 1)
        yield Port(f"{prefix}{name}ready", not is_input, port.ready, 0, 1)
        for key, shape, offset in _fields(port.payload.shape()):
            yield from _field_ports(f"{prefix}{name}{key}", is_input, port.payload, shape, offset)


def _stream_ports(name: str, is_input: bool, port: Any) -> Iterator[Port]:
    yield Port(f"{name}_tvalid", is_input, port.valid, 0, 1)
    if isinstance(port.ready, Signal):
        yield Port(f"{name}_tready", not is_input, port.ready, 0, 1)
    fields = _fields(port.payload.shape())
    for field_name, shape, offset in fields or [("data", port.payload.shape(), 0)]:
        field_name = AXI_NAMES.get(field_name, field_name)
        yield from _field_ports(f"{name}_{field_name}", is_input, port.payload, shape, offset)


def _field_ports(
    name: str, is_input: bool, signal: Any, shape: Any, offset: int = 0
) -> Iterator[Port]:
    if fields := _fields(shape):
        for key, inner, start in fields:
            yield from _field_ports(f"{name}_{key}", is_input, signal, inner, offset + start)
    elif width := data.Field(shape, 0).width:
        whole = Value.cast(signal)
        assert isinstance(whole, Signal)
        yield Port(name, is_input, whole, offset, width)


def _fields(shape: Any) -> list[tuple[str, Any, int]]:
    """The name, shape and offset of each field of a struct or array; none for a plain value."""
    while isinstance(shape, ShapeCastable) and not isinstance(shape, data.Layout):
        shape = shape.as_shape()
    if not isinstance(shape, data.StructLayout | data.ArrayLayout):
        return []
    return [(str(key), field.shape, field.offset) for key, field in shape]
