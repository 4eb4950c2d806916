"""Any endpoint or switch, with registers in place of its settings, state and counters."""

from collections.abc import Iterable
from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.stream import forward
from ...memory.port import transaction_port
from ..axi.signals import axi4_lite
from .bank import Bank
from .description import KEPT
from .lite import serve
from .model import address_bits
from .pages import describe, described
from .restart import restartable

TRANSACTION_STREAMS = tuple(transaction_port(64))


def left_as_ports(core: Any) -> dict[str, wiring.Member]:
    """The members of ``core``'s signature that registers do not replace."""
    replaced = set(described(core)).difference(KEPT)
    return {name: each for name, each in core.signature.members.items() if name not in replaced}


def pass_through(m: Module, outer: Any, core: Any, names: Iterable[str]) -> None:
    """Joins those members of ``core`` to the same ones of the component that encloses it."""
    members: Any = wiring.Signature({name: core.signature.members[name] for name in names})
    pairs = zip(members.flatten(outer), members.flatten(core), strict=True)
    for (_, member, outside), (_, _, inside) in pairs:
        sink, source = (inside, outside) if member.flow == In else (outside, inside)
        if isinstance(sink, Signal) or hasattr(sink, "as_value"):  # and not a constant `ready`
            m.d.comb += sink.eq(source)


class Managed(wiring.Component):
    """``core``, set up and watched through ``s_axil``. ``pages`` describes the registers.

    ``irq`` is high while a page has a bit that is set in both ``irq_status`` and ``irq_enable``.

    Latency: an access takes 7 or 8 cycles, and one runs at a time.
    Reset: the core is reset, and every register is 0, which selects each default.
    """

    s_axil: Any
    irq: Signal

    def __init__(self, core: Any) -> None:
        self.core, self.config = core, core.config
        self.body = core  # an export puts the same logic here, with its repeated parts shared
        self.pages = describe(core, "switch" if hasattr(core.config, "ports") else "port")
        bus = {"s_axil": In(axi4_lite(address_bits(self.pages))), "irq": Out(1)}
        super().__init__(left_as_ports(core) | bus)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bank = bank = Bank(self.pages)
        accesses, replies = serve(m, self.s_axil)
        forward(m, accesses, bank.i)
        forward(m, bank.o, replies)
        m.d.comb += self.irq.eq(bank.irq)

        ports = list(left_as_ports(self.core))
        held = TRANSACTION_STREAMS if set(TRANSACTION_STREAMS) <= set(ports) else ()
        restartable(m, self.core, self.body, self.pages[0], self if held else None)
        pass_through(m, self, self.core, (name for name in ports if name not in held))
        return m
