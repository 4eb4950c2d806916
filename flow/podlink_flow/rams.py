"""RAMs as modules of their own, which an ASIC's macros can replace."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

from amaranth.hdl import ClockSignal, Instance

from podlink.lib.bits import index_bits

from .synchronisers import MarkingPlatform


@dataclass(frozen=True, order=True)
class RamKind:
    """One write port and one read port. A write has an enable for each of ``lanes`` equal parts."""

    words: int
    width: int
    lanes: int

    def module(self, top: str) -> str:
        return f"{top}__ram_{self.words}x{self.width}_{self.lanes}"


class ExternalRamPlatform(MarkingPlatform):
    """Has each ``Ram`` instantiate a module in place of its array."""

    def __init__(self, top: str) -> None:
        self.top = top

    def get_ram(self, words: int, write: Any, read: Any) -> Instance:
        kind = RamKind(words, len(write.data), len(write.en))
        pins = {"i_we": write.en, "i_waddr": write.addr, "i_wdata": write.data}
        pins |= {"i_re": read.en, "i_raddr": read.addr, "o_rdata": read.data}
        return Instance(kind.module(self.top), i_clk=ClockSignal(), **pins)


def rams_in(verilog: str, top: str) -> dict[RamKind, int]:
    """How many of each kind the hierarchy under ``top`` holds."""
    bodies = dict(re.findall(r"(?ms)^module (\w+) ?\((.*?)^endmodule", verilog))

    @cache
    def under(module: str) -> Counter[RamKind]:
        if module not in bodies:
            return Counter([RamKind(*map(int, re.findall(r"\d+", module.rpartition("_ram_")[2])))])
        inner = re.findall(rf"(?m)^  ({top}__\w+) +\S+ +\($", bodies[module])
        return sum(map(under, inner), Counter())

    return dict(sorted(under(top).items()))


def listing(rams: dict[RamKind, int], top: str) -> str:
    """A CSV file with a line for each module."""
    lines = ["module,words,width,write_enables,instances,bits"]
    for kind, count in rams.items():
        sizes = kind.words, kind.width, kind.lanes, count, kind.words * kind.width * count
        lines.append(",".join([kind.module(top), *map(str, sizes)]))
    return "\n".join([*lines, ""])


_CONTRACT = """\
// The RAMs of {top}. Replace any module with a macro that keeps these rules.
//   A write takes effect at the clock's edge, for each part of wdata whose bit of we is high.
//   rdata follows raddr by one cycle, and holds while re is low.
//   Reading a word as it is written, or before it ever was, may give anything.
// With PODLINK_RAM_X defined, these models give X for such a read.
"""
_MODULE = """
module {name} (
  input  wire clk,
  input  wire [{lanes}-1:0] we,
  input  wire [{address}-1:0] waddr,
  input  wire [{width}-1:0] wdata,
  input  wire re,
  input  wire [{address}-1:0] raddr,
  output reg  [{width}-1:0] rdata
);
  reg [{width}-1:0] words [0:{words}-1];
  always @(posedge clk) begin
{writes}
    if (re) rdata <= words[raddr];
`ifdef PODLINK_RAM_X
    if (re && we != 0 && raddr == waddr) rdata <= {{{width}{{1'bx}}}};
`endif
  end
endmodule
"""


def models(rams: dict[RamKind, int], top: str) -> str:
    """Verilog with a plain model of each module."""
    text = _CONTRACT.format(top=top)
    for kind in rams:
        bits = kind.width // kind.lanes
        parts = ((n, f"[{n * bits} +: {bits}]") for n in range(kind.lanes))
        writes = (f"    if (we[{n}]) words[waddr]{at} <= wdata{at};" for n, at in parts)
        sizes = vars(kind) | {"address": index_bits(kind.words)}
        text += _MODULE.format(name=kind.module(top), writes="\n".join(writes), **sizes)
    return text
