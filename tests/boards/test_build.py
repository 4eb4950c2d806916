"""`podlink build` with Yosys and nextpnr."""

import json
import re
from pathlib import Path

import pytest
from amaranth_boards.icebreaker import ICEBreakerPlatform

from podlink_boards import build as building
from podlink_boards import toolchain
from podlink_boards.boards import BOARDS, DESIGNS, find_board
from podlink_boards.design import DesignConfig
from podlink_boards.project import Project
from podlink_flow import yosys
from podlink_flow.errors import RunError
from podlink_sim.cocotb import run_bench

from . import test_designs
from .bench import FAST_BAUD, run_top, simulated
from .test_top import Decimal

EXAMPLES = Path(__file__).parents[2] / "examples"
ICE40 = "ice40_hx8k_b_evn"
ICE40_SYNC_WORD = bytes.fromhex("7eaa997e")

PLAIN_PADS = """
module SB_IO #(parameter PIN_TYPE = 0, PULLUP = 0, IO_STANDARD = "")
    (inout PACKAGE_PIN, input OUTPUT_ENABLE, D_OUT_0, output D_IN_0);
  if (PIN_TYPE[5:2]) assign PACKAGE_PIN = D_OUT_0 & OUTPUT_ENABLE;
  else assign D_IN_0 = PACKAGE_PIN;
endmodule
"""


def netlist_for_simulation(folder, pins):
    """The netlist that nextpnr read, on Yosys' models of its cells, with a bench's ports."""
    (folder / "pads.v").write_text(PLAIN_PADS)
    renames = {"pll_LOCK": "pll_locked", "pll_PLLOUTGLOBAL": "pll_sync", **pins}
    script = [
        "read_json podlink_selftest.json",
        "rename podlink_selftest dut",
        "cd dut",
        "rename -hide w:*",
        "expose -evert -sep _ t:SB_PLL40_CORE",
        *(f"rename {old} {new}" for old, new in renames.items()),
        "delete t:SB_GB_IO",
        "techmap -map pads.v",
        "cd",
        "delete =A:blackbox =A:whitebox",
        "read_verilog -defer -D NO_ICE40_DEFAULT_ASSIGNMENTS +/ice40/cells_sim.v",
        "hierarchy -top dut",
        "proc; flatten -wb; rename -hide w:*",
        "opt_expr; opt_clean -purge; memory_collect",
        "hierarchy -top dut -purge_lib",
        "write_verilog -noattr netlist.v",
    ]
    yosys.run(script, folder)
    netlist = folder / "netlist.v"
    text = re.sub(r"inout (uart_rx|clk)", r"input \1", netlist.read_text())
    text = re.sub(r"'hx+", "'h0", text)  # an idle RAM port has an address of X
    netlist.write_text(text.replace("inout ", "output "))
    return netlist


def test_the_ice40_bitstream(podlink, fake_tool, tmp_path):
    folder = tmp_path / "a b; $c"
    fake_tool("ICEPROG", f'cp "$2" "{tmp_path}/loaded"')
    options = ["--set", f"baud={FAST_BAUD}", "-o", folder, "--program", "--json"]
    status, out, err = podlink("build", "--board", ICE40, *options)
    assert status == 0, err
    result = json.loads(out)
    assert (result["timing_met"], result["programmed"]) == (True, True)
    assert result["fmax_mhz"] >= result["clocks"]["sync"]["needed_mhz"] >= 50
    assert min(result["luts"], result["flip_flops"]) > 1000
    assert result["block_rams"] > 0
    assert result["bitstream"] == str(folder / "podlink_selftest.bin")
    bitstream = (folder / "podlink_selftest.bin").read_bytes()
    assert ICE40_SYNC_WORD in bitstream[:64]
    assert (tmp_path / "loaded").read_bytes() == bitstream


@pytest.mark.slow
def test_the_gates_print_what_the_rtl_prints_in_the_same_cycle(tmp_path):
    folder = building.build(ICE40, tmp_path / "build", settings={"baud": FAST_BAUD}).directory
    top, bench = simulated(ICE40, "selftest", faults=test_designs.SELFTEST_FAULTS), test_designs
    pins = {f"uart_0__{n}__io": f"uart_{n}" for n in ("rx", "tx")}
    pins |= {f"led_{n}__io": f"led_{n}" for n in range(4)}
    gates, rtl, only = tmp_path / "gates", tmp_path / "rtl", "selftest_passes"
    netlist = netlist_for_simulation(folder, pins)
    run_bench(netlist, bench.__name__, gates, parameters=top.pinout, tests=only)
    run_top(top, bench.__name__, rtl, tests=only)
    assert (gates / "totals.txt").read_text() == (rtl / "totals.txt").read_text()


def test_missed_timing_is_status_1_and_is_not_loaded(podlink, fake_tool, monkeypatch, tmp_path):
    # A small design, on a platform that podlink has no entry for.
    design = Decimal(DesignConfig(clock_mhz=200))
    fake_tool("ICEPROG", f'touch "{tmp_path}/loaded"')
    result = building.build(ICEBreakerPlatform(), tmp_path, design, program=True)
    assert (result.timing_met, result.programmed) == (False, False)
    assert result.fmax_mhz < 198 < result.clocks["sync"].needed_mhz
    assert result.bitstream.exists()
    assert not (tmp_path / "loaded").exists()

    monkeypatch.setattr(building, "build", lambda *args, **options: result)
    status, out, _ = podlink("build", "--board", ICE40)
    assert status == 1
    assert "Timing is NOT met" in out
    assert "ns of logic" in out


@pytest.mark.slow
def test_a_design_that_does_not_fit_names_the_resource(podlink, tmp_path):
    (stale := tmp_path / "podlink_selftest.bin").touch()
    status, _, err = podlink("build", "--board", ICE40, "--set=buffer_beats=8192", "-o", tmp_path)
    assert status == 1
    assert re.search(r"does not fit: it needs \d+ block RAMs, and iCE40HX8K has 32", err)
    assert not stale.exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a board with --board"),
        (["--board", "ulx3s"], "no board 'ulx3s'; the nearest is 'ulx3s_85f'"),
        (["--board", ICE40, "--design", "selftst"], "the nearest is 'selftest'"),
        (["--board", ICE40, "--design", "node"], "needs pins that it lacks; use ecpix5_85"),
        (["--board", ICE40, "--design", "pod"], f"pod does not fit {ICE40}"),
        (["--board", ICE40, "--set", "port=3"], "no parameter 'port'; the nearest is 'ports'"),
        (["--board", ICE40, "--set", "ports=99"], "ports must be a whole number from 2 to 72"),
        (["--board", ICE40, "--set", "baud=11000000"], "baud must divide the clock to within 2%"),
        (["--board", ICE40, "--set", "clock_mhz=400"], "PLL cannot make 400 MHz from the board's"),
        (["--board", ICE40, "--seed", "0"], "seed must be a whole number"),
        (["--board", ICE40, "-o", "file"], "file: File exists"),
    ],
)
def test_bad_input_is_status_2(podlink, monkeypatch, tmp_path, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    status, out, err = podlink("build", *arguments)
    assert (status, out) == (2, "")
    assert words in err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_missing_programmer_is_named_before_the_build(podlink, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENFPGALOADER", str(tmp_path / "none"))
    options = ["--design", "selftest", "--program", "-o", tmp_path / "out"]
    status, _, err = podlink("build", "--board", "ulx3s_85f", *options)
    assert status == 1
    assert "openFPGALoader is not installed" in err
    assert not (tmp_path / "out").exists()


def test_a_missing_nextpnr_is_named_before_synthesis(podlink, monkeypatch, tmp_path):
    monkeypatch.setattr(toolchain, "find_spec", lambda package: None)
    status, _, err = podlink("build", "--board", ICE40, "-o", tmp_path)
    assert status == 1
    assert "nextpnr-ice40 is not installed" in err
    assert not (tmp_path / "yosys.log").exists()


@pytest.mark.parametrize("name", BOARDS)
def test_a_failing_programmer_is_named_and_prints_to_stderr(name, fake_tool, capfd, tmp_path):
    board = find_board(name)
    fake_tool(board.programmer.upper(), "echo no cable; exit 3")
    for suffix in (".bin", ".bit", ".svf", "-openocd.cfg"):
        (tmp_path / f"top{suffix}").touch()
    with pytest.raises(RunError, match=f"{board.programmer.lower()} failed with status 3"):
        building._program(Project(tmp_path, "top", []), board.platform())
    assert capfd.readouterr() == ("", "no cable\n")


def test_the_list_has_every_board_design_and_parameter(podlink):
    status, out, _ = podlink("build", "--list", "--json")
    listing = json.loads(out)
    assert (status, set(listing["boards"]), set(listing["designs"])) == (0, {*BOARDS}, {*DESIGNS})
    for design in listing["designs"].values():
        assert design["parameters"]["clock_mhz"]["default"] == 50
        assert all(parameter["meaning"] for parameter in design["parameters"].values())
    out = podlink("build", "--list", "--board", ICE40)[1]
    assert "buffer_beats=256" in out
    assert "ulx3s" not in out


@pytest.mark.parametrize("board", ["ulx3s_85f", "ecpix5_85"])
def test_a_plugins_scheduler_reaches_the_default_design(podlink, monkeypatch, tmp_path, board):
    def stop(platform, design, *_):
        raise RunError(f"{type(design).__name__} with {design.config.port.scheduler}")

    monkeypatch.setattr(building, "write_project", stop)
    options = ["build", "--board", board, "--set", "scheduler=lowest-first", "-o", tmp_path]
    assert podlink(*options)[0] == 2
    err = podlink(*options, "--plugin", EXAMPLES / "lowest_first.py")[2]
    assert f"{BOARDS[board].designs[0].title()} with lowest-first" in err
