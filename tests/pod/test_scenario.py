"""Scenario files and ``--set``."""

import codecs
from dataclasses import replace
from pathlib import Path

import pytest

from podlink_flow.errors import InputError
from podlink_flow.ports import flat_ports
from podlink_sim.pod import Scenario, load_scenario
from podlink_sim.pod.fabrics import FABRICS
from podlink_sim.pod.netlist import Netlist
from podlink_sim.pod.runner import prepare
from podlink_sim.pod.scenario import RULES

ROOT = Path(__file__).parents[2]
PLAIN = '[pod]\nxpus = 8\n\n[link]\nretry = true\n[workload]\npattern = "all-to-all"\n'


@pytest.fixture
def load(tmp_path):
    def load(content, **settings):
        path = tmp_path / "pod.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_scenario(path, settings)

    return load


def test_the_manual_lists_every_key_with_its_default(load):
    text = (ROOT / "docs/scenarios.md").read_text()
    block = text.split("```toml\n")[1].split("```")[0]
    assert load(block) == load("") == Scenario()
    assert [key for key in RULES if f"{key.rpartition('.')[2]} = " not in block] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.name)
def test_examples_load(path):
    assert len(prepare(load_scenario(path)).requests) > 0


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + PLAIN.encode("utf-16-be"),
        ("# délai\n" + PLAIN).encode("cp1252"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.upper(),
        PLAIN.replace(" ", "\N{NO-BREAK SPACE}"),
        PLAIN.replace("8", "8.0").replace("all-to-all", " All_To_All "),
        'pod.xpus = 8\nworkload = {pattern = "all-to-all"}',
    ],
)
def test_reads_files_as_people_save_them(load, content):
    scenario = load(content)
    assert (scenario.pod.xpus, scenario.workload.pattern) == (8, "all-to-all")
    assert scenario == load(PLAIN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[link]\n\ndelay = 5", r"line 3: unknown key 'link.delay'; .* link.delay_ns$"),
        ("[link]\nxpus = 5", r"line 2: unknown key 'link.xpus'; .* pod.xpus$"),
        ("xpus = 5", r"line 1: unknown key 'xpus'; .* pod.xpus$"),
        ("[workloads]", r"line 1: unknown key 'workloads'; .* \[workload\]$"),
        ("[lnk]\ngbps = 1", r"line 2: unknown key 'lnk.gbps'; .* link.gbps$"),
        ("pod = 4", r"line 1: pod is a section"),
        ("[[pod]]\nxpus = 4", r"line 1: pod is a section"),
        ("[pod]\nxpus = 2\nXPUS = 3", r"line 3: pod.xpus is set twice"),
        ("[pod]\nxpus = 73", r"line 2: pod.xpus must be a whole number from 2 to 72, not 73"),
        ("[pod]\nxpus = 72\nrails = 5", r"line 3: pod.xpus times pod.rails .* 288, not 360"),
        ("pod.fabric = 'rdma'\nworkload.op = 'read'", r"line 2: .* only writes.* = 'read'"),
        ("pod.fabric = 'rdma'\nworkload.op = 'atomic'", r"line 2: .* no reads or atomics"),
        ("pod.fabric = 'rdma'\nworkload.pattern = 'pointer-chase'", r"line 2: .* only writes"),
        ("[workload]\nsize = 257", r"line 2: workload.size must be from 1 to 256 for a trans"),
        ("[workload]\npattern = 'all-gather'\nsize = 18", r"line 3: .* a multiple of 4"),
        ("[workload]\npattern = 'all-reduce'\nsize = 1e8", r"line 3: .* to 67108864 for all"),
        ("switch.tiers = 2\npod.fabric = 'ualink'", r"line 1: switch.tiers must be 1 for ualink"),
        ("[switch]\ntiers = 2\nleaves = 3", r"line 3: switch.leaves must divide pod.xpus = 4"),
        ("[pod]\nxpus = 2.5", r"line 2: pod.xpus must be a whole number .* not 2.5"),
        ("[pod]\nxpus = inf", r"line 2: pod.xpus must be a whole number .* not inf"),
        ("[pod]\nxpus = [2]", r"line 2: pod.xpus must be a whole number .* not \[2\]"),
        ("[pod]\nrails = true", r"line 2: pod.rails must be a whole number from 1 to 16, not true"),
        ("[pod]\nwidth = 100", r"line 2: pod.width must be one of 64, 128, 256, 512, not 100"),
        ("[pod]\nwidth = 64", r"line 2: .* needs pod.clock_mhz = 6250,"),
        ("[link]\ngbps = 800", r"line 2: .* needs pod.clock_mhz = 1562.5,"),
        ("[link]\ngbps = nan", r"line 2: link.gbps must be a number from 0.001 to 10000, not nan"),
        ("[link]\ngbps = 0.05", r"line 2: link.gbps must be at least 0.1 at 1000 MHz"),
        ("[link]\nretry = 0", r"line 2: link.retry must be one of true, false, not 0"),
        ("[link]\nnoisy_xpu = 4", r"line 2: link.noisy_xpu must be from 0 to 3 in this pod"),
        ("[link]\nreplay_bytes = 100", r"line 2: link.replay_bytes must be .* from 9600 to"),
        ("[link]\nreplay_timer_ns = 100", r"line 2: .* more than 432, .* acknowledge a frame"),
        ("[link]\nflow_control = 'pfc'\ndelay_ns = 500", r"line 3: switch.buffer_b.* headroom"),
        ("[transport]\ntimeout_ns = 9000", r"line 2: .* more than 10656 .* link retry can hold"),
        ("link.retry = false\ntransport.timeout_ns = 9", r"line 2: .* can take 656 ns$"),
        ("[switch]\necn_bytes = 200000", r"line 2: switch.ecn_bytes must be at most 131072"),
        ("[transport]\nscheduler = 'x'", r"line 2: .* one of 'round-robin', .* not 'x'"),
        ("[workload]\npattern = 'trace'", r"line 2: .* needs workload.trace"),
        ("[workload]\ntrace = 3", r"line 2: workload.trace must be the name of a file, not 3"),
        ("[workload]\ncount = 6e6", r"line 2: workload.count must be at most 5000000 with 4"),
        ("[workload]\npattern = 'pointer-chase'\nsize = 4", r"line 3: .* holds a pointer"),
        ("[pod]\nxpu = 2", r"line 2: unknown key 'pod.xpu'; .* pod.xpus$"),
        ("[link]\npfc = true", r"line 2: unknown key 'link.pfc'; .* link.flow_control$"),
        ("ber = 1e-6", r"line 1: unknown key 'ber'; .* link.bit_error_rate$"),
        ("[transport]\nretry = true", r"line 2: unknown key .* transport.retransmit$"),
        ("link.flow_control = 'pfc'\nlink.delay_ns = 5000", r"line 2: .* is above 262144; credits"),
        ("[outage]\ndown_ns = 5", r"line 2: an outage needs outage.xpu"),
        ("[outage]\nxpu = 4", r"line 2: outage.xpu must be from 0 to 3 in this pod, not 4"),
        ("[outage]\nxpu = 1\nup_ns = 0", r"line 3: outage.up_ns must be later .* stays down"),
        ("[outage]\nxpu = 1\ndown_ns = -1", r"line 3: outage.down_ns must be a number from 0"),
        ("[pod]\nfabric = [1]", r"line 2: pod.fabric must be .*'esun'"),
        ("format = 2", r"line 1: format must be 1, not 2"),
        ("[pod]\nfabric = esun", r"line 2: not valid TOML .* 'fabric = esun'"),
        ("[pod", r"line 1: not valid TOML"),
        ("[workload]\ntrace = 'a.csv'", r"line 2: a trace runs only with workload.pattern"),
        ("[workload]\nseed = 4", r"line 2: .* is seed, which goes above the first section"),
        pytest.param("seed = " + "9" * 5000, r"too long", id="digits"),
        pytest.param("seed = " + "[" * 5000, r"nested too deeply", id="brackets"),
        pytest.param("#" * 2**21, r"at most 1048576 characters", id="long"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0", r"plain text"),
    ],
)
def test_refusals_name_the_file_the_line_and_what_is_allowed(load, content, message):
    with pytest.raises(InputError, match=rf"pod\.toml.*{message}"):
        load(content)


def test_settings_replace_the_file(load):
    settings = {"Pod.XPUs": "3", "workload.count": "1e3", "workload.stride": "0x1000", "seed": 7}
    scenario = load("[pod]\nxpus = 99", **settings, **{"workload.op": '"Read"'})
    assert (scenario.pod.xpus, scenario.seed) == (3, 7)
    assert scenario.workload == replace(Scenario().workload, stride=4096, op="read")


def test_the_clock_that_a_rate_needs_is_enough():
    assert load_scenario(None, {"link.gbps": 800, "pod.clock_mhz": 1562.5}).link.gbps == 800


def test_a_trace_is_relative_to_its_scenario(load, tmp_path):
    scenario = load("[workload]\npattern = 'trace'\ntrace = 'Ops.csv'")
    assert scenario.workload.trace == tmp_path / "Ops.csv"
    assert "workload.count" in scenario.ignored


def test_the_keys_of_what_is_off_or_absent_are_ignored():
    assert Scenario().ignored == ["link.ufh_bits", "switch.virtual_pods"]
    assert "link.replay_limit" in load_scenario(None, {"link.retry": False}).ignored
    sue = load_scenario(None, {"pod.fabric": "sue", "transport.retransmit": False})
    assert (sue.retransmits, "transport.retries" in sue.ignored) == (True, False)
    assert not load_scenario(None, {"pod.fabric": "sue-lite"}).retransmits


@pytest.mark.parametrize("fabric", FABRICS)
@pytest.mark.parametrize("settings", [{}, {"link.flow_control": "pfc", "link.retry": False}])
def test_every_fabric_has_the_pins_that_its_pod_ties(fabric, settings):
    scenario = load_scenario(None, {"pod.fabric": fabric, "pod.xpus": 2, **settings})
    pod = scenario.fabric.code.build_pod(scenario, 1, capture=False)
    Netlist(pod.components)
    ports = ((name, port) for name, core in pod.components.items() for port in flat_ports(core))
    widths = {f"{name}.{port.name}": port.width for name, port in ports if port.is_input}
    assert [pin for pin, value in pod.ties.items() if value >> widths[pin]] == []


def test_a_missing_file_is_named(tmp_path):
    for path in tmp_path / "none.toml", tmp_path:
        with pytest.raises(InputError, match=f"cannot read the scenario {path}"):
            load_scenario(path)


def test_a_run_that_could_never_end_is_refused():
    with pytest.raises(InputError, match=r"at most 1e\+09; raise workload.load"):
        prepare(load_scenario(None, {"workload.load": 1e-6}))
