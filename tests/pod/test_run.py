"""The real pod, from the command line and from Python.

Builds are the cost here. The quick tests share the default pod's, and slow ones a narrow pod's.
"""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from podlink_cli.main import main
from podlink_sim.pod import demo, run, runner

EXAMPLES = Path(__file__).parents[2] / "examples"
NARROW = {"pod.xpus": 2, "pod.width": 64, "link.gbps": 50}


def good_run(settings=None, **workload):
    result = run(None, (settings or {}) | {f"workload.{key}": v for key, v in workload.items()})
    assert (result.problems, result.statuses, result.drops, result.ok) == ([], {}, 0, True)
    return result


def set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def command(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


def test_demo_explains_itself(capsys):
    status, out, _ = command(capsys, "demo")
    text = " ".join(out.split())
    assert status == 0
    assert "8,000 issued, 8,000 completed, 0 failed" in text
    assert "not a measurement of silicon" in text
    assert "How it was checked" in text


def test_json_log_and_capture_agree(capsys, tmp_path):
    log, pcap = tmp_path / "log.csv", tmp_path / "frames.pcap"
    options = ["--set", "workload.count=50", "--set", "pod.clock_mhz=1250"]
    status, out, _ = command(capsys, "run", *options, "--json", "--log", log, "--pcap", pcap)
    result, rows = json.loads(out), list(csv.DictReader(log.read_text().splitlines()))
    assert (status, result["ok"], result["fabric"]) == (0, True, "esun")
    assert result["issued"] == result["completed"] == len(rows) == 200
    zero = ("failed", "mismatches", "bit_errors", "link_replays", "retransmits", "drops")
    assert {result[key] for key in zero} == {0}

    issued, done = ([int(row[key]) for row in rows] for key in ("issue_cycle", "done_cycle"))
    latencies = sorted(end - start for start, end in zip(issued, done, strict=True))
    expected = {
        "min": latencies[0],
        "p50": latencies[99],
        "p99": latencies[197],
        "max": latencies[-1],
    }
    assert result["cycles"] == max(done) - min(issued)
    assert result["latency_cycles"] == expected
    assert result["latency_ns"] == pytest.approx({key: 0.8 * n for key, n in expected.items()})
    assert result["goodput_gbps"] == pytest.approx(50 * 2048 / (0.8 * result["cycles"]))
    assert result["efficiency"] == pytest.approx(result["goodput_gbps"] / 400)

    frames = json.loads(command(capsys, "decode", pcap, "--json")[1])["frames"]
    sent = [command["address"] for frame in frames for command in frame.get("commands", [])]
    assert len(frames) == result["frames"] - 4  # each link starts with a CC_Update
    assert all(frame["crc_ok"] for frame in frames)
    assert sorted(sent) == sorted(int(row["address"], 16) for row in rows)


def test_a_trace_returns_what_its_rows_imply(tmp_path):
    assert run(EXAMPLES / "trace.toml", log=tmp_path / "log.csv").ok
    lines = (tmp_path / "log.csv").read_text().splitlines()
    assert lines[0] == "row,xpu,op,target,address,size,data,status,issue_cycle,done_cycle"
    assert [line.rsplit(",", 2)[0] for line in lines[1:]] == [
        "0,0,write,1,0x1000,5,,ok",
        "1,0,read,1,0x1000,8,68656c6c6f000000,ok",
        "2,2,fetch_add,3,0x2000,4,00000000,ok",
        "3,2,fetch_add,3,0x2000,4,05000000,ok",
        "4,2,cas,3,0x2000,4,04010000,ok",
        "5,2,read,3,0x2000,4,2a000000,ok",
    ]


@pytest.mark.parametrize(
    ("pattern", "senders"),
    [("pair", 1), ("exchange", 2), ("uniform", 4), ("all-to-all", 4), ("incast", 3)],
)
@pytest.mark.parametrize("op", ["write", "read", "atomic", "mixed"])
def test_every_pattern_and_operation(pattern, senders, op):
    assert good_run(pattern=pattern, op=op, count=200).completed == 200 * senders


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (7, 13), (100, 100), (255, 2**32 + 1)])
def test_odd_sizes_with_holes_and_answers_out_of_order(size, stride):
    good_run({"pod.memory_jitter_ns": 150}, op="mixed", size=size, stride=stride, holes=0.3)


def test_each_delay_adds_its_cycles_to_a_round_trip():
    def round_trip(**delays):
        settings = {"link.delay_ns": 0, **{k.replace("__", "."): v for k, v in delays.items()}}
        return good_run(settings, pattern="pair", count=1).latency_cycles.max

    least = round_trip()
    assert least <= 120
    assert round_trip(link__delay_ns=50) == least + 4 * 50
    assert round_trip(switch__extra_latency_ns=70) == least + 2 * 70
    assert round_trip(pod__memory_latency_ns=33) == least + 33


def test_a_pointer_chase_takes_a_round_trip_a_read():
    result = good_run(pattern="pointer-chase", size=8, count=20)
    assert result.cycles >= 20 * result.latency_cycles.min


def test_goodput_follows_the_load():
    assert good_run(pattern="pair", load=0.3, count=500).efficiency == pytest.approx(0.3, rel=0.03)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(NARROW | {"link.gbps": 0.2}, marks=pytest.mark.slow),
        pytest.param({"link.delay_ns": 5000}, marks=pytest.mark.slow),
        {"pod.memory_latency_ns": 25_000},
    ],
    ids=str,
)
def test_what_is_only_slow_does_not_time_out(settings):
    settings = {**settings, "link.replay_bytes": 32768}  # the one that is built
    assert good_run(settings, pattern="pair", count=2).latency_cycles.max > 20_000


@pytest.mark.parametrize(
    "settings",
    [{"link.gbps": 512}, pytest.param(NARROW | {"link.gbps": 64}, marks=pytest.mark.slow)],
    ids=["wide", "narrow"],
)
def test_a_line_rate_that_fills_the_datapath(settings):
    good_run(settings, op="mixed", count=400, holes=0.2)


def test_threads_change_nothing(monkeypatch):
    results = []
    for threads in "13":
        monkeypatch.setenv("PODLINK_THREADS", threads)
        results.append(replace(good_run(op="mixed", count=200), cycles_per_second=0))
    assert results[0] == results[1]


def test_one_seed_gives_one_result():
    settings = {"workload.count": 100, "pod.memory_jitter_ns": 20}
    first, again, other = (demo({**settings, "seed": seed}) for seed in (5, 5, 6))
    assert first == replace(again, cycles_per_second=first.cycles_per_second)
    assert first.latency_cycles != other.latency_cycles


def test_a_failed_transaction_exits_with_1(capsys):
    settings = {"outage.xpu": 1, "transport.retries": 1, "link.replay_limit": 1}
    settings |= {"workload.pattern": "exchange", "workload.count": 2}
    status, out, _ = command(capsys, "run", *set_options(settings))
    assert status == 1
    assert "4 failed (4 undeliverable)" in out


def test_the_report_names_the_mechanisms_and_a_setting_without_effect(capsys):
    _, out, _ = command(capsys, "run", *set_options({"link.ufh_bits": 32, "workload.count": 1}))
    assert "mechanisms    link.retry=true link.flow_control=credits link.short_gap=false" in out
    assert "ignored keys  link.ufh_bits=32 (no effect), switch.virtual_pods\n" in out


def test_an_outage_of_a_quiet_link_harms_nothing():
    outage = {"outage.xpu": 1, "outage.down_ns": 1000, "outage.up_ns": 2000}
    assert good_run(outage, pattern="pair", count=2, load=0.001).cycles > 5000
    assert "before the outage began" in good_run(outage, count=1).notes[0]


def test_no_output_of_any_part_follows_an_input(monkeypatch):
    simulate = runner.simulate
    once = good_run(op="mixed", count=300)
    monkeypatch.setattr(runner, "simulate", lambda *a, **k: simulate(*a, **k, settle=True))
    assert good_run(op="mixed", count=300).latency_cycles == once.latency_cycles


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "link.dealy_ns=5"], "the nearest known one is link.delay_ns"),
        (["--set", "workload.trace=none.csv"], "cannot read the trace"),
        (["--log", EXAMPLES / "none" / "log.csv"], "cannot write the log"),
        (["--flits", "flits.txt"], "--pcap records that fabric's traffic"),
        (["--pcap", EXAMPLES], "cannot write the capture"),
        (["--log", "same", "--pcap", "same"], "that is the capture"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(capsys, options, message):
    status, out, err = command(capsys, "run", EXAMPLES / "trace.toml", *options)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_a_log_never_replaces_its_trace(capsys, tmp_path):
    (trace := tmp_path / "ops.csv").write_text(text := (EXAMPLES / "ops.csv").read_text())
    options = ["--set", f"workload.trace={trace}", "--log", trace]
    assert command(capsys, "run", EXAMPLES / "trace.toml", *options)[0] == 2
    assert trace.read_text() == text


IDLE_SCHEDULER = """
from amaranth.hdl import Module
from podlink.transport import Scheduler, register_scheduler

@register_scheduler("Never")
class Never(Scheduler):
    def elaborate(self, platform):
        return Module()
"""


@pytest.mark.slow
def test_a_plugin_that_never_picks_leaves_the_pod_stuck(tmp_path):
    (plugin := tmp_path / "never.py").write_text(IDLE_SCHEDULER)
    settings = NARROW | {"transport.scheduler": "never", "workload.count": 5}
    settings["transport.retries"] = 1
    arguments = ["run", "--plugin", plugin, *set_options(settings)]
    done = subprocess.run([sys.executable, "-m", "podlink_cli", *arguments], capture_output=True)
    assert done.returncode == 1
    assert b"the pod is stuck" in done.stdout
    assert b"XPU 1 waits for 5 responses, the oldest to row 5" in done.stdout
