"""What the tools are given: Vivado projects, constraints and the PLLs' dividers."""

import json
import re

import pytest
from amaranth.hdl import Module
from amaranth.lib import io
from amaranth_boards.de0_cv import DE0CVPlatform
from amaranth_boards.resources import UARTResource

from podlink_boards import project, toolchain
from podlink_boards.boards import BOARDS, find_board
from podlink_boards.build import build
from podlink_boards.design import Design, DesignConfig
from podlink_boards.pll import choose_dividers
from podlink_boards.targets import constraint_file
from podlink_boards.top import Top
from podlink_flow import yosys
from podlink_flow.errors import InputError, RunError

from .test_top import Decimal

# The rows that are read, in the layout of Vivado's reports.
FAKE_VIVADO = """
cat > podlink_decimal_utilization_place.rpt <<END
| Slice LUTs                 | 1234 |     0 |          0 |     63400 |  1.95 |
| Slice Registers            |  567 |     0 |          0 |    126800 |  0.45 |
| Block RAM Tile    |  2.5 |     0 |          0 |       135 |  1.85 |
END
cat > podlink_decimal_timing.rpt <<END
    WNS(ns)      TNS(ns)  TNS Failing Endpoints  TNS Total Endpoints      WHS(ns)      THS(ns)
    -------      -------  ---------------------  -------------------      -------      -------
      {setup}    0.000    0    900    {hold}    0.000    0    900    3.000    0.000    0    600
END
touch podlink_decimal.bit
"""


@pytest.fixture(autouse=True)
def _no_vendor_tools(monkeypatch, tmp_path):
    for variable in ("AMARANTH_ENV_VIVADO", "AMARANTH_ENV_QUARTUS"):
        monkeypatch.delenv(variable, raising=False)
    for variable in ("VIVADO", "QUARTUS_MAP"):
        monkeypatch.setenv(variable, str(tmp_path / "none"))


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("board", "design"),
    [
        ("arty_a7_100", "selftest"),
        slow("genesys2", "selftest"),
        slow("arty_a7_100", "pod"),
        slow("genesys2", "link"),
    ],
)
def test_a_vivado_project_synthesises_and_has_the_ports_of_its_xdc(
    podlink, tmp_path, board, design
):
    status, out, _ = podlink("build", "--board", board, "--design", design, "-o", tmp_path)
    assert status == 0
    assert "Vivado is not installed" in out
    top = f"podlink_{design}"
    tcl = (tmp_path / f"{top}.tcl").read_text()
    assert re.findall(r"(?m)^(?:add_files|read_xdc) (\S+)", tcl) == [f"{top}.v", f"{top}.xdc"]
    assert f"synth_design -top {top}" in tcl

    script = [f"read_verilog {top}.v", f"synth_xilinx -flatten -noiopad -top {top}"]
    script += ["check -assert", "tee -q -o cells.json stat -json", f"json -o ports.json {top}/x:*"]
    yosys.run(script, tmp_path)
    cells = json.loads((tmp_path / "cells.json").read_text())["design"]["num_cells_by_type"]
    assert cells["PLLE2_BASE"] == 1
    assert cells["FDRE"] > 1000
    assert not [cell for cell in cells if cell.startswith("LD")], "there are latches"

    ports = set(json.loads((tmp_path / "ports.json").read_text())["modules"][top]["ports"])
    xdc = (tmp_path / f"{top}.xdc").read_text()
    assert set(" ".join(re.findall(r"get_ports \{?([^]}]+)", xdc)).split()) == ports
    placed = re.findall(r"PACKAGE_PIN \w+ IOSTANDARD \w+\} \[get_ports (\w+)\]", xdc)
    assert sorted(placed) == sorted(ports)
    assert xdc.count("create_clock") == 1


@pytest.mark.parametrize(
    ("setup", "hold", "met", "mhz"),
    [(10, 0.1, True, 100), (-5, 0.1, False, 40), (0, -1, False, 50)],
)
def test_vivado_is_run_and_its_reports_are_read(fake_tool, tmp_path, setup, hold, met, mhz):
    fake_tool("VIVADO", FAKE_VIVADO.format(setup=setup, hold=hold))
    result = build("arty_a7_100", tmp_path / "out", Decimal(DesignConfig()))
    assert (result.luts, result.flip_flops, result.block_rams) == (1234, 567, 5)
    assert (result.timing_met, result.fmax_mhz) == (met, mhz)
    assert result.bitstream == tmp_path / "out/podlink_decimal.bit"


@pytest.mark.parametrize(
    ("script", "words"),
    [("echo ERROR: no licence; exit 1", "ERROR: no licence"), ("true", "its figures are not in")],
)
def test_a_failure_of_vivado_is_told(fake_tool, tmp_path, script, words):
    fake_tool("VIVADO", script)
    with pytest.raises(RunError, match=words):
        build("genesys2", tmp_path / "out", Decimal(DesignConfig()))


def test_another_vendors_platform_runs_on_its_own_clock(tmp_path):
    def platform():
        made = DE0CVPlatform()
        made.add_resources([UARTResource(0, rx="N16", tx="B16")])
        return made

    with pytest.raises(InputError, match="needs a resource 'uart'"):
        build(DE0CVPlatform(), tmp_path)
    with pytest.raises(InputError, match="only the board's clock: clock_mhz=50"):
        build(platform(), tmp_path, Decimal(DesignConfig(clock_mhz=60)))
    with pytest.raises(RunError, match=r"quartus_\w+ is not installed"):
        build(platform(), tmp_path, Decimal(DesignConfig()))
    assert (tmp_path / "podlink_decimal.qsf").exists()


def test_a_class_in_place_of_an_instance_is_refused(tmp_path):
    with pytest.raises(InputError, match="board must be a name or an instance"):
        build(DE0CVPlatform, tmp_path)
    with pytest.raises(InputError, match="design must be a name or an instance"):
        build("arty_a7_100", tmp_path, Decimal)


class EveryPin(Design):
    def elaborate(self, platform):
        return Module()

    def attach(self, m, platform, clocks):
        if "ECPIX" in type(platform).__name__:
            for port in vars(platform.request("eth_rgmii", dir="-")).values():
                m.submodules += io.Buffer(port.direction, port)


@pytest.mark.parametrize("name", BOARDS)
def test_a_boards_constraints_agree_with_its_platform(name):
    board = find_board(name)
    platform, text = board.platform(), constraint_file(board.constraints).read_text()
    platform.prepare(Top(EveryPin(DesignConfig())))
    ((clock, hz),) = platform.iter_port_clock_constraints()
    oscillator, mhz = clock.name, hz / 1e6
    for port, pin, attrs in platform.iter_port_constraints_bits():
        lines = " ".join(line for line in text.splitlines() if port in line)
        expected = [pin] if name.startswith("ice40") else [pin, *attrs.values()]
        assert set(expected) <= set(re.findall(r"\w+", lines)), port
    forms = [f'"{oscillator}" {mhz:g} MHZ', f"set_frequency {oscillator} {mhz:g}\n"]
    assert any(form in text for form in [*forms, f"{1000 / mhz:.3f} [get_ports {oscillator}]"])


def test_a_build_reads_the_boards_file_and_takes_the_rest_from_the_platform(monkeypatch, tmp_path):
    (tmp_path / "mine.lpf").write_text('LOCATE COMP "led_0__io" SITE "H3"; # not led_1__io\n')
    monkeypatch.setattr(project, "constraint_file", lambda name: tmp_path / name)
    platform = find_board("ulx3s_85f").platform()
    made = project.write_project(platform, EveryPin(DesignConfig()), tmp_path, "mine.lpf")
    sites = re.findall(r'COMP "(led_[01])__io" SITE "(\w+)"', made.file(".lpf").read_text())
    assert sorted(sites) == [("led_0", "H3"), ("led_1", "C2")]
    assert 'FREQUENCY PORT "clk25_0__io"' in made.file(".lpf").read_text()


@pytest.mark.parametrize(("family", "tool"), [("ice40", "icepll"), ("ecp5", "ecppll")])
def test_the_dividers_are_as_exact_as_the_tools_own(family, tool, tmp_path):
    for source, wanted in [(12, 50), (25, 50), (100, 125)]:
        ours = choose_dividers(family, source, [wanted])
        options = ["-m", "-f"] if family == "ice40" else ["-f"]
        arguments = ["-i", str(source), "-o", str(wanted), *options, "pll.v"]
        toolchain.run_packaged(family, tool, arguments, tmp_path)
        text = (tmp_path / "pll.v").read_text()
        if family == "ice40":
            theirs = {key: int(bits, 2) for key, bits in re.findall(r"(DIV.)\(\d'b(\d+)", text)}
            assert (ours.reference, ours.feedback) == (theirs["DIVR"] + 1, theirs["DIVF"] + 1)
            assert ours.outputs == (2 ** theirs["DIVQ"],)
        else:
            theirs = float(re.search(r'FREQUENCY_PIN_CLKOP="([\d.]+)', text)[1])
            assert abs(ours.vco_mhz / ours.outputs[0] - wanted) <= abs(theirs - wanted) + 1e-3
