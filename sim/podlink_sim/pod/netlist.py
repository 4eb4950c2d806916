"""Flattens assemblies into the parts that are compiled and the wires between their ports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Const, Elaboratable, Signal, Value
from amaranth.hdl._ast import Concat, Slice
from amaranth.lib import wiring

from podlink.lib.assembly import Assembly
from podlink_flow.ports import Port, flat_ports


@dataclass(frozen=True, eq=False)
class _Bits:
    """``width`` bits of a signal or a constant, from ``start``."""

    of: Signal | Const
    start: int
    width: int


@dataclass(frozen=True)
class _Pin:
    """Bits of a port of a compiled part, from ``start``."""

    name: str
    start: int
    width: int


class Netlist:
    """The circuit of some components, each of which may be an ``Assembly``.

    ``parts`` has what is not an assembly, by a name such as ``switch_link03``. The harness reaches
    each component's own ports as ``name.port``, whichever of its parts they lead to. ``joins``
    are wires between the components, each a sink and its source.
    """

    def __init__(
        self, components: Mapping[str, wiring.Component], joins: Iterable[tuple[Value, Value]] = ()
    ) -> None:
        self.parts: dict[str, wiring.Component] = {}
        self._components = components
        self._wires: dict[int, list[tuple[int, _Bits]]] = defaultdict(list)  # by the sink's id
        self._outputs: dict[int, list[tuple[int, _Pin]]] = defaultdict(list)  # by the signal's id
        self._inputs: list[tuple[str, Port]] = []
        self._outer_inputs: set[str] = set()
        for name, component in components.items():
            self._add(name, component)
        for sink, source in joins:
            self._connect(sink, source)

    def lines(self) -> Iterator[str]:
        """The wires, ties and aliases, as the harness reads them."""
        aliases = dict(self._output_aliases())
        for name, port in self._inputs:
            at = 0
            for source in self._sources(_Bits(port.signal, port.offset, port.width)):
                if isinstance(source, str):
                    yield f"tie sink={name} at={at} bits={source}"
                    at += len(source)
                    continue
                if source.name in self._outer_inputs:
                    if source.width == port.width and source.name not in aliases:
                        aliases[source.name] = name  # any other load copies from this one
                        break
                    source = _Pin(aliases.get(source.name, source.name), source.start, source.width)
                place = f"at={at} source={source.name} from={source.start} width={source.width}"
                yield f"wire sink={name} {place}"
                at += source.width
        yield from (f"alias name={outer} pin={inner}" for outer, inner in aliases.items())

    def _add(self, name: str, component: wiring.Component) -> None:
        _mark_used(component)
        if not isinstance(component, Assembly):
            if self.parts.setdefault(name, component) is not component:
                raise ValueError(f"two parts are named {name}")
            for port in flat_ports(component):
                if port.is_input:
                    self._inputs.append((f"{name}.{port.name}", port))
                else:
                    self._drive(name, port)
            return
        for inner, part in component.parts.items():
            self._add(f"{name}_{inner}", part)
        for sink, source in component.wires:
            self._connect(sink, source)
        if self._components.get(name) is component:
            for port in filter(lambda port: port.is_input, flat_ports(component)):
                self._drive(name, port)
                self._outer_inputs.add(f"{name}.{port.name}")

    def _drive(self, owner: str, port: Port) -> None:
        pin = _Pin(f"{owner}.{port.name}", 0, port.width)
        self._outputs[id(port.signal)].append((port.offset, pin))

    def _connect(self, sink: Value, source: Value) -> None:
        at = 0
        for into in _pieces(sink, 0, len(sink)):
            start = into.start
            for bits in _pieces(source, at, into.width):
                self._wires[id(into.of)].append((start, bits))
                start += bits.width
            at += into.width

    def _sources(self, bits: _Bits) -> Iterator[_Pin | str]:
        """What drives ``bits``, from the lowest up: pins, and constants as their digits."""
        if isinstance(bits.of, Const):
            yield _digits(bits.of.value, bits.start, bits.width)
            return
        at, end = bits.start, bits.start + bits.width
        drivers = self._wires[id(bits.of)] or self._outputs[id(bits.of)]
        for start, driver in sorted(drivers, key=lambda entry: entry[0]):
            low, high = max(at, start), min(end, start + driver.width)
            if low >= high:
                continue
            if at < low:
                yield _digits(bits.of.init, at, low - at)
            if isinstance(driver, _Pin):
                yield _Pin(driver.name, low - start, high - low)
            else:
                yield from self._sources(_Bits(driver.of, driver.start + low - start, high - low))
            at = high
        if at < end:
            yield _digits(bits.of.init, at, end - at)

    def _output_aliases(self) -> Iterator[tuple[str, str]]:
        """Each output of an assembly that is one part's whole port, and that port."""
        widths = {pin.name: pin.width for pins in self._outputs.values() for _, pin in pins}
        for name, component in self._components.items():
            for port in flat_ports(component) if isinstance(component, Assembly) else []:
                first = next(self._sources(_Bits(port.signal, port.offset, port.width)))
                if isinstance(first, _Pin) and first.name not in self._outer_inputs:
                    if first.width == port.width == widths[first.name]:
                        yield f"{name}.{port.name}", first.name


def _mark_used(thing: object) -> None:
    """Amaranth warns of what is never elaborated, and of equal parts at most one is."""
    if isinstance(thing, Elaboratable) and not vars(thing).get("_MustUse__used"):
        vars(thing)["_MustUse__used"] = True
        _mark_used(list(vars(thing).values()))
    elif isinstance(thing, list | tuple):
        for item in thing:
            _mark_used(item)


def _pieces(value: Any, start: int, width: int) -> Iterator[_Bits]:
    """The signals and constants that make up ``width`` bits of ``value``, from ``start``."""
    if isinstance(value, Signal | Const):
        yield _Bits(value, start, width)
    elif isinstance(value, Slice):
        yield from _pieces(value.value, value.start + start, width)
    elif getattr(value, "operator", None) in ("u", "s"):  # only a change of signedness
        yield from _pieces(value.operands[0], start, width)
    elif isinstance(value, Concat):
        for part in value.parts:
            low, high = max(start, 0), min(start + width, len(part))
            if low < high:
                yield from _pieces(part, low, high - low)
            start -= len(part)
    else:
        raise ValueError(f"an assembly holds only wires, and {value!r} is logic")


def _digits(value: int, start: int, width: int) -> str:
    return "".join(str(value >> n & 1) for n in range(start, start + width))
