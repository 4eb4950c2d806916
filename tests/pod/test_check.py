"""The checker catches each kind of fault, planted in the record of a correct run."""

from dataclasses import replace

import numpy as np
import pytest

from podlink.memory.port import Status
from podlink_sim.pod import load_scenario
from podlink_sim.pod.check import check
from podlink_sim.pod.patterns import generate
from podlink_sim.pod.simulate import simulate
from podlink_sim.pod.trace import read_trace

from .toy import toy_pod

# Row 2 hides rows 0 and 1 from every later value, so that only the order of execution tells.
TRACE = """xpu,op,target,address,size,data
0,write,1,0x100,4,01020304
0,write,1,0x100,4,05060708
0,write,1,0x100,4,090a0b0c
0,fetch_add,1,0x100,4,01000000
0,read,1,0x100,8,
0,write,1,0x200,1,ff
"""


@pytest.fixture(scope="module")
def correct(tmp_path_factory):
    (path := tmp_path_factory.mktemp("check") / "ops.csv").write_text(TRACE)
    scenario, workload = load_scenario(None, {"pod.xpus": 2}), read_trace(path, 2)
    with simulate(scenario, toy_pod(scenario), workload) as observed:
        yield workload, observed


@pytest.fixture
def findings(correct):
    workload, observed = correct

    def findings(ran=range(6), flip=None, failed=()):
        def seen(data, size):
            found = bytearray(observed.seen(data, size))
            if flip and data == flip(observed) and size:
                found[1] ^= 0x80
            return bytes(found)

        outcomes = observed.outcomes.copy()
        outcomes["status"][list(failed)] = Status.UNDELIVERABLE.value
        executions = observed.executions[list(ran)]
        changed = replace(observed, executions=executions, outcomes=outcomes, seen=seen)
        return [
            message.replace(" from XPU 0 to XPU 1", "")
            for message in check(workload, changed).messages
        ]

    return findings


def test_a_correct_run_passes(findings, correct):
    _, observed = correct
    assert findings() == []
    assert observed.seen(int(observed.outcomes["data"][4]), 8).hex() == "0a0a0b0c00000000"


def test_blocks_need_no_order(findings):
    assert findings([5, 0, 1, 2, 3, 4]) == []


def test_lost(findings):
    lost = "row 1, a write of 4 bytes at 0x100, was answered as done, but never ran"
    assert findings([0, 2, 3, 4, 5]) == [lost]


def test_doubled(findings):
    assert findings([0, 1, 1, 2, 3, 4, 5]) == ["row 1, a write of 4 bytes at 0x100, ran twice"]
    assert findings([0, 1, 2, 3, 4, 3, 5])[0].endswith("fetch_add of 4 bytes at 0x100, ran twice")


def test_reordered(findings):
    late = "row 0, a write of 4 bytes at 0x100, ran after row 1, which was issued later"
    assert findings([1, 0, 2, 3, 4, 5]) == [late]


def test_corrupted_on_the_way_there(findings):
    wrong = "row 0, a write of 4 bytes at 0x100, arrived with 0x82 in place of 0x02 at 0x101"
    assert findings(flip=lambda observed: observed.executions["data"][0]) == [wrong]


@pytest.mark.parametrize("row", [3, 4])
def test_corrupted_on_the_way_back(findings, row):
    (message,) = findings(flip=lambda observed: observed.outcomes["data"][row])
    assert message.startswith(f"row {row}, ")
    assert message.endswith("returned 0x8a in place of 0x0a at 0x101")


def test_corrupted_in_the_final_memory(findings):
    found = findings(flip=lambda observed: np.sort(observed.blocks, order="address")["data"][1])
    assert found == ["the memory of XPU 1 ends with 0x80 in place of 0x00 at 0x201"]


def test_a_failed_transaction_runs_at_most_once(findings):
    assert findings(failed=[1]) == findings([0, 2, 3, 4, 5], failed=[1]) == []
    assert "ran twice" in findings([0, 1, 1, 2, 3, 4, 5], failed=[1])[0]


@pytest.mark.parametrize("holes", [0, 1])
def test_only_a_write_with_a_hole_may_be_cut_further(holes):
    keys = {"workload.pattern": "pair", "workload.count": 1, "workload.holes": holes}
    workload = generate(scenario := load_scenario(None, {"pod.xpus": 2, **keys}))
    with simulate(scenario, toy_pod(scenario), workload) as observed:
        last = len(observed.executions) - 1
        cut = observed.executions[[*range(last), last, last]]
        cut["size"][-2] = 1
        cut["size"][-1] -= 1
        for moved in "address", "data":
            cut[moved][-1] += 1

        def is_good(executions):
            return not check(workload, replace(observed, executions=executions)).count

        assert is_good(cut) == bool(holes)
        assert not is_good(cut[:-1])
        assert not is_good(np.concatenate([cut, cut[-1:]]))
