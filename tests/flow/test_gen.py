import dataclasses
import json
import re
import subprocess
import sys

import pytest

from podlink_flow import catalogue, verilator
from podlink_flow.gen import gen
from podlink_flow.ports import flat_ports

# The default suet_port holds an endpoint of the default width.
SETTINGS = {"suet_endpoint": {"width": 64}, "esun_switch": {"ports": 3}}
SETTINGS |= {"axi_bridge": {"width": 64}, "rails": {"rails": 2, "width": 64}}
SETTINGS["ualink_switch"] = {"ports": 2}
SETTINGS["sue_endpoint"] = {"width": 64, "channels": 1}

JOINED = ("ualink_endpoint", "ualink_switch")  # large, and mostly of cores that are checked alone
JOINED += ("suet_port", "rdma_port", "sue_stream_port", "sue_port")
JOINED += ("ualoe_station", "ualoe_port", "axi_endpoint")


def lint(*files):
    report = verilator.verilate(["--lint-only", "-Wall", *files], files[0].parent)
    assert "%Warning" not in report


@pytest.mark.parametrize(
    "core",
    [pytest.param(core, marks=[pytest.mark.slow] * (core in JOINED)) for core in catalogue.CORES],
)
def test_every_core_is_one_clean_file(tmp_path, core):
    source, waiver = gen(core, tmp_path, SETTINGS.get(core))
    assert (source.name, waiver.name) == (f"podlink_{core}.v", f"podlink_{core}.vlt")
    text = source.read_text()
    modules = re.findall(r"(?m)^module (\S+?) ?\(", text)
    assert all(re.fullmatch(rf"podlink_{core}\w*", name) for name in modules)
    assert not re.search(r"/\w+/|\.py\b", text), "a local path"
    lint(waiver, source)


@pytest.mark.parametrize(
    ("core", "dest", "source"), [("crossbar", ["tdest"], ["tid"]), ("esun_switch", [], [])]
)
def test_the_switches_have_axi_stream_ports(core, dest, source):
    flat = flat_ports(catalogue.build(core, {"ports": 2, "width": 64}))
    ports = {port.name: ("input" if port.is_input else "output", port.width) for port in flat}
    widths = {"tdata": 64, "tkeep": 8, "tvalid": 1, "tlast": 1, "tuser": 1}
    for n in ("00", "01"):
        assert ports[f"s{n}_axis_tready"] == ("output", 1)
        assert ports[f"m{n}_axis_tready"] == ("input", 1)
        for field, width in widths.items():
            assert ports[f"s{n}_axis_{field}"] == ("input", width)
            assert ports[f"m{n}_axis_{field}"] == ("output", width)
        assert all(ports[f"s{n}_axis_{field}"][0] == "input" for field in dest)
        assert all(ports[f"m{n}_axis_{field}"][0] == "output" for field in source)


def test_the_ports_of_a_switch_share_their_modules(tmp_path):
    text = gen("crossbar", tmp_path, {"ports": 3, "width": 8}, name="top")[0].read_text()
    assert len(re.findall(r"(?m)^module top__Ingress_\d+\(", text)) == 1
    assert len(re.findall(r"(?m)^  top__Ingress_\d+ \w+ \(", text)) == 3


def test_two_exports_link_into_one_design(podlink, tmp_path):
    for name, width, flags in (("narrow", 8, []), ("wide", 16, ["--reset-low"])):
        arguments = ["crc32", "--set", f"width={width}", "--name", name, "-o", tmp_path, *flags]
        status, out, _ = podlink("gen", *arguments, "--json")
        assert (status, json.loads(out)["verilog"]) == (0, str(tmp_path / f"{name}.v"))
    (tmp_path / "both.v").write_text(
        "/* verilator lint_off PINMISSING */\n"
        "module both(input clock, input reset, input [15:0] bytes);\n"
        "  narrow first(.clk(clock), .rst(reset), .s_axis_tdata(bytes[7:0]));\n"
        "  wide second(.aclk(clock), .aresetn(!reset), .s_axis_tdata(bytes));\n"
        "endmodule\n"
    )
    lint(*sorted(tmp_path.glob("*.vlt")), *sorted(tmp_path.glob("*.v")))


def test_an_export_is_the_same_each_time(tmp_path):
    arguments = ["gen", "crossbar", "--set", "ports=2", "--set", "width=8", "-o", tmp_path / "a/b"]
    subprocess.run([sys.executable, "-m", "podlink_cli", *arguments], check=True)
    source, _ = gen("crossbar", tmp_path, {"ports": 2, "width": "0x8"})
    assert source.read_text() == (tmp_path / "a/b" / source.name).read_text()


def test_the_list_explains_every_parameter(podlink):
    cores = json.loads(podlink("gen", "--list", "--json")[1])["cores"]
    assert list(cores) == list(catalogue.CORES)
    for name, core in cores.items():
        fields = dataclasses.fields(catalogue.find(name).config_class)
        assert list(core["parameters"]) == [field.name for field in fields if field.name != "port"]
        assert [key for key, p in core["parameters"].items() if not p["meaning"]] == [], name
    assert "buffer_beats=512" in podlink("gen", "crossbar", "--list")[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a core"),
        (["esun-switch"], "the nearest is 'esun_switch'"),
        (["crossbar", "--set", "prots=4"], "the nearest is 'ports'"),
        (["crossbar", "--set", "ports=73"], "2 to 72, not 73"),
        (["crossbar", "--set", "ports=four"], "ports must be a whole number, not 'four'"),
        (["crossbar", "--set", "ports="], "ports must be a whole number"),
        (["crossbar", "--set", "buffer_beats=1000000000000"], "buffer_beats must be"),
        (["crc32", "--name", "module"], "keyword"),
        (["crc32", "--name", "logic"], "keyword"),
        (["crc32", "--name", "TOP"], "Verilator keeps"),
        (["crc32", "--name", "clk"], "ports"),
        (["crc32", "--name", "s_axis_tdata"], "ports"),
        (["crc32", "--name", "aclk", "--reset-low"], "ports"),
        (["crc32", "--name", "4way"], "not start with a digit"),
        (["crc32", "--name", "../up"], "letters, digits and underscores"),
        (["crc32", "--name", ""], "letters, digits and underscores"),
        (["crc32", "--name", "x" * 300], "1 to 64"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(podlink, tmp_path, arguments, words):
    status, out, err = podlink("gen", *arguments, "-o", tmp_path / "out")
    assert (status, out) == (2, "")
    assert words in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("core", catalogue.CORES)
def test_every_number_is_checked(podlink, tmp_path, core):
    for name, parameter in catalogue.find(core).parameters().items():
        for value in (-1, 2**64) if type(parameter.default) is int else ("nonsense",):
            status, _, err = podlink("gen", core, "--set", f"{name}={value}", "-o", tmp_path)
            assert status == 2
            assert name in err


def test_the_output_must_be_a_folder(podlink, tmp_path):
    (tmp_path / "file").touch()
    for output in (["-o", tmp_path / "file"], ["-o", tmp_path / "file" / "below"], []):
        status, _, err = podlink("gen", "crc32", *output)
        assert status == 2
        assert "folder" in err
