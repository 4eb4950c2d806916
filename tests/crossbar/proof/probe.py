"""Reaches into an elaborated design, for properties that speak of its registers and RAMs."""

from unittest import mock

from amaranth.hdl import Array, Fragment
from amaranth.lib.memory import Memory


class Probe:
    """A module. ``probe.name`` is a submodule or a signal it drives; ``part`` has its ports."""

    def __init__(self, fragment, words):
        self.part = fragment.origins[0]
        self.words = words.get(self.part)  # of a RAM's array
        for statements in fragment.statements.values():
            vars(self).update({signal.name: signal for signal in statements._lhs_signals()})
        for child, name, _ in fragment.subfragments:
            setattr(self, name, Probe(child, words))

    def __getitem__(self, name):
        return getattr(self, name)


def add_probed(m, name, component):
    """Adds ``component`` to ``m``, with a read port on every word of RAM, and returns its probe."""
    words, elaborate = {}, Memory.elaborate

    def with_windows(memory, platform):
        ports = [memory.read_port(domain="comb") for _ in range(memory.depth)]
        m.d.comb += [port.addr.eq(address) for address, port in enumerate(ports)]
        words[memory] = Array(port.data for port in ports)
        return elaborate(memory, platform)

    with mock.patch.object(Memory, "elaborate", with_windows):
        m.submodules[name] = fragment = Fragment.get(component, None)
    return Probe(fragment, words)
