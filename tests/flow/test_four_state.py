"""The cores' own benches under Icarus, with no initial values and with RAMs that give X."""

import os
import sys
from pathlib import Path

import cocotb
import pytest
from amaranth.hdl import Signal
from amaranth.lib.wiring import In, Out
from cocotb.triggers import ClockCycles

from podlink.lib.ram import Ram
from podlink_flow import catalogue
from podlink_sim.cocotb import run_bench, start

from ..programs import needs, output_of
from .test_export import Shell

pytestmark = needs("iverilog")

BENCHES = {  # and the cores that each holds
    "lib/test_crc.py::test_crc32[8]": "crc32",
    "memory/test_target.py::test_target[64]": "memory_target",
    "crossbar/test_crossbar.py::test_crossbar[plain]": "crossbar",
    "ethernet/test_retry.py::test_retry[narrow]": "ethernet_link",
    "ethernet/test_pfc.py::test_pfc[narrow]": "ethernet_link",
    "rgmii/test_mac.py::test_mac[64]": "rgmii_mac",
    "rgmii/test_ksz9031.py::test_manager": "ksz9031_manager",
    "esun/test_engine.py::test_engine[64]": "esun_engine",
    "esun/test_switch.py::test_switch[64-all]": "esun_switch",
    "memory/test_traffic.py::test_generator[64]": "traffic_generator",
    "suet/test_endpoint.py::test_endpoint[64]": "suet_endpoint",
    "sue/test_streams.py::test_sue": "sue_endpoint sue_stream_port",
    "sue/test_transactions.py::test_lite": "sue_port",
    "rdma/test_engine.py::test_engine[64]": "rdma_engine rdma_port",
    "soc/test_endpoint.py::test_endpoint[esun-True]": "axi_endpoint suet_port port_crossing",
    "soc/test_manager.py::test_manager[64-emulated]": "axi_bridge",
    "soc/test_rails.py::test_rails[3]": "rails",
    "ualink/test_dl.py::test_small_buffers_behind_a_gearbox": "ualink_dl",
    "ualink/tl/test_tl.py::test_bench[traffic_bench]": "ualink_tl",
    "ualink/upli/test_cores.py::test_endpoint": "ualink_endpoint upli_adapter upli_station",
    "ualink/switch/test_fabric.py::test_fabric": "ualink_switch",
    "ualoe/test_cores.py::test_port": "ualoe_port ualoe_station",
}
QUICK = ("crc32", "memory_target")


@pytest.mark.parametrize(
    "bench",
    [pytest.param(b, marks=[pytest.mark.slow] * (BENCHES[b] not in QUICK)) for b in BENCHES],
)
def test_a_bench_sees_no_x(bench):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", bench]
    environment = os.environ | {"PODLINK_FOUR_STATE": "1"}
    assert "1 passed" in output_of(*command, cwd=Path(__file__).parents[1], env=environment)


def test_every_core_has_a_bench():
    assert set(" ".join(BENCHES.values()).split()) >= set(catalogue.CORES)


@pytest.mark.parametrize("fault", ["initial value", "collision"])
def test_a_fault_shows(fault, tmp_path):
    def body(m, self):
        m.submodules.ram = ram = Ram(1, 128)
        toggles = Signal(reset_less=True)
        m.d.sync += toggles.eq(~toggles)
        m.d.comb += [ram.write.en.eq(1), ram.write.data.eq(self.a)]
        m.d.comb += self.y.eq(ram.read[0].data if fault == "collision" else toggles)

    with pytest.raises(AssertionError, match="'X'"):
        run_bench(Shell({"a": In(1), "y": Out(1)}, body), __name__, tmp_path, four_state=True)


@cocotb.test()
async def reads_the_output(dut):
    await start(dut)
    await ClockCycles(dut.clk, 4)
    assert int(dut.y.value) in (0, 1)
