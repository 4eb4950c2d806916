"""What a register map is made of."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from amaranth.hdl import Const, Value
from amaranth.utils import ceil_log2

PAGE_BYTES = 0x1000
WORD_BITS = 32
WORD_BYTES = WORD_BITS // 8


class Access(enum.Enum):
    """How a register acts on its ``pin``, and what ``when`` means to it."""

    SETTING = "read, write"  # drives it; a write is refused while ``when`` is high
    STATUS = "read"  # shows it
    CAPTURE = "read, held"  # shows it as it was when ``when`` was last high
    PULSE = "write 1"  # drives it for a cycle
    START = "write 1, reads 1 until done"  # drives it high until ``when`` is
    FLAGS = "read, write 1 to clear"  # drives it; each bit is set by that bit of ``when``


@dataclass(frozen=True, eq=False)
class Register:
    """The low bits of a 32-bit word. All that software can change resets to 0."""

    name: str
    offset: int  # bytes into its page
    access: Access
    meaning: str
    pin: Value
    when: Value = field(default_factory=lambda: Const(0))
    also: Value = field(default_factory=lambda: Const(0))  # sets a START, as a write of 1 would
    bits: Mapping[str, str] = field(default_factory=dict)  # a name and a meaning for each

    @property
    def width(self) -> int:
        return len(self.pin)


@dataclass(frozen=True, eq=False)
class Page:
    """4 KB of registers, with an interrupt status of their own."""

    name: str
    registers: list[Register] = field(default_factory=list)
    wires: list[tuple[Value, Value]] = field(default_factory=list)  # a sink and its source
    delays: list[tuple[Value, Value]] = field(default_factory=list)  # the same, a cycle later

    def __getitem__(self, name: str) -> Register:
        return {register.name: register for register in self.registers}[name]


def address_bits(pages: Sequence[Page]) -> int:
    """Of the AXI4-Lite port that serves ``pages``, which lie one after another."""
    return ceil_log2(len(pages) * PAGE_BYTES)


def addresses(pages: Sequence[Page]) -> dict[str, int]:
    """The address of each register, as ``page_register``."""
    return {
        f"{page.name}_{register.name}": number * PAGE_BYTES + register.offset
        for number, page in enumerate(pages)
        for register in page.registers
    }


def register_addresses(core: Any) -> dict[str, int]:
    """:func:`addresses` for a core that has ``s_axil``."""
    return addresses(core.pages)
