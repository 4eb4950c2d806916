"""The analytic model: published worked examples, and the RTL."""

import json

import pytest

from podlink_sim import analytic
from podlink_sim.model import GENERATIONS, nvlink, predict, size
from podlink_sim.pod import load_scenario
from podlink_sim.pod.fabrics import FABRICS

from .test_run import EXAMPLES, command, good_run


@pytest.fixture
def model(capsys):
    def model(line):
        status, out, _ = command(capsys, "model", *line.split(), "--json")
        figures = json.loads(out)
        assert (status, figures["model"], "model" in "".join(figures["notes"])) == (0, True, True)
        return figures

    return model


@pytest.mark.parametrize(
    ("ns", "in_flight", "outstanding", "blocking"),
    [(500, 0.6e6, 2344, 2e6), (1000, 1.2e6, 4688, 1e6), (2000, 2.4e6, 9375, 5e5)],
)
def test_w1_the_cost_of_a_round_trip(model, ns, in_flight, outstanding, blocking):
    figures = model(f"flight --gbps 9600 --round-trip-ns {ns}")
    assert (figures["in_flight_bytes"], figures["outstanding"]) == (in_flight, outstanding)
    assert figures["blocking_requests_per_s"] == blocking


@pytest.mark.parametrize(
    ("stores", "header", "percent"), [(1, 46, 84.8), (1, 10, 96.2), (4, 46, 95.7), (4, 10, 99.0)]
)
def test_w2_header_efficiency(model, stores, header, percent):
    share = model(f"headers --header {header} --per-packet {stores}")["efficiency"]
    assert round(100 * share, 1) == percent


def test_w3_five_writes_share_a_flit_and_esun_saves_24_bytes(model):
    assert round(100 * model("headers --header 64 --per-packet 5")["efficiency"], 1) == 95.2
    keys = {"workload.pattern": "pair", "transport.max_commands": 1, "link.gbps": 50}
    esun, udp = (predict(load_scenario(None, keys | {"pod.fabric": f})) for f in ("esun", "udp"))
    saved = 256 / udp.steady_efficiency - 256 / esun.steady_efficiency
    assert saved == pytest.approx(24, abs=0.2)


def test_w4_and_w5_lanes_to_bandwidth(model):
    link = model("link --lanes 8 --gbaud 25 --coding 8/10 --links 6")
    assert (link["lane_gbps"], link["link_gbytes_per_s"]) == (20, 20)
    assert link["xpu_both_ways_gbytes_per_s"] == 240 == 15 * 16
    assert link["xpu_gbytes_per_s"] / 16 == 7.5  # like for like


def test_w6_and_w7_pam4(model):
    def pam4(options):
        return model(f"link --bits-per-symbol 2 --coding 128/130 {options}")

    assert round(pam4("--lanes 9 --gbaud 26.56")["link_gbytes_per_s"], 1) == 58.8
    assert round(pam4("--lanes 1 --gbps 480")["gbaud"], 1) == 243.8
    assert round(pam4("--lanes 9 --gbps 480")["gbaud"], 1) == 27.1
    for options, printed in ("--lanes 9 --gbaud 28", 61.9), ("--lanes 12 --gbaud 21", 62.0):
        found = pam4(options)["link_gbytes_per_s"]
        assert (round(found, 2), found) == (62.03, pytest.approx(printed, rel=0.003))


def test_w8_to_w10_credit(model):
    short = model("flight --gbps 160 --round-trip-ns 500 --buffer-bytes 6000")
    assert (short["in_flight_bytes"], short["stall_ns"], short["efficiency"]) == (10_000, 200, 0.6)
    assert round(analytic.in_flight(61.9, 600)) == 37_140
    assert round(analytic.in_flight(62.03, 600)) == 37_218


def test_w11_to_w14_seven_steps_of_a_whole_buffer():
    def ms(bandwidth, steps=7):
        return analytic.steps_ns(steps, 1.5e9, bandwidth) / 1e6

    assert (ms(20, steps=1), ms(20)) == (75, 525)
    assert (ms(5), ms(5) / 300, ms(5) / ms(20)) == (2100, 7, 4)
    assert ms(20) / 300 == 1.75
    assert [analytic.with_compute_ns(ms(20), 300, overlap) for overlap in (0, 1)] == [825, 525]
    assert (ms(25), round(ms(16)), round(ms(58.8), 1)) == (420, 656, 178.6)


def test_a_real_ring_takes_twice_as_many_steps_of_an_eighth(model):
    ring = model("collective --xpus 8 --bytes 1.5e9 --gbps 160 --compute-ms 300")
    assert (ring["steps"], ring["time_ms"], ring["bus_gbps"]) == (14, 131.25, pytest.approx(160))
    assert (ring["in_series_ms"], ring["overlapped_ms"]) == (431.25, 300)
    assert model("collective --xpus 8 --bytes 12e9 --gbps 160")["time_ms"] == 1050


def test_nvlink_has_the_public_figures_and_none_of_the_contradicted(model, capsys):
    rows = model("nvlink")["generations"]
    assert [row["both_ways_gbytes_per_s"] for row in rows] == [160, 300, 600, 900, 1800, 3600, 3000]
    for each in GENERATIONS[:5]:  # no coding is taken off
        assert analytic.link_bandwidth(each.lanes, each.lane_gbps) == each.link_gbytes_per_s
    shares = [round(100 * nvlink.efficiency(size), 1) for size in (256, 128, 64, 32)]
    assert shares == [94.1, 88.9, 80, 66.7]
    text = command(capsys, "model", "nvlink")[1]
    assert "(model)" in text
    assert [claim for claim in ("8b/10b", "128/130", " 240", "58.8") if claim in text] == []


@pytest.mark.parametrize("fabric", ["esun", "rdma"])
def test_it_is_near_the_rtl(fabric):
    keys = {"pod.fabric": fabric, "link.gbps": 300, "link.delay_ns": 33}
    lone, many = (good_run(keys, pattern="exchange", size=200, count=n) for n in (1, 1500))
    assert predict(lone.scenario).idle_cycles == pytest.approx(lone.latency_cycles.max, rel=0.05)
    assert predict(many.scenario).efficiency == pytest.approx(many.efficiency, rel=0.05)


def test_it_knows_that_a_popular_expert_holds_the_others_up():
    result = good_run(pattern="all-to-all-uneven", size=1 << 17, skew=3)
    assert predict(result.scenario).efficiency == pytest.approx(result.efficiency, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ({}, "line"),
        ({"workload.size": 8}, "cores"),
        ({"workload.load": 0.5}, "workload.load"),
        ({"workload.outstanding": 8}, "workload.outstanding"),
        ({"switch.buffer_bytes": 9000}, "switch.buffer_bytes"),
        ({"link.replay_bytes": 9600}, "link.replay_bytes"),
        ({"link.bit_error_rate": 1e-5}, "link.bit_error_rate"),
        ({"switch.max_mpps": 5}, "switch.max_mpps"),
        ({"transport.max_commands": 1}, "transport.max_commands"),
    ],
)
def test_it_names_the_limit(keys, limit):
    assert predict(load_scenario(EXAMPLES / "pair.toml", keys)).limit == limit


@pytest.mark.parametrize("fabric", FABRICS)
@pytest.mark.parametrize("delay", [0, 150, 700])
def test_sizes_make_a_scenario_at_full_rate_and_their_halves_do_not(fabric, delay):
    keys = {"pod.fabric": fabric, "link.delay_ns": delay, "workload.pattern": "pair"}
    least = size(load_scenario(None, keys))
    sized = predict(load_scenario(None, keys | least.settings))
    assert sized.steady_efficiency == pytest.approx(least.full_efficiency)
    for key, value in least.settings.items() if delay else ():
        halved = predict(load_scenario(None, keys | least.settings | {key: value // 2}))
        assert halved.limit == key


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_every_example_has_a_prediction_and_sizes(path, capsys):
    for topic in "pod", "size":
        status, out, _ = command(capsys, "model", topic, path)
        assert (status, out.splitlines()[-1]) == (
            0,
            "This is the analytic model, not a simulation.",
        )


def test_a_size_beyond_the_cores_is_named():
    sizes = size(load_scenario(None, {"link.delay_ns": 20_000}))
    assert sizes.buffer_bytes > 1e6 > sizes.settings["switch.buffer_bytes"]
    assert "the simulated cores allow 262,144" in sizes.notes[0]


def test_tables_that_cannot_grow_further_are_named():
    scenario = load_scenario(None, {"pod.fabric": "rdma", "link.delay_ns": 1300})
    assert any("own tables hold the rate to" in note for note in size(scenario).notes)


@pytest.mark.parametrize(
    "line",
    [
        "link --lanes 0 --gbaud 25",
        "link --lanes 2 --gbaud 25 --coding 10/8",
        "link --lanes 2 --gbaud 25 --coding 1/0",
        "flight --gbps nan --round-trip-ns 1",
        "collective --xpus 1.5 --bytes 1 --gbps 1",
    ],
)
def test_bad_numbers_are_refused(line, capsys):
    status, _, err = command(capsys, "model", *line.split())
    assert (status, "expected a" in err) == (2, True)
