import sys

import pytest
from amaranth.back import rtlil
from amaranth.hdl import Signal
from amaranth.hdl._nir import CombinationalCycle
from amaranth.lib.wiring import In, Out

from podlink_flow import catalogue
from podlink_flow.export import to_verilog, wrap
from podlink_flow.netlist import to_rtlil

from .test_export import Shell


def test_the_netlist_is_the_one_that_amaranth_writes():
    ours, theirs = (wrap(catalogue.build("crossbar", {"ports": 2, "width": 16})) for _ in range(2))
    ports = [(pin.name, pin, None) for pin in theirs[1]]
    expected = rtlil.convert(theirs[0], "top", ports=ports, emit_src=False)
    assert "$meminit" in expected
    assert to_rtlil(*ours, "top") == expected


@pytest.mark.parametrize("move", [lambda x, n: x >> n, lambda x, n: x.bit_select(n, 8)])
def test_a_loop_through_a_shifter_is_still_found(move):
    def body(m, self):
        word = Signal(8)
        m.d.comb += [self.y.eq(move(word, self.n)), word[7].eq(self.y[5])]

    with pytest.raises(CombinationalCycle):
        to_verilog(Shell({"n": In(3), "y": Out(8)}, body), "top")


def test_a_deep_expression_does_not_overflow_the_stack():
    def body(m, self):
        parity = self.a[0]
        for bit in self.a[1:]:
            parity ^= bit
        m.d.comb += self.y.eq(parity)

    limit = sys.getrecursionlimit()
    assert to_verilog(Shell({"a": In(512), "y": Out(1)}, body), "top").count(" ^ ") == 511
    assert sys.getrecursionlimit() == limit
