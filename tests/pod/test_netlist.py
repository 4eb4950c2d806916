"""Flattening assemblies."""

import pytest
from amaranth.hdl import Cat
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.assembly import Assembly
from podlink_sim.pod.netlist import Netlist

PAIR = data.StructLayout({"low": 4, "high": 12})


class Leaf(wiring.Component):
    def __init__(self):
        super().__init__({"a": In(PAIR), "n": In(3, init=6), "q": Out(PAIR), "word": Out(16)})


def wrapped():
    inner = Assembly({"a": In(PAIR), "q": Out(PAIR)})
    leaf = inner.add("leaf", Leaf())
    inner.tie(leaf.a, inner.a)
    inner.tie(inner.q, leaf.q)
    return inner


def test_wires_pass_through_nested_assemblies():
    top = Assembly({"n": In(3), "q": Out(PAIR)})
    first, second = top.add("first", Leaf()), top.add("second", Leaf())
    inner = top.add("inner", wrapped())
    top.tie(first.n, top.n)
    top.tie(second.n, top.n)
    top.tie(first.a, 0x123)
    top.tie(inner.a, first.word)
    top.tie(second.a, Cat(first.q.high, inner.q.low))
    top.tie(top.q, inner.q)
    netlist = Netlist({"top": top})
    assert list(netlist.parts) == ["top_first", "top_second", "top_inner_leaf"]
    assert list(netlist.lines()) == [
        "tie sink=top_first.a_low at=0 bits=1100",
        "tie sink=top_first.a_high at=0 bits=010010000000",
        "wire sink=top_second.a_low at=0 source=top_first.q_high from=0 width=4",
        "wire sink=top_second.a_high at=0 source=top_first.q_high from=4 width=8",
        "wire sink=top_second.a_high at=8 source=top_inner_leaf.q_low from=0 width=4",
        "wire sink=top_second.n at=0 source=top_first.n from=0 width=3",
        "wire sink=top_inner_leaf.a_low at=0 source=top_first.word from=0 width=4",
        "wire sink=top_inner_leaf.a_high at=0 source=top_first.word from=4 width=12",
        "tie sink=top_inner_leaf.n at=0 bits=011",
        "alias name=top.q_low pin=top_inner_leaf.q_low",
        "alias name=top.q_high pin=top_inner_leaf.q_high",
        "alias name=top.n pin=top_first.n",
    ]


def test_logic_in_an_assembly_is_refused():
    top = Assembly({})
    leaf = top.add("leaf", Leaf())
    top.tie(leaf.a, ~leaf.word)
    with pytest.raises(ValueError, match="only wires"):
        Netlist({"top": top})
