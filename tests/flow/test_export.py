import re

import cocotb
import pytest
from amaranth.hdl import Module, Signal
from amaranth.lib import cdc, data, memory, wiring
from amaranth.lib.wiring import In, Out
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Timer

from podlink.lib.fifo import Fifo
from podlink.lib.stream import packets
from podlink_flow import verilator
from podlink_flow.export import to_verilog, write_verilog
from podlink_sim.cocotb import runner


class Shell(wiring.Component):
    """A component of the given members, whose logic is ``body(m, self)``."""

    def __init__(self, members, body=lambda m, self: None):
        self.body = body
        super().__init__(members)

    def elaborate(self, platform):
        m = Module()
        self.body(m, self)
        return m


def header(text, top):
    """The direction, width and name of each port of ``top``, in order."""
    ports = re.search(rf"(?s)module {top} \((.*?)\);", text)[1]
    found = re.findall(r"(input|output) +wire +(?:\[(\d+):0\])? *(\S+?) ?,?\n", ports)
    return [(direction, int(msb or 0) + 1, name) for direction, msb, name in found]


@pytest.mark.parametrize("kind", [cdc.FFSynchronizer, cdc.AsyncFFSynchronizer])
def test_a_synchronisers_registers_are_marked(kind):
    def body(m, self):
        m.submodules.cdc = kind(self.a, self.b)

    text = to_verilog(Shell({"a": In(1), "b": Out(1)}, body), "top")
    marked = re.findall(r'ASYNC_REG = "TRUE" \*\)\s+(?:reg|output) (\w+)', text)
    assert sorted(marked) == ["stage0", "stage1"]


def test_ports_are_flat_and_in_the_signatures_order():
    members = {
        "i": In(packets(16, dest=2)).array(1),
        "phy_o": Out(packets(8, always_ready=True)),
        "status": Out(data.StructLayout({"up": 1, "held": data.ArrayLayout(4, 2), "none": 0})),
        "signed": In(3),
    }
    assert header(to_verilog(Shell(members), "top"), "top") == [
        ("input", 1, "clk"),
        ("input", 1, "rst"),
        ("input", 1, "s00_axis_tvalid"),
        ("output", 1, "s00_axis_tready"),
        ("input", 16, "s00_axis_tdata"),
        ("input", 2, "s00_axis_tkeep"),
        ("input", 1, "s00_axis_tlast"),
        ("input", 1, "s00_axis_tuser"),
        ("input", 2, "s00_axis_tdest"),
        ("output", 1, "m_phy_tvalid"),
        ("output", 8, "m_phy_tdata"),
        ("output", 1, "m_phy_tkeep"),
        ("output", 1, "m_phy_tlast"),
        ("output", 1, "m_phy_tuser"),
        ("output", 1, "status_up"),
        ("output", 4, "status_held_0"),
        ("output", 4, "status_held_1"),
        ("input", 3, "\\signed"),
    ]


def test_two_ports_of_one_name_are_refused():
    members = {"a": In(data.StructLayout({"b": 1})), "a_b": In(1)}
    with pytest.raises(ValueError, match="both named a_b"):
        to_verilog(Shell(members), "top")


def test_module_names_stay_distinct_when_flattened():
    def body(m, self):
        m.submodules.a = outer = Module()
        outer.submodules.b = Fifo(8, 2)
        m.submodules.a__b = Fifo(8, 4)

    names = re.findall(r"(?m)^module (\S+?) ?\(", to_verilog(Shell({}, body), "top"))
    assert len(set(names)) == len(names) == 7
    assert all(re.fullmatch(r"top\w*", name) for name in names)


def test_only_cleared_memories_are_rolled_up():
    def body(m, self):
        for name, init in (("blank", []), ("rom", [0, 0, 7])):
            m.submodules[name] = array = memory.Memory(shape=8, depth=300, init=init)
            m.d.comb += getattr(self, name).eq(array.read_port().data)

    text = to_verilog(Shell({"blank": Out(8), "rom": Out(8)}, body), "top")
    assert text.count("word < 300") == 1
    assert len(re.findall(r"\[\d+\] = 8'h", text)) == 300
    assert "[2] = 8'h07" in text


def test_the_waiver_covers_its_own_file_only(tmp_path):
    source, waiver = write_verilog(Fifo(8, 4), "top", tmp_path)
    (tmp_path / "my_top.v").write_text("module my_top(input unread);\nendmodule\n")
    lint = ["--lint-only", "-Wall", "-Wno-fatal", waiver]
    for path in (source, source.name):
        assert "%Warning" not in verilator.verilate([*lint, path], tmp_path)
    assert "%Warning-UNUSEDSIGNAL" in verilator.verilate([*lint, "my_top.v"], tmp_path)


@cocotb.test(timeout_time=1, timeout_unit="us")
async def every_field_is_driven(dut):
    for choose in (0, 1, 0):
        dut.choose.value, dut.a.value = choose, 0b10
        await Timer(1, "ns")
        assert dut.y.value == 0b1_10_00 | 0b11 * choose


def test_a_signal_that_is_part_constant_and_part_conditional(tmp_path):
    def body(m, self):
        m.d.comb += [self.y[4].eq(1), self.y[2:4].eq(self.a)]
        with m.If(self.choose):
            m.d.comb += self.y[:2].eq(0b11)

    members = {"choose": In(1), "a": In(2), "y": Out(5)}
    runner.run_bench(Shell(members, body), __name__, tmp_path, tests="every_field")
    assert "always" not in (tmp_path / "dut.v").read_text()


@cocotb.test(timeout_time=1, timeout_unit="us")
async def counts_only_while_aresetn_is_high(dut):
    Clock(dut.aclk, 1, "ns").start()
    for aresetn, count in ((0, 0), (1, 5), (0, 0)):
        dut.aresetn.value = aresetn
        await ClockCycles(dut.aclk, 6)
        assert dut.count.value == count


def test_reset_low(tmp_path, monkeypatch):
    def body(m, self):
        count = Signal(8)
        m.d.sync += count.eq(count + 1)
        m.d.comb += self.count.eq(count)

    monkeypatch.setattr(runner, "write_verilog", lambda *a: write_verilog(*a, reset_low=True))
    runner.run_bench(Shell({"count": Out(8)}, body), __name__, tmp_path, tests="aresetn")
