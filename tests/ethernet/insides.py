"""Shows a test the registers and RAMs inside a core, so that the core needs no hooks for it."""

import sys
from collections import defaultdict
from types import SimpleNamespace

from amaranth.hdl import Array, Elaboratable, Fragment

from podlink.lib.ram import Ram


class Insides:
    """``insides[part]`` has the local variables of the methods that built ``part``.

    A :class:`Ram` has its ``words`` too.
    """

    def __init__(self):
        self._variables = defaultdict(dict)

    def __getitem__(self, part):
        return SimpleNamespace(**self._variables[part])

    def elaborate(self, core):
        """The result takes the place of ``core`` as a submodule."""
        previous = sys.getprofile()
        sys.setprofile(self._record)
        try:
            return Fragment.get(core, None)
        finally:
            sys.setprofile(previous)

    def _record(self, frame, event, _result):
        if event != "return" or not frame.f_globals.get("__name__", "").startswith("podlink."):
            return
        variables = dict(frame.f_locals)
        part = variables.pop("self", None)
        if isinstance(part, Ram) and frame.f_code.co_name == "elaborate":
            ports = [variables["array"].read_port(domain="comb") for _ in range(part.depth)]
            variables["m"].d.comb += [port.addr.eq(at) for at, port in enumerate(ports)]
            variables["words"] = Array(port.data for port in ports)
        if isinstance(part, Elaboratable):
            self._variables[part] |= variables
