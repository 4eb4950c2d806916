"""The files that go with an export, read by the tools that they are for."""

import csv
import json
import os
import re
import sys

import pytest

from podlink_flow import catalogue, export, package
from podlink_flow.gen import gen_files
from podlink_flow.install import tools_path
from podlink_flow.ports import pins_of

from ..programs import needs, output_of
from .test_gen import SETTINGS, lint

CROSSING = {"width": 64, "slots": 4}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two clocks, low resets and external RAMs."""
    options = {"name": "top", "reset_low": True, "external_rams": True}
    return gen_files("port_crossing", tmp_path_factory.mktemp("export"), CROSSING, **options)


def test_fusesoc_lints_it(files):
    folder = files["verilog"].parent
    command = ["-m", "fusesoc.main", "--cores-root", ".", "run", "--target", "lint", "podlink::top"]
    path = {"PATH": f"{tools_path()}{os.pathsep}{os.environ['PATH']}"}
    assert "%Warning" not in output_of(sys.executable, *command, cwd=folder, env=os.environ | path)


@needs("iverilog")
def test_the_template_and_the_file_list_compile_beside_another_export(files, tmp_path):
    other = gen_files("port_crossing", tmp_path, CROSSING, name="other", external_rams=True)
    (user := tmp_path / "user.v").write_text(
        "module user(input wire aclk, aresetn, link_aclk, link_aresetn);\n"
        '`include "top_template.vh"\nendmodule\n'
    )
    command = ["iverilog", "-Wportbind", "-o", tmp_path / "a.out", "-f", "top.f", user]
    assert output_of(*command, other["verilog"], other["rams"], cwd=files["verilog"].parent) == ""


def test_the_template_declares_all_but_clocks_and_resets_and_the_banner_has_the_port(tmp_path):
    settings = {"width": 64, "link_clock": True, "port.peers": 2}
    core = catalogue.build("axi_endpoint", settings)
    template = package._template("top", pins_of(core))
    wires, ports = (set(re.findall(p, template)) for p in (r"(\w+); +//", r"\.(\w+) "))
    assert ports - wires == {"clk", "rst", "link_clk", "link_rst"}
    assert "//   port.peers = 2\n" in export._banner(core, "top")


def test_the_constraints_name_each_port_once(files):
    ports = re.findall(r"(?m)^  \.(\w+) ", files["template"].read_text())
    sdc = files["sdc"].read_text()
    clocks = re.findall(r"create_clock -name (\w+)", sdc)
    assert clocks == ["aclk", "link_aclk"]
    assert sorted(clocks + re.findall(r"(?m)^    (\w+)", sdc)) == sorted(ports)
    assert {"aresetn", "link_aresetn"} < set(ports)
    assert sdc.count("set_max_delay") == files["xdc"].read_text().count("set_max_delay") == 2


def test_the_list_of_rams_agrees_with_the_gate_count(podlink, tmp_path):
    settings = ["memory_target", "--set", "width=64", "--set", "size_bytes=4096"]
    files = json.loads(podlink("gen", *settings, "--external-rams", "-o", tmp_path, "--json")[1])
    with open(files["ram_list"]) as file:
        (row,) = csv.DictReader(file)
    assert list(row.values()) == [
        "podlink_memory_target__ram_512x64_8",
        "512",
        "64",
        "8",
        "1",
        "32768",
    ]
    count = json.loads(podlink("synth", *settings, "--target", "generic", "--json")[1])
    assert (count["ram_bits"], count["rams"]) == (32768, 1)
    assert count["gates"] > count["flip_flops"] > 2 * 64


@pytest.mark.parametrize(
    "core",
    [pytest.param(c, marks=[pytest.mark.slow] * (c != "esun_switch")) for c in catalogue.CORES],
)
def test_every_core_is_clean_with_every_option(tmp_path, core):
    options = {"registers": core in catalogue.manageable(), "reset_low": True}
    settings = {"ports": 2, "width": 64} if core == "esun_switch" else SETTINGS.get(core)
    files = gen_files(core, tmp_path, settings, external_rams=True, **options)
    assert not re.search(r"(?m)^  reg .*\];$", files["verilog"].read_text()), "a RAM is left inside"
    lint(files["waiver"], files["verilog"], files["rams"])


def test_registers_are_refused_for_a_core_that_has_none(podlink, tmp_path):
    status, _, err = podlink("gen", "crc32", "--registers", "-o", tmp_path)
    assert (status, "crc32 has no registers" in err) == (2, True)
