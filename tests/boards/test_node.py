"""Two nodes as built, from the pins inward."""

from itertools import pairwise

import cocotb
import pytest
from cocotb.simtime import convert
from cocotb.triggers import RisingEdge, Timer, with_timeout

from podlink.ethernet.format import MIN_FRAME_BYTES
from podlink.ethernet.rgmii.format import GAP_BYTES, PREAMBLE_BYTES
from podlink.memory.port import BLOCK_BYTES
from podlink.suet.encapsulation import largest_frame_bytes
from podlink_boards.boards import make_design
from podlink_boards.console import SELF_TEST
from podlink_boards.console.protocol import WAITING
from podlink_boards.designs.node.config import BUFFER_BYTES, MAX_OUTSTANDING, NodeConfig
from podlink_flow.errors import InputError
from podlink_sim.cocotb import bench_parameters, run_bench
from podlink_sim.codecs import SuetFrame, strip_fcs

from .measuring import podlink_measure
from .two_nodes import SETTINGS, Pair, TwoNodes

LIMIT = {"timeout_time": 5, "timeout_unit": "ms"}
UNDELIVERABLE = 7


async def both_pass(pair):
    for node in pair.nodes:
        verdict, numbers = await node.verdict()
        assert (verdict, numbers["completed"]) == ("PASS", SELF_TEST["count"])
        assert node.lit() == {"passed", "link"}


async def losses(node):
    counters = await node.counters()
    return {key: n for key, n in counters.items() if n and key.startswith(("bad_", "drop_"))}


async def in_mid_test(pair):
    """Returns while a sends a frame of its self-test."""
    await pair.a.until("self-test")
    await Timer(30, "us")
    await RisingEdge(pair.a.pin("eth_rgmii_tx_ctrl"))
    await Timer(300, "ns")


@cocotb.test(**LIMIT)
async def a_node_waits_for_a_late_peer_and_both_pass(dut):
    pair = Pair(dut, bench_parameters())
    await pair.a.power_up()
    pair.plug(True)  # so a has a link, as it would behind a switch
    assert (await pair.a.terminal.read_line()).startswith("podlink ")
    assert await pair.a.terminal.read_line() == WAITING
    await Timer(100, "us")
    assert pair.a.terminal.received.empty()
    assert pair.a.lit() == set()

    await pair.b.power_up()
    await pair.a.until("self-test")
    wire = pair.a.watch_wire()
    frames = [await wire.recv() for _ in range(12)][1:]
    wire.assert_reset(True)
    for frame in frames:
        assert frame.get_preamble() == bytes.fromhex("55555555555555d5")
        assert frame.check_fcs()
        assert frame.error is None
    gaps = [b.sim_time_start - a.sim_time_end for a, b in pairwise(frames)]
    assert convert(min(gaps), "step", to="ns") == 12 * 8
    longest = SuetFrame.decode(strip_fcs(bytes(max(frames, key=len).get_payload(False))))
    assert (longest.source, longest.destination) == (0x02_00_00_00_00_00, 0x02_00_00_00_00_01)

    await both_pass(pair)
    assert pair.a.phy.mmd[2, 8] == 0x1EF
    assert await losses(pair.a) == {}


@cocotb.test(**LIMIT)
async def a_pulled_cable_fails_the_test_which_passes_once_it_is_back(dut):
    pair = await Pair(dut, bench_parameters()).power_up()
    await in_mid_test(pair)
    pair.plug(False)
    for node in pair.nodes:
        verdict, numbers = await node.verdict()
        assert (verdict, numbers["status"], numbers["mismatches"]) == ("FAIL", UNDELIVERABLE, 0)
        assert await node.terminal.read_line() == WAITING
        assert node.lit() == {"failed"}
    pair.plug(True)
    await both_pass(pair)


@cocotb.test(**LIMIT)
async def a_stuck_bit_in_one_memory_fails_the_other_node(dut):
    pair = await Pair(dut, bench_parameters()).power_up()
    dut.b_fault_stuck.value = 1
    verdict, numbers = await pair.a.verdict()
    assert (verdict, numbers["failed"]) == ("FAIL", 0)
    assert numbers["mismatches"] > 0
    assert pair.a.lit() == {"failed", "link"}
    assert (await pair.b.verdict())[0] == "PASS"


@cocotb.test(**LIMIT)
async def a_damaged_frame_reopens_the_connection(dut):
    pair = await Pair(dut, bench_parameters()).power_up()
    await in_mid_test(pair)
    dut.noise.value = 1
    await Timer(8, "ns")
    dut.noise.value = 0
    for node in pair.nodes:
        verdict, numbers = await node.verdict()
        assert (verdict, numbers["mismatches"]) == ("FAIL", 0)
    await both_pass(pair)
    counters = await pair.b.counters()
    assert (counters["bad_fcs"], counters["opened"]) == (1, 2)


@cocotb.test(**LIMIT)
async def a_reset_of_one_node_reopens_the_connection(dut):
    pair = await Pair(dut, bench_parameters()).power_up()
    await in_mid_test(pair)
    await pair.a.power_up()  # b's link stays up
    assert (await pair.b.verdict())[0] == "FAIL"
    await both_pass(pair)


@cocotb.test(**LIMIT)
async def a_node_whose_memory_stalls_is_not_overrun(dut):
    pair = await Pair(dut, bench_parameters()).power_up()
    await both_pass(pair)
    for command in ("o0", "s256", "n64", "r"):
        await pair.a.terminal.write(command + "\n")
        await pair.a.until("ok", "running")
    await Timer(30, "us")
    dut.b_fault_unoffered.value = dut.b_fault_untaken.value = 1
    await Timer(70, "us")  # a has sent all it may within 40
    dut.b_fault_unoffered.value = dut.b_fault_untaken.value = 0
    assert (await pair.a.verdict())[0] == "PASS"
    assert await losses(pair.b) == {}


def goodput_bounds(writes):
    """The Gb/s that full frames of largest writes make on the time that hellos leave."""
    config, spacing = NodeConfig(**SETTINGS), PREAMBLE_BYTES + GAP_BYTES
    hello_interval_ns = 1000 * config.hello_cycles / config.clock_mhz
    wire_gbps = 1 - 8 * (MIN_FRAME_BYTES + spacing) / hello_interval_ns
    frames = writes / config.max_commands
    longest = largest_frame_bytes(config.port, config.max_commands) + spacing
    shortest = longest - 4 * (config.max_commands - 1)  # all addresses but the first compressed
    # The first frame is stored before it leaves, and the last before it is executed and answered.
    # The datapath is over three times as fast as the wire, so that takes about one frame more.
    sizes = (frames + 1) * longest, frames * shortest
    return tuple(wire_gbps * writes * BLOCK_BYTES / size for size in sizes)


@cocotb.test()  # the command has a time-out of its own
async def measure_finds_the_line_rate(dut):
    pair = await Pair(dut, bench_parameters()).power_up()
    await with_timeout(both_pass(pair), 2, "ms")
    status, result = await podlink_measure(pair.b.terminal, "--op", "write", "--count", 200)
    assert (status, result["design"], result["completed"]) == (0, "node", 200)
    least, most = goodput_bounds(200)
    assert least < result["goodput_gbps"] < most
    assert result["counters"]["session"]["opened"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a", "b", "tests"),
    [
        pytest.param({"id": 0}, {"id": 1}, None, id="defaults"),
        pytest.param(
            {"id": 5, "peer": 2, "max_commands": 1},
            {"id": 2, "peer": 5, "outstanding": 4},
            "reopens|overrun",
            id="unlike",
        ),
    ],
)
def test_two_nodes(a, b, tests, tmp_path):
    nodes = TwoNodes(a, b)
    pinout = nodes.tops["a"].pinout
    run_bench(nodes, __name__, tmp_path, parameters=pinout, tests=tests, optimize=True)


def test_the_buffers_hold_all_that_a_peer_can_have_in_flight():
    assert MAX_OUTSTANDING * (largest_frame_bytes(NodeConfig().port, 1) + 7) <= BUFFER_BYTES


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "64"}, "id must be a whole number from 0 to 63"),
        ({"id": "3", "peer": "3"}, "peer must differ from id"),
        ({"outstanding": "32"}, "outstanding must be a power of two from 4 to 16"),
        ({"max_commands": "6"}, "max_commands must be a whole number from 1 to 5"),
        ({"clock_mhz": "20"}, "clock_mhz must be a whole number from 25"),
        ({"rx_clock_skew": "32"}, "rx_clock_skew must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_design("node", settings)
