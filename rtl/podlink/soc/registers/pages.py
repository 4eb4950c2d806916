"""Applies the description to the ports of a core."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from amaranth.hdl import Cat, Const, Signal, Value
from amaranth.lib import data, wiring
from amaranth.utils import ceil_log2

from . import description
from .description import COUNTERS, FAULTS, INPUTS, INTERRUPTS, OUTPUTS, Place
from .model import PAGE_BYTES, WORD_BITS, WORD_BYTES, Access, Page, Register


def described(core: Any) -> list[str]:
    """The members of ``core``'s signature that registers stand for."""
    return [
        name
        for name, member in core.signature.members.items()
        if name in (INPUTS if member.flow == wiring.In else OUTPUTS | COUNTERS)
    ]


def describe(core: Any, name: str, *, soft_reset: bool = True) -> list[Page]:
    """A page of that ``name`` for ``core``, and if it is a switch, one for each of its ports."""
    ports = getattr(core.config, "ports", 0)
    builders = [_Builder(name), *(_Builder(f"port{n}") for n in range(ports))]
    for member in described(core):
        value = getattr(core, member)
        if ports and core.signature.members[member].dimensions:
            for builder, item in zip(builders[1:], value, strict=True):
                builder.add(member, item, core)
        else:
            builders[0].add(member, value, core)
    if soft_reset:
        meaning = "Reset the core once its transactions have ended. Settings are kept"
        pins = (Signal(name=f"soft_reset{role}") for role in ("", "_done", "_needed"))
        builders[0].put("soft_reset", description.SOFT_RESET, Access.START, meaning, *pins)
    return [builder.finish() for builder in builders]


def _words(name: str, value: Any, offset: int) -> Iterator[tuple[str, int, Value]]:
    """The name, offset and bits of a register for each field, or several for a wide one."""
    layout = data.Layout.cast(value.shape()) if isinstance(value, data.View) else None
    if isinstance(layout, data.ArrayLayout):
        stride = WORD_BYTES << ceil_log2(len(list(_words(name, value[0], 0))))
        for n in range(layout.length):
            yield from _words(f"{name}_{n}", value[n], offset + n * stride)
    elif layout is not None:
        for key, _ in layout:
            for word in _words(f"{name}_{key}", value[key], offset):
                offset = word[1] + WORD_BYTES
                yield word
    elif len(bits := Value.cast(value)) > WORD_BITS:
        for n in range(-(-len(bits) // WORD_BITS)):
            part = bits[n * WORD_BITS :][:WORD_BITS]
            yield f"{name}_{('lo', 'hi', 'top')[n]}", offset + n * WORD_BYTES, part
    elif len(bits):
        yield name, offset, bits


class _Builder:
    def __init__(self, name: str) -> None:
        self.page = Page(name)
        self.up: Value = Const(0)
        self.fault_bits: list[Value] = []  # a counter's lowest bit changes whenever it moves
        self.messages: list[Value] = []

    def put(self, *fields: Any, **named: Any) -> None:
        self.page.registers.append(Register(*fields, **named))

    def add(self, member: str, value: Any, core: Any) -> None:
        name = member.removesuffix("_i").removesuffix("_o")
        if member in COUNTERS:
            self._counters(member, value, getattr(core, member.upper()))
        elif member in INPUTS and hasattr(value, "payload"):
            self._command(name, INPUTS[member], value)
        elif member in INPUTS:
            place = INPUTS[member]
            for word, offset, pin in _words(name, value, place.offset):
                access = Access.PULSE if word in place.pulses else Access.SETTING
                self.put(word, offset, access, place.meaning, pin)
        elif isinstance(value, list):
            for n, item in enumerate(value):
                self._message(f"{name}_{n}", OUTPUTS[member], item, 2 * WORD_BYTES * n)
        elif hasattr(value, "payload"):
            self._message(f"{name}_received", OUTPUTS[member], value, 0)
        else:
            for word, offset, pin in _words(name, value, OUTPUTS[member].offset):
                self.put(word, offset, Access.STATUS, OUTPUTS[member].meaning, pin)
            self.up = value if member == "up" else self.up

    def _counters(self, member: str, counters: Any, meanings: Mapping[str, str]) -> None:
        prefix = member.removesuffix("counters") if "counters" in member else ""
        for n, (key, _) in enumerate(counters.shape()):
            offset, meaning = COUNTERS[member] + WORD_BYTES * n, meanings[key]
            self.put(f"count_{prefix}{key}", offset, Access.STATUS, meaning, counters[key])
            if any(mark in key for mark in FAULTS):
                self.fault_bits.append(counters[key][0])

    def _command(self, name: str, place: Place, port: Any) -> None:
        meaning = f"{place.meaning}, with the values of the registers that follow"
        self.put(f"{name}_send", place.offset, Access.START, meaning, port.valid, port.ready)
        for word, offset, pin in _words(name, port.payload, place.offset + WORD_BYTES):
            self.put(word, offset, Access.SETTING, f"For `{name}_send`", pin, port.valid)

    def _message(self, name: str, place: Place, port: Any, shift: int) -> None:
        valid, arrives = Signal(name=f"{name}_valid"), port.valid & port.ready
        if isinstance(port.ready, Signal):
            self.page.wires.append((port.ready, ~valid))
        offset, meaning = place.offset + shift, "The next register holds something new"
        self.put(valid.name, offset, Access.FLAGS, meaning, valid, arrives)
        for word, at, pin in _words(name, port.payload, offset + WORD_BYTES):
            self.put(word, at, Access.CAPTURE, place.meaning, pin, arrives)
        self.messages.append(valid)

    def finish(self) -> Page:
        page, faults = self.page, Cat(self.fault_bits)
        was_up, faults_were = Signal(), Signal(max(1, len(faults)))
        causes, status, enable = (Signal(len(INTERRUPTS), name=n) for n in ("causes", "irqs", "on"))
        found = (
            self.up & ~was_up,
            was_up & ~self.up,
            faults != faults_were,
            Cat(self.messages).any(),
        )
        page.delays.extend([(was_up, self.up), (faults_were, faults), (causes, Cat(found))])
        identity = Const(description.IDENTITY, WORD_BITS)
        self.put("id", description.ID, Access.STATUS, f"{description.IDENTITY:#x}", identity)
        for name, offset, access, meaning, pin, when in (
            ("irq_status", description.IRQ_STATUS, Access.FLAGS, "What happened", status, causes),
            ("irq_enable", description.IRQ_ENABLE, Access.SETTING, "What raises `irq`", enable, 0),
        ):
            self.put(name, offset, access, meaning, pin, Value.cast(when), bits=INTERRUPTS)

        page.registers.sort(key=lambda register: register.offset)
        offsets = [register.offset for register in page.registers] + [PAGE_BYTES]
        if any(low >= high for low, high in pairwise(offsets)):
            raise ValueError(f"the registers of page {page.name} overlap")
        return page
