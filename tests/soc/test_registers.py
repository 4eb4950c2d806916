"""Registers round a small core that has one port of each kind, and the maps of the real cores."""

import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cocotb
import pytest
from amaranth.hdl import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from cocotb.triggers import ClockCycles, gather
from systemrdl import RDLCompiler
from systemrdl.node import RegNode

from podlink.lib.counters import count, counter_layout
from podlink.lib.stream import fire, forward
from podlink.memory import Op, transaction_port
from podlink.soc import Managed
from podlink.soc.registers.model import addresses
from podlink_flow import catalogue, register_files
from podlink_sim.cocotb import (
    Initiator,
    Request,
    Response,
    Target,
    bench_parameters,
    run_bench,
    start,
)

from .axi import DECERR, OKAY, SLVERR
from .pair import Registers

bench = cocotb.test(timeout_time=100, timeout_unit="us")
PLACES = Path(__file__).with_name("register_places.txt")


class Toy(wiring.Component):
    """Its transaction port and its UART are loops. It is `up` while `timeout` is odd."""

    COUNTERS = {"identified": "Pulses", "drop_routes": "Routes", "age": "Cycles"}  # noqa: RUF012
    config = SimpleNamespace()

    def __init__(self):
        route = stream.Signature(data.StructLayout({"address": 48}))
        members = {"xpu": In(14), "timeout": In(32), "identify": In(1), "up": Out(1)}
        members |= {"route_i": In(route), "uart_i": In(stream.Signature(32)), "denial": Out(48)}
        members |= {
            "uart_o": Out(stream.Signature(32)),
            "counters": Out(counter_layout(self.COUNTERS)),
        }
        super().__init__(transaction_port(64) | members)

    def elaborate(self, platform):
        m, latest = Module(), Signal(48)
        for name in ("req", "rsp", "uart"):
            forward(m, getattr(self, f"{name}_i"), getattr(self, f"{name}_o"))
        m.d.comb += [self.up.eq(self.timeout), self.route_i.ready.eq(1), self.denial.eq(latest)]
        with m.If(fire(self.route_i)):
            m.d.sync += latest.eq(self.route_i.p.address)
        count(m, self.counters.identified, self.identify)
        count(m, self.counters.drop_routes, fire(self.route_i))
        count(m, self.counters.age)
        return m


def test_registers(tmp_path):
    core = Managed(Toy())
    names = {name.removeprefix("port_"): at for name, at in addresses(core.pages).items()}
    run_bench(core, __name__, tmp_path, parameters=names)


async def begin(dut, stall=0.3):
    dut.s_req_tvalid.value = dut.s_rsp_tvalid.value = 0
    registers = Registers(dut, "s_axil", bench_parameters(), stall)
    await start(dut)
    return registers


@bench
async def settings_hold_what_their_strobes_wrote(dut):
    registers = await begin(dut)

    async def exercise(name, bits):
        expected = bytearray(4)
        for _ in range(30):
            first = random.randrange(4)
            part = random.randbytes(random.randint(1, 4 - first))
            expected[first : first + len(part)] = part
            assert (await registers.bus.write(registers.addresses[name] + first, part)).resp == OKAY
            assert await registers.get(name) == int.from_bytes(expected, "little") % 2**bits

    await gather(exercise("timeout", 32), exercise("xpu", 14), exercise("route_address_hi", 16))


@bench
async def a_wrong_access_gets_an_error(dut):
    registers = await begin(dut)
    assert await registers.write("id", 0) == await registers.write("count_age", 0) == SLVERR
    assert (await registers.bus.write(0xFFC, b"x")).resp == DECERR
    assert (await registers.bus.read(0xFFC, 4)).resp == DECERR
    assert await registers.get("id") == 0x504C0001


@bench
async def commands_and_pulses_act_once_and_messages_wait_to_be_read(dut):
    registers = await begin(dut)
    await registers.set(route_address=0x1234_89ABCDEF, route_send=1, identify=1)
    names = ("route_send", "count_drop_routes", "count_identified", "denial_lo", "denial_hi")
    assert [await registers.get(name) for name in names] == [0, 1, 1, 0x89ABCDEF, 0x1234]
    for word in (11, 22):
        await registers.set(uart=word, uart_send=1)
    assert (await registers.get("uart_send"), await registers.write("uart", 33)) == (1, SLVERR)
    for word in (11, 22):
        assert [await registers.get(f"uart_received{n}") for n in ("_valid", "")] == [1, word]
        await registers.set(uart_received_valid=1)
    assert [await registers.get(name) for name in ("uart_received_valid", "uart_send")] == [0, 0]


@bench
async def each_cause_sets_its_bit_and_an_enabled_bit_interrupts(dut):
    registers = await begin(dut)
    causes = [{"timeout": 1}, {"timeout": 0}, {"route_send": 1}, {"uart_send": 1}]
    for bit, cause in enumerate(causes):
        await registers.set(irq_enable=15 ^ 1 << bit, identify=1, **cause)
        assert (await registers.get("irq_status"), dut.irq.value) == (1 << bit, 0)
        await registers.set(irq_enable=15, uart_received_valid=1, irq_status=15 ^ 1 << bit)
        assert dut.irq.value
        await registers.set(irq_status=1 << bit)
        assert (await registers.get("irq_status"), dut.irq.value) == (0, 0)


@bench
@cocotb.parametrize(cause=["soft_reset", "xpu"])
async def a_soft_reset_waits_for_open_transactions_and_keeps_the_settings(dut, cause):
    registers = await begin(dut, 0.0)
    xpu, memory = Initiator(dut, stall=0.3), Target(dut, lambda request: None, stall=0.3)
    first, second = (Request(op=Op.WRITE, address=0, data=bytes(200), tag=n) for n in range(2))
    await registers.set(timeout=7, identify=1)
    xpu.issue(first)
    await registers.set(**{cause: 1})
    xpu.issue(second)
    await ClockCycles(dut.clk, 200)
    assert (memory.served, await registers.get("count_identified")) == ([first], 1)
    assert await registers.get("soft_reset") == 1
    memory.respond(Response.to(first))
    await xpu.response(first)
    await ClockCycles(dut.clk, 1000)
    assert await registers.get("soft_reset") == 1  # the answer has time to leave
    await ClockCycles(dut.clk, 100)
    names = ("soft_reset", "count_identified", "timeout")
    assert [await registers.get(name) for name in names] == [0, 0, 7]
    assert memory.served == [first, second]


def pages_of(core):
    settings = {"ports": 2} if core.endswith("switch") else {}
    settings |= {"windows": 2, "rules": 2} if core == "axi_endpoint" else {}
    return catalogue.build(core, settings, registers=True).pages


def test_no_register_has_moved():
    """Software relies on these places. A new register gets a new line; no line may change."""
    found = {
        f"{core} {name} {address:#x}"
        for core in catalogue.manageable()
        for name, address in addresses(pages_of(core)).items()
        if not name.startswith("port1")
    }
    assert found == set(PLACES.read_text().splitlines())


def test_the_largest_tables_fit_their_page():
    assert len(catalogue.build("axi_endpoint", {"windows": 32, "rules": 32}).pages) == 2


@pytest.mark.parametrize("core", catalogue.manageable())
def test_the_header_and_the_system_rdl_agree_with_the_logic(core, tmp_path):
    pages = pages_of(core)
    (rdl := tmp_path / "top.rdl").write_text(register_files.system_rdl("top", pages))
    compiler = RDLCompiler()
    compiler.compile_file(str(rdl))
    nodes = (n for n in compiler.elaborate().descendants() if isinstance(n, RegNode))
    found = {f"{n.parent.inst_name}_{n.inst_name}": n.absolute_address for n in nodes}
    assert found == addresses(pages)

    checks = (f'_Static_assert(TOP_{name.upper()} == {at}, "");\n' for name, at in found.items())
    (source := tmp_path / "check.c").write_text(
        register_files.c_header("top", pages) + "".join(checks)
    )
    subprocess.run(["cc", "-fsyntax-only", "-Wall", "-Werror", source], check=True)
    if core == "axi_endpoint":
        peakrdl = [sys.executable, "-m", "peakrdl", "regblock", rdl, "--cpuif", "axi4-lite-flat"]
        subprocess.run([*peakrdl, "-o", tmp_path], check=True)
