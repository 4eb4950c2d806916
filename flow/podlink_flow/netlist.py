"""Elaborates a design into RTLIL, with the room and the speed that wide cores need.

Two of Amaranth's passes work bit by bit, and at 512 bits take most of an export's time. They are
replaced here, while a design is converted, by ones that give the same result.
"""

import gc
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from unittest import mock

from amaranth.hdl import Module, Signal

from .recursion import Result, call_deeply
from .synchronisers import MarkingPlatform

# These are Amaranth's internals, which the stubs leave out. A test compares the results.
_nir: Any = importlib.import_module("amaranth.hdl._nir")
_rtlil: Any = importlib.import_module("amaranth.back.rtlil")
_check_comb_cycles = _nir.Netlist.check_comb_cycles
_emit_memory = _rtlil.ModuleEmitter.emit_memory

_one_at_a_time = threading.Lock()


def to_rtlil(m: Module, pins: Sequence[Signal], top: str, platform: object = None) -> str:
    """The RTLIL of ``m``, as the module ``top`` with the ports ``pins``."""
    ports = [(pin.name, pin, None) for pin in pins]
    platform = platform or MarkingPlatform()
    return converting(lambda: _rtlil.convert(m, top, platform, ports=ports, emit_src=False))


def converting(function: Callable[[], Result]) -> Result:
    """Calls ``function``, which has Amaranth convert a design."""
    with (
        _one_at_a_time,
        mock.patch.object(_nir.Netlist, "check_comb_cycles", _check_cycles_in_linear_time),
        mock.patch.object(_rtlil.ModuleEmitter, "emit_memory", _emit_cleared_memory_at_once),
    ):
        collecting = gc.isenabled()
        gc.disable()  # nearly all that is made stays alive to the end
        try:
            return call_deeply(function)
        finally:
            if collecting:
                gc.enable()


def _check_cycles_in_linear_time(netlist: Any) -> None:
    """Where each output bit of a cell depends on every input bit, only bit 0 lists them all."""

    def through_bit_0(index: int, cell: Any, bit: int) -> Iterator[tuple[Any, Any]]:
        if bit == 0:
            return type(cell).comb_edges_to(cell, 0)
        return iter([(_nir.Net.from_cell(index, 0), cell.src_loc)])

    for index, cell in enumerate(netlist.cells):
        shift = isinstance(cell, _nir.Operator) and cell.operator in ("<<", "u>>", "s>>")
        if shift or isinstance(cell, _nir.Part):
            cell.comb_edges_to = partial(through_bit_0, index, cell)
    _check_comb_cycles(netlist)


def _emit_cleared_memory_at_once(emitter: Any, index: int, cell: Any) -> None:
    if any(cell.init) or not cell.width * cell.depth:
        return _emit_memory(emitter, index, cell)
    bits, ones = cell.width * cell.depth, "1" * cell.width
    emitter.builder.cell(
        "$meminit_v2",
        ports={
            "ADDR": emitter.sigspec(),
            "DATA": f"{bits}'{'0' * bits}",
            "EN": f"{cell.width}'{ones}",
        },
        parameters={
            "MEMID": emitter.memories[index].memid,
            "ABITS": 0,
            "WIDTH": cell.width,
            "WORDS": cell.depth,
            "PRIORITY": 0,
        },
        src_loc=cell.src_loc,
    )
