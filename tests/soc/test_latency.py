"""A bridge whose requests come back to itself, so a round trip crosses both of its halves."""

import cocotb
from cocotb.triggers import RisingEdge
from cocotbext.axi import AxiBus, AxiMaster, AxiRam

from podlink.lib.assembly import Assembly
from podlink.soc import AxiBridge, AxiBridgeConfig
from podlink_sim.cocotb import run_bench, start
from podlink_sim.cocotb.handshake import now_ns

from .axi import clear_tables, set_row
from .pair import show


class Looped(Assembly):
    def __init__(self, width):
        bridge = AxiBridge(AxiBridgeConfig(width=width, windows=1, rules=1, atomics=False))
        shown = ("s_axi", "m_axi", "windows", "rules")
        super().__init__({name: bridge.signature.members[name] for name in shown})
        self.add("bridge", bridge)
        self.join(bridge.req_o, bridge.req_i)
        self.join(bridge.rsp_o, bridge.rsp_i)
        for name in shown:
            show(self, name, bridge, name)


def test_latency(tmp_path):
    run_bench(Looped(64), __name__, tmp_path)


async def added_cycles(dut):
    """For a write and a read of one beat: the time on ``s_axi``, less that on ``m_axi``."""
    cpu = AxiMaster(AxiBus.from_prefix(dut, "s_axi"), dut.clk, dut.rst)
    AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=4096)
    clear_tables(dut)
    set_row(dut, "windows", 0, size_bits=12)
    set_row(dut, "rules", 0, any_peer=1, read=1, write=1)
    await start(dut)
    await cpu.read(0x800, 8)  # waits for the slots to be cleared

    async def offered(pin):
        while not getattr(dut, pin).value:
            await RisingEdge(dut.clk)
        return now_ns()

    async def added(access, command, response):
        await RisingEdge(dut.clk)
        pins = [f"{port}_axi_{name}valid" for port in "sm" for name in (command, response)]
        times = [cocotb.start_soon(offered(pin)) for pin in pins]
        await access
        asked, answered, passed_on, served = [await each for each in times]
        return round((answered - asked) - (served - passed_on))

    write = await added(cpu.write(0, bytes(8)), "aw", "b")
    return write, await added(cpu.read(0x100, 8), "ar", "r")


@cocotb.test(timeout_time=2, timeout_unit="us")
async def both_halves_add_what_the_manual_says(dut):
    assert await added_cycles(dut) == (15, 15)
