"""The UALink pod, from the command line and from Python.

Builds are the cost here, so the quick tests share the default pod's.
"""

import csv
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import podlink
from podlink_cli.main import main
from podlink_flow.errors import InputError
from podlink_sim.pod import load_scenario, run, runner, ualink_pod

EXAMPLES = Path(__file__).parents[3] / "examples"
UALINK = {"pod.fabric": "ualink"}


def run_pod(settings=None, log=None, **workload):
    workload = {f"workload.{key}": value for key, value in workload.items()}
    result = run(None, UALINK | (settings or {}) | workload, log=log)
    assert result.problems == []
    return result


def good_run(settings=None, **workload):
    result = run_pod(settings, **workload)
    assert (result.statuses, result.drops, result.ok) == ({}, 0, True)
    return result


def read_log(path):
    numbers = ("xpu", "target", "issue_cycle", "done_cycle")
    lines = csv.DictReader(path.read_text().splitlines())
    return [row | {key: int(row[key]) for key in numbers} for row in lines]


def test_demo_explains_itself(capsys):
    assert main(["demo", "--set", "pod.fabric=ualink", "--set", "workload.count=100"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "400 issued, 400 completed, 0 failed" in text
    assert "UALink switch" in text
    assert "ignored keys pod.width, link.retry," in text
    assert "Ethernet" not in text


def test_a_trace_returns_the_same_as_over_ethernet(tmp_path):
    assert run(EXAMPLES / "trace.toml", UALINK, log=tmp_path / "log.csv").ok
    returned = [row["data"] for row in read_log(tmp_path / "log.csv")]
    assert returned == ["", "68656c6c6f000000", "00000000", "05000000", "04010000", "2a000000"]


@pytest.mark.parametrize(("pattern", "senders"), [("uniform", 4), ("incast", 3)])
@pytest.mark.parametrize("op", ["write", "read", "atomic"])
def test_patterns_and_operations(pattern, senders, op):
    assert good_run(pattern=pattern, op=op, count=150).completed == 150 * senders


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (7, 13), (100, 100), (255, 2**32 + 1)])
def test_odd_sizes_with_holes_and_answers_out_of_order(size, stride):
    settings = {"pod.memory_jitter_ns": 150}
    good_run(settings, op="mixed", size=size, stride=stride, holes=0.3, count=200)


def test_each_delay_adds_its_cycles_to_a_round_trip():
    def round_trip(settings):
        return good_run(
            {"link.delay_ns": 0, **settings}, pattern="pair", count=1
        ).latency_cycles.max

    least = round_trip({})
    assert least <= 240
    # Each of the four links may wait for its DL flit for a different time.
    assert round_trip({"link.delay_ns": 100}) == pytest.approx(least + 400, abs=26)
    assert round_trip({"switch.extra_latency_ns": 200}) == pytest.approx(least + 400, abs=26)


@pytest.mark.parametrize("op", ["write", "read"])
def test_compression_brings_an_exchange_near_its_limit(tmp_path, op):
    assert run_pod(log=tmp_path / "log.csv", pattern="exchange", op=op, count=1500).ok
    done = sorted(row["done_cycle"] for row in read_log(tmp_path / "log.csv") if row["xpu"] == 0)
    assert 0.92 < 1000 * 256 / (done[1200] - done[200]) / 50 < 0.94


def test_the_links_replay_what_bit_errors_damage():
    result = good_run({"link.bit_error_rate": 1e-5}, op="mixed", count=400)
    assert min(result.bit_errors, result.link_replays) > 20


def others_went_on(log, within):
    """Whether all that XPU 3 had no part in went well, and long before any time-out."""
    others = [row for row in read_log(log) if 3 not in (row["xpu"], row["target"])]
    return others and all(row["status"] == "ok" and row["done_cycle"] < within for row in others)


@pytest.mark.parametrize("down_ns", [0, 407])
def test_a_dead_link_fails_only_its_own_transactions(tmp_path, down_ns):
    outage = {"outage.xpu": 3, "outage.down_ns": down_ns}
    result = run_pod(outage, tmp_path / "log.csv", op="mixed", count=400)
    assert list(result.statuses) == ["undeliverable"]
    assert others_went_on(tmp_path / "log.csv", within=3000)


@pytest.mark.slow
def test_so_does_one_that_dies_silently_with_the_switch_full_of_its_traffic(tmp_path):
    outage = {"outage.xpu": 3, "outage.down_ns": 400, "outage.silent": True}
    result = run_pod(outage, tmp_path / "log.csv", count=1500, outstanding=1024)
    assert (list(result.statuses), result.counters["silences"]) == (["undeliverable"], 2)
    assert others_went_on(tmp_path / "log.csv", within=12_000)


@pytest.mark.parametrize(("up_ns", "downs"), [(1400, 0), (3000, 2)])
def test_a_short_silence_loses_nothing_and_a_long_one_ends_by_itself(up_ns, downs):
    outage = {"outage.xpu": 1, "outage.down_ns": 400, "outage.up_ns": up_ns, "outage.silent": True}
    result = run_pod(outage, pattern="pair", count=100, load=0.1)
    assert result.counters.get("link_downs", 0) == downs
    assert 0 < result.failed < 70 if downs else result.ok


@pytest.mark.slow
def test_a_tl_fault_in_the_switch_ends_that_port_alone(tmp_path, monkeypatch):
    """XPU 3 alone compresses its requests, and for a row that the switch does not have."""
    config = replace(ualink_pod.switch_config(load_scenario(None, UALINK)), cache_rows=2)
    monkeypatch.setattr(ualink_pod, "switch_config", lambda _: config)
    build = ualink_pod.build_pod

    def build_pod(*arguments, **options):
        pod = build(*arguments, **options)
        pod.ties.update({pin: int("xpu3" in pin) for pin in pod.ties if "compress_requests" in pin})
        return pod

    monkeypatch.setattr(ualink_pod, "build_pod", build_pod)
    result = run_pod(log=tmp_path / "log.csv", count=300)
    assert (list(result.statuses), result.counters["bad_cache_row"]) == (["undeliverable"], 1)
    assert others_went_on(tmp_path / "log.csv", within=3000)


@pytest.mark.slow
def test_the_largest_pod():
    assert good_run({"pod.xpus": 16}, op="mixed", count=200).completed == 16 * 200


def test_a_link_that_returns_carries_traffic_again(tmp_path):
    result = run(EXAMPLES / "outage.toml", log=tmp_path / "log.csv")
    assert (result.problems, list(result.statuses)) == ([], ["undeliverable"])
    rows = read_log(tmp_path / "log.csv")
    assert all(3 in (row["xpu"], row["target"]) for row in rows if row["status"] != "ok")
    for end in ("xpu", "target"):
        late = [row["status"] for row in rows if row[end] == 3][-20:]
        assert late == ["ok"] * 20


def test_a_denied_request_runs_nowhere_and_gets_its_status(tmp_path, monkeypatch):
    ran, check = [], runner.check
    monkeypatch.setattr(runner, "check", lambda w, seen: ran.append(seen) or check(w, seen))
    result = run_pod({"switch.virtual_pods": 2}, tmp_path / "log.csv", op="mixed", count=100)
    for row in read_log(tmp_path / "log.csv"):
        assert row["status"] == ("ok" if row["xpu"] // 2 == row["target"] // 2 else "undeliverable")
    assert result.counters["drop_denied_request"] == result.failed > 200
    assert (ran[0].executions["xpu"] // 2 == ran[0].executions["target"] // 2).all()


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["uniform", "incast"])
@pytest.mark.parametrize("op", ["write", "read", "mixed"])
def test_a_saturated_pod_with_least_buffers_never_deadlocks(monkeypatch, pattern, op):
    link = {"command_credits": 1, "data_credits": 4, "send_beats": 8}
    least = {
        "endpoint_config": link | {"response_slots": 2, "buffer_beats": 8},
        "switch_config": link | {"buffer_beats": 2},
    }
    for name, sizes in least.items():
        config = replace(getattr(ualink_pod, name)(load_scenario(None, UALINK)), **sizes)
        monkeypatch.setattr(ualink_pod, name, lambda _, config=config: config)
    monkeypatch.setattr(ualink_pod.LinkTiming, "timeout", lambda *_: 200_000)
    settings = {"link.delay_ns": 0, "pod.memory_jitter_ns": 300}
    result = good_run(settings, pattern=pattern, op=op, count=100)
    assert result.counters["tx_credit_waits"] > 2 * result.cycles  # so several links stood full


def test_the_dump_shows_every_request_on_both_its_links(capsys, tmp_path):
    settings = UALINK | {"workload.count": 5, "workload.pattern": "pair"}
    settings |= {"outage.xpu": 2, "outage.up_ns": 1, "workload.load": 0.02}
    options = [f"--set={key}={value}" for key, value in settings.items()]
    assert main(["run", *options, "--flits", str(tmp_path / "flits.txt")]) == 0
    text = (tmp_path / "flits.txt").read_text()
    _, *pieces = re.split(r"(?m)^# from (.*)$", text)
    links = dict(zip(pieces[::2], pieces[1::2], strict=True))
    assert len(links) == 8
    for name in ("XPU 0 to the switch", "the switch to XPU 1"):
        writes = re.findall(r"WriteFull 0>1 \S+ 256 bytes at (\w+) (\w+)", links[name])
        assert writes == [(hex(256 * n), "compressed" if n else "load") for n in range(5)]
    assert links["the switch to XPU 0"].count("write response") == 5
    assert re.search("(?s)released.*link down.*released", links["the switch to XPU 2"])
    assert "illegal" not in text


def test_no_output_of_any_part_follows_an_input(monkeypatch):
    simulate = runner.simulate
    once = good_run(op="mixed", count=50)
    monkeypatch.setattr(runner, "simulate", lambda *a, **k: simulate(*a, **k, settle=True))
    assert good_run(op="mixed", count=50).latency_cycles == once.latency_cycles


def test_keys_that_the_fabric_ignores_may_hold_what_ethernet_lacks():
    unbuilt = {"link.retry": True, "link.flow_control": "pfc", "transport.retransmit": True}
    scenario = load_scenario(None, UALINK | unbuilt | {"pod.width": 64})
    assert {*unbuilt, "pod.width"} <= set(scenario.ignored)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"link.delay_ns": 7000}, "must be at most 6272 for ualink at 400 Gb/s, not 7000"),
        ({"switch.virtual_pods": 5}, "switch.virtual_pods must be from 1 to 4 in this pod"),
        ({"link.gbps": 800}, "needs pod.clock_mhz = 1562.5"),
        ({"link.flow_control": "x"}, "link.flow_control must be one of"),
    ],
)
def test_bad_keys_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_scenario(None, UALINK | settings)


def test_there_are_no_frames_to_capture(tmp_path):
    with pytest.raises(InputError, match="--flits records that fabric's traffic"):
        run(None, UALINK, pcap=tmp_path / "frames.pcap")


def test_without_the_ualink_package_the_fabric_is_refused_by_name(tmp_path):
    library = Path(podlink.__file__).parent
    shutil.copytree(library, tmp_path / "podlink", ignore=shutil.ignore_patterns("ualink"))
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        "from podlink_cli.main import main\n"
        "from podlink_sim.pod import Scenario\n"
        "assert Scenario().fabric.code.build_pod(Scenario(), 1, capture=False).components\n"
        "sys.exit(main(['run', '--set', 'pod.fabric=ualink']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert "pod.fabric = 'ualink' is not built" in done.stderr
