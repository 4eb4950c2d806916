import json

import pytest
from amaranth.hdl import Module
from amaranth.lib.wiring import In, Out

from benchmarks import ecp5
from benchmarks.__main__ import discover, select
from podlink.lib.ram import Ram
from podlink_boards import toolchain
from podlink_boards.synth import synth, synth_seeds
from podlink_boards.targets import TARGETS
from podlink_cli.main import main
from podlink_flow import catalogue, yosys
from podlink_flow.errors import InputError, RunError

from ..flow.test_export import Shell


def test_area_is_the_cores_alone_and_nothing_is_optimised_away(tmp_path):
    def body(m: Module, self):
        # The harness shifts a into b, so a flat netlist would merge these registers with its own.
        m.d.sync += self.y.eq(self.a)
        m.d.comb += self.z.eq(self.a & self.b)
        m.submodules.ram = ram = Ram(16, 1024)
        m.d.comb += [ram.write.en.eq(self.b[0]), ram.write.addr.eq(self.a)]
        m.d.comb += [ram.write.data.eq(self.b), ram.read[0].addr.eq(self.b)]
        m.d.comb += self.word.eq(ram.read[0].data)

    members = {"a": In(16), "b": In(16), "y": Out(16), "z": Out(16), "word": Out(16)}
    result = synth(Shell(members, body), directory=tmp_path)
    assert (result.luts, result.flip_flops, result.block_rams) == (16, 16, 1)
    assert 100 < result.fmax_mhz < 400
    total, *_, end = result.critical_path.splitlines()[-2].split(maxsplit=2)
    assert float(total) == pytest.approx(1000 / result.fmax_mhz, rel=0.03)
    assert end.startswith("into word_captured")

    log = (tmp_path / "nextpnr.log").read_text()
    assert "constraining clock net 'clk' to 250.00 MHz" in log
    assert log.count("constrained to Bel") == 3


def test_the_command_reports_the_four_figures(capsys):
    seeds = ["--seed", "7", "--seed", "2"]
    assert main(["synth", "crc32", "--set", "width=8", "--target", "ecp5", *seeds, "--json"]) == 0
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert err.count("synthesising") == 1
    assert [run["seed"] for run in result["runs"]] == [7, 2]
    assert result["fmax_mhz"] == min(run["fmax_mhz"] for run in result["runs"])
    assert min(result["luts"], result["flip_flops"]) >= 32
    assert result["block_rams"] == 0
    assert result["fmax_mhz"] > 100


def test_too_many_block_rams_are_named(monkeypatch):
    target = TARGETS["ecp5"]
    few = type(target.resources["block_rams"])("block RAMs", 3, {"DP16KD": 1})
    monkeypatch.setitem(target.resources, "block_rams", few)
    with pytest.raises(RunError, match=r"it needs 4 block RAMs, and LFE5U-85F speed 8 has 3"):
        synth(Ram(72, 1024))


@pytest.mark.parametrize(("error", "runs"), [("Assert `a == b' failed", 2), ("syntax error", 1)])
def test_yosys_runs_again_only_after_an_assertion_of_its_own(error, runs, tmp_path, monkeypatch):
    scripts = []

    def fail(command, folder):
        scripts.append((folder / "synth.ys").read_text())
        raise RunError(f"yosys failed with status 1:\nERROR: {error}")

    monkeypatch.setattr(yosys.tools, "find", lambda name: name)
    monkeypatch.setattr(yosys.tools, "run", fail)
    with pytest.raises(RunError, match=error):
        yosys.run(["stat"], tmp_path)
    assert scripts == ["stat\n", "scratchpad -set abc9.nomfs 1\nstat\n"][:runs]


def test_a_resource_that_runs_out_in_placement_is_named(tmp_path):
    (log := tmp_path / "nextpnr.log").write_text(
        "Info: \t          TRELLIS_FF:     900/  83640     1%\n"
        "Info: \t        TRELLIS_COMB:   90210/  83640   107%\n"
    )
    with pytest.raises(RunError, match="needs 90,210 TRELLIS_COMB cells"):
        toolchain._check_placement(log)


@pytest.mark.parametrize("seeds", [[], [1, 0], [2**31], ["1"]])
def test_bad_seeds_are_refused_before_synthesis(seeds, tmp_path):
    with pytest.raises(InputError, match="seed"):
        synth_seeds(Ram(8, 8), seeds=seeds, directory=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_benchmark_has_every_core_and_each_can_be_chosen():
    known = discover()
    cores = [core for core in catalogue.CORES if core not in ecp5.TOO_LARGE]
    assert list(select(known, "ecp5")) == [f"ecp5.{core}" for core in cores]
    assert list(select(known, "ecp5.crossbar")) == ["ecp5.crossbar"]
    assert list(select(known, "crossbar")) == ["crossbar"]
    for core, goal in ecp5.GOALS.items():
        catalogue.build(core, goal.settings)
