"""``podlink compare``, and its page in a browser."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from podlink.lib.ram import Ram
from podlink_flow.errors import InputError
from podlink_sim.compare import PLOTS, area, compare
from podlink_sim.compare.conditions import Conditions
from podlink_sim.pod import run
from podlink_sim.pod.fabrics import FABRICS

from ..programs import needs, output_of
from .test_run import command

NAME = "<img src=x onerror=alert(1)> & $x$.toml"
PROBE = """<!doctype html><iframe src="page.html" width="1000"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (what, from = page) => [...from.querySelectorAll(what)];
  document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify({
    heading: page.querySelector("h1").textContent,
    foreign: all("img, script, link").length
      + frames[0].performance.getEntriesByType("resource").length,
    plots: Object.fromEntries(all("figure").map(figure => [figure.id, {
      height: figure.querySelector("svg").getBoundingClientRect().height,
      text: all("text", figure).map(text => text.textContent).join(" "),
    }])),
  }));
}
</script>"""


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """With a stand-in for the area, since the real cores take minutes to synthesise."""
    folder = tmp_path_factory.mktemp("compare")
    (scenario := folder / NAME).write_text("[workload]\nop = 'read'\ncount = 100")
    options = {"fabrics": ["rdma", "esun"], "only": ["size", "errors", "trip", "area"], "jobs": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(area, "_cores", lambda scenario: (Ram(8, 256), Ram(8, 256)))
        return compare(scenario, output=folder / "page.html", svg=folder / "plots", **options)


def test_the_figures_are_those_of_plain_runs(compared):
    esun, rdma = compared.fabrics.values()
    keys = {"pod.memory_latency_ns": 100, "workload.op": "read", "workload.count": 100}
    assert (compared.ok, esun.efficiency) == (True, run(None, keys).efficiency)
    assert (esun.write_ns, esun.read_ns, rdma.write_ns, rdma.read_ns) == (294, 304, 395, None)
    assert [sum(row.trip_cycles.values()) for row in (esun, rdma)] == [294, 395]
    assert (esun.area.endpoint.ram_bits, esun.area.switch_port.ram_bits) == (2048, 1024)
    assert rdma.efficiency is None
    assert re.match(r"rdma cannot run this workload: .* only writes", compared.notes[0])
    for points in compared.curves["size"].values():
        assert [p.model for p in points] == pytest.approx([p.measured for p in points], rel=0.05)
    assert json.loads(json.dumps(compared.as_dict()))["conditions"]["in_flight_bytes"] == 65536
    files = sorted(file.stem for file in (compared.output.parent / "plots").iterdir())
    assert files == sorted(compared.plots)


@needs("chromium")
def test_the_page_shows_each_plot_with_its_conditions_and_a_name_stays_text(compared, tmp_path):
    (probe := compared.output.with_name("probe.html")).write_text(PROBE)
    options = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}"]
    dom = output_of("chromium", *options, probe.as_uri())
    seen = json.loads(unquote(re.search("<pre>(.*)</pre>", dom)[1]))
    assert (seen["heading"].endswith(NAME), seen["foreign"]) == (True, 0)
    assert list(seen["plots"]) == compared.plots
    for plot in seen["plots"].values():
        assert plot["height"] > 300
        assert [w for w in ("400 Gb/s", "model", "esun", "rdma") if w not in plot["text"]] == []


@pytest.mark.parametrize("fabric", FABRICS)
def test_every_fabric_gets_the_same_buffers_and_bytes_in_flight(fabric):
    keys = {"workload.size": 4096, "workload.count": 10, "link.delay_ns": 300}
    scenario = Conditions(None, keys).workload(fabric)
    workload = scenario.workload
    assert (workload.size * workload.outstanding, workload.size * workload.count) == (65536, 40960)
    assert (scenario.link.replay_bytes, scenario.pod.memory_latency_ns) == (65536, 100)


def test_a_transfer_that_outgrows_the_bytes_in_flight_is_cut():
    keys = (
        Conditions(None, {"workload.size": 1 << 20, "workload.count": 1}).workload("rdma").workload
    )
    assert (keys.size, keys.count, keys.outstanding) == (4096, 256, 16)


def test_every_changed_key_is_stated_and_one_noisy_link_stays_one():
    keys = {"link.retry": False, "link.bit_error_rate": 1e-5}
    assert Conditions(None, keys).others() == keys
    assert Conditions(None, keys | {"link.noisy_xpu": 3}).others() == {"link.retry": False}


def test_a_scenario_may_ask_for_no_memory_latency():
    assert Conditions(None, {"pod.memory_latency_ns": 0}).links.pod.memory_latency_ns == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fabrics": ["nvlink"]}, "--fabrics takes some of esun, .* not 'nvlink'"),
        ({"only": []}, "--only takes some of load"),
        ({"settings": {"pod.xpus": 100}}, "from 2 to 72, not 100"),
        ({"settings": {"pod.xpus": 72, "pod.rails": 16}}, "at most 288"),
        ({"settings": {"link.gbps": 800}}, "needs pod.clock_mhz"),
        ({"output": Path("none/page.html")}, "cannot write the page"),
    ],
)
def test_bad_input_is_refused_before_any_run(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(**arguments)


@pytest.mark.slow
def test_the_defaults(capsys, tmp_path):
    status, out, _ = command(capsys, "compare", "-o", tmp_path / "page.html")
    assert (status, [name for name in FABRICS if f"\n{name} " not in out]) == (0, [])
    assert re.findall(r'<figure id="(\w+)"', (tmp_path / "page.html").read_text()) == list(PLOTS)
