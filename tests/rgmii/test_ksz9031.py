import cocotb
import pytest
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, RisingEdge, Timer, with_timeout

from podlink.ethernet.rgmii import Ksz9031Manager, Ksz9031ManagerConfig
from podlink.ethernet.rgmii.mdio import Mdio
from podlink_sim.cocotb import run_bench, start

from .phy import ManagedPhy

# The bench's clock is 1 ns, so a microsecond of this configuration takes 50 ns.
CONFIG = Ksz9031ManagerConfig(
    reset_us=20, settle_us=4, mdc_khz=9_000, rx_clock_skew=25, tx_clock_skew=3
)
FRAME_NS = 65 * 6 + 2
LIMIT = {"timeout_time": 100, "timeout_unit": "us"}


async def bring_up(dut, address):
    phy = ManagedPhy(dut, address)
    phy.plug(True)
    await start(dut)
    return phy


async def frames(count):
    await Timer(count * FRAME_NS, "ns")


@cocotb.test(**LIMIT)
@cocotb.parametrize(address=[0, 31])
async def the_phy_is_reset_found_and_set_up(dut, address):
    phy = await bring_up(dut, address)
    began = get_sim_time("ns")
    await RisingEdge(dut.link_up)
    assert phy.released_ns - began == 20 * 50 + 1
    assert phy.first_frame_ns - phy.released_ns == 4 * 50 + 3
    assert phy.mmd == {(2, 8): 0b00011_11001, (0, 4): 0x0006, (0, 3): 0x1A80}
    assert phy.negotiated_with == (0x0001, 0x0200)
    assert phy.frames == address + 1 + 15 + 2
    assert dut.found.value

    edges = []
    for edge in (RisingEdge, FallingEdge, RisingEdge):
        await edge(dut.mdc)
        edges.append(get_sim_time("ns"))
    assert edges == [edges[0], edges[0] + 3, edges[0] + 6]


@cocotb.test(**LIMIT)
async def link_up_follows_the_cable_and_needs_a_gigabit(dut):
    phy = await bring_up(dut, 1)
    await RisingEdge(dut.link_up)
    phy.plug(False)
    phy.plug(True)
    await with_timeout(FallingEdge(dut.link_up), 2 * FRAME_NS, "ns")
    await with_timeout(RisingEdge(dut.link_up), 3 * FRAME_NS, "ns")
    phy.plug(False)
    await frames(3)
    assert not dut.link_up.value
    phy.gigabit = False
    phy.plug(True)
    await frames(6)
    assert not dut.link_up.value
    phy.gigabit = True
    await with_timeout(RisingEdge(dut.link_up), 3 * FRAME_NS, "ns")


@cocotb.test(**LIMIT)
async def a_silent_phy_is_reset_until_it_answers(dut):
    phy = await bring_up(dut, 2)
    await RisingEdge(dut.link_up)
    phy.present = False
    for _ in range(2):
        await RisingEdge(dut.phy_reset)
        await FallingEdge(dut.phy_reset)
        assert (dut.found.value, dut.link_up.value) == (0, 0)
    phy.present = True
    await RisingEdge(dut.link_up)
    assert phy.mmd


def test_manager(tmp_path):
    run_bench(Ksz9031Manager(CONFIG), __name__, tmp_path)


def test_the_defaults_keep_mdc_within_the_standard():
    assert Ksz9031ManagerConfig().mdc_half_period == 10
    assert Ksz9031ManagerConfig(clock_mhz=51).mdc_half_period == 11


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="rx_clock_skew must be a whole number from 0 to 31"):
        Ksz9031ManagerConfig(rx_clock_skew=32)
    with pytest.raises(ValueError, match="half_period must be at least 2"):
        Mdio(1)
