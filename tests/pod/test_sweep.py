"""``podlink sweep``, on the default pod."""

import csv
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from distributed import LocalCluster

from podlink_flow.errors import InputError
from podlink_sim.pod import run
from podlink_sim.sweep import sweep

from .test_run import EXAMPLES, command, set_options

QUICK = {"workload.pattern": "pair", "workload.count": 5}


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def until(holds, seconds=600):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def started(path, *options):
    """A sweep of 8 points that has finished some."""
    arguments = ["sweep", "--json", "--over", "seed=1..8", "-o", path, *set_options(QUICK)]
    process = subprocess.Popen(
        [sys.executable, "-m", "podlink_cli", *arguments, *options], stdout=subprocess.PIPE
    )
    until(lambda: path.exists() and rows(path))
    return process


def test_each_row_is_a_run_and_a_rerun_does_only_the_rest(tmp_path):
    path, over = tmp_path / "a.csv", {"link.delay_ns": "0, 50", "workload.op": ["write", "read"]}
    assert sweep(None, over, path, QUICK).ok
    first = rows(path)
    points = [(row["link.delay_ns"], row["workload.op"]) for row in first]
    assert points == [("0", "write"), ("0", "read"), ("50", "write"), ("50", "read")]
    alone = run(None, QUICK | {"link.delay_ns": 50, "workload.op": "read"})
    assert float(first[3]["efficiency"]) == alone.efficiency

    more = sweep(None, over | {"link.delay_ns": [0.0, 20, 50]}, path, QUICK)
    assert (more.points, more.kept) == (6, 4)
    assert rows(path)[:2] + rows(path)[4:] == first
    other = sweep(None, {"seed": [2]}, path, QUICK)
    assert (other.kept, other.others, len(rows(path))) == (0, 6, 7)
    assert list(rows(path)[0])[:4] == ["seed", "link.delay_ns", "workload.op", "status"]


def test_a_point_that_fails_is_recorded_and_the_rest_go_on(tmp_path, capsys):
    outage = {"outage.xpu": 1, "transport.retries": 1, "link.replay_limit": 1}
    over = ["--over", "link.gbps=400,800", "--over", "outage.down_ns=0,9000"]
    options = [*over, *set_options(QUICK | outage), "-o", tmp_path / "a.csv"]
    status, out, _ = command(capsys, "sweep", *options)
    assert (status, "3 failed" in out) == (1, True)
    cut, good, refused, _ = rows(tmp_path / "a.csv")
    assert (cut["status"], cut["error"]) == ("failed", "5 transactions ended as undeliverable")
    assert (good["status"], refused["status"]) == ("ok", "failed")
    assert "needs pod.clock_mhz = 1562.5" in refused["error"]


def test_a_torn_row_is_run_again_and_a_column_of_notes_is_kept(tmp_path):
    sweep(None, {"seed": "1..2"}, path := tmp_path / "a.csv", QUICK)
    header, one, two = path.read_text().splitlines()
    path.write_text(f"\ufeffnote,{header}\r\nmine,{one}\r\n,{two[:-5]}")
    assert sweep(None, {"seed": "1..2"}, path, QUICK).kept == 1
    assert [(row["note"], row["status"]) for row in rows(path)] == [("mine", "ok"), ("", "ok")]


def test_names_stay_text_and_a_changed_trace_is_another_point(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (trace := tmp_path / '=SUM(1;"2").csv').write_text((EXAMPLES / "ops.csv").read_text())
    arguments = None, {"workload.trace": [trace.name]}, "a.csv", {"workload.pattern": "trace"}
    assert sweep(*arguments).ok
    trace.write_text("nothing")
    assert not sweep(*arguments).ok
    good, bad = rows(tmp_path / "a.csv")
    assert good["workload.trace"] == "'" + trace.name
    assert bad["error"].startswith("'=SUM")


def test_ctrl_c_loses_no_finished_point_and_leaves_no_worker(tmp_path):
    process = started(path := tmp_path / "a.csv", "--jobs", "1")
    before, workers = rows(path), psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert not any(worker.is_running() for worker in workers)
    assert len(before) <= sweep(None, {"seed": "1..8"}, path, QUICK).kept < 8
    assert rows(path)[: len(before)] == before


def test_a_killed_worker_is_replaced(tmp_path):
    process = started(path := tmp_path / "a.csv", "--jobs", "1")
    (worker,) = psutil.Process(process.pid).children()
    worker.kill()
    assert json.loads(process.communicate()[0])["ok"]
    assert [row["seed"] for row in rows(path)] == list("12345678")


def test_a_cluster_outlives_a_killed_worker_and_is_sent_its_trace(tmp_path):
    size = {"n_workers": 2, "threads_per_worker": 1}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, **size) as cluster:
        process = started(path := tmp_path / "a.csv", "--scheduler", cluster.scheduler_address)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert json.loads(process.communicate()[0])["ok"]
        assert sweep(EXAMPLES / "trace.toml", {}, path, scheduler=cluster.scheduler_address).ok
    assert [row["completed"] for row in rows(path)] == ["5"] * 8 + ["6"]


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({"seed": "1..200", "link.delay_ns": "1..200"}, "at most 10,000 points.* has 40,000"),
        ({"seed": "1..99999999999999"}, "from 1 to 10,000 values"),
        ({"seed": " , "}, "from 1 to 10,000 values"),
        ({"pod.xpus": "2,73"}, "--over: pod.xpus must be a whole number from 2 to 72, not 73"),
        ({"link.dealy_ns": "1"}, "the nearest known one is link.delay_ns"),
        ({"seed": "1", "Seed": "2"}, "seed is given twice"),
        ({"link.gbps": "800,900"}, "no point of the grid can run: .* needs pod.clock_mhz"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(over, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sweep(None, over, tmp_path / "a.csv")
    assert list(tmp_path.iterdir()) == []


def test_an_address_of_the_wrong_kind_is_refused(tmp_path):
    with pytest.raises(InputError, match="unknown address scheme 'http'"):
        sweep(None, {"seed": [1]}, tmp_path / "a.csv", scheduler="http://127.0.0.1:1")


def test_another_file_is_left_alone(tmp_path):
    (path := tmp_path / "a.csv").write_text("name,age\n")
    with pytest.raises(InputError, match="is not the CSV file of a sweep"):
        sweep(None, {"seed": [1]}, path)
    assert path.read_text() == "name,age\n"
