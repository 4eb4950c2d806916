"""Generated workloads."""

import numpy as np
import pytest

from podlink_sim.pod import load_scenario
from podlink_sim.pod.patterns import REGION_BYTES, generate
from podlink_sim.pod.records import ATOMIC, FETCH, READ, WRITE

EVERY_PAIR = {(xpu, target) for xpu in range(4) for target in range(4) if xpu != target}


def workload(seed=1, **keys):
    settings = {f"workload.{key}": value for key, value in keys.items()}
    return generate(load_scenario(None, {"seed": seed, **settings}))


@pytest.mark.parametrize(
    ("pattern", "pairs"),
    [
        ("pair", {(0, 1)}),
        ("exchange", {(0, 1), (1, 0)}),
        ("incast", {(1, 0), (2, 0), (3, 0)}),
        ("uniform", EVERY_PAIR),
        ("all-to-all", EVERY_PAIR),
        ("pointer-chase", EVERY_PAIR),
    ],
)
def test_who_sends_to_whom_and_where(pattern, pairs):
    requests = workload(pattern=pattern, count=90, stride=4096).requests
    assert set(requests[["xpu", "target"]].tolist()) == pairs
    for xpu, target in pairs:
        own = requests[requests["xpu"] == xpu]
        addresses = own["address"][own["target"] == target].tolist()
        assert len(own) == 90
        assert addresses == [xpu * REGION_BYTES + 4096 * n for n in range(len(addresses))]
        assert pattern != "all-to-all" or len(addresses) == 30


def test_what_would_cross_a_block_starts_at_the_next():
    made = workload(pattern="pair", size=100, stride=100, count=5)
    assert made.requests["address"].tolist() == [0, 100, 256, 356, 512]
    assert "starts at the next block" in made.notes[0]
    assert workload(size=64, stride=192).notes == ()


@pytest.mark.parametrize("size", [1, 3, 8, 100, 255, 256])
@pytest.mark.parametrize("stride", [0, 1, 7, 100, 256, 300, 2**33 + 1])
def test_every_request_keeps_the_rules_of_the_port(size, stride):
    for op in "write", "atomic", "mixed":
        requests = workload(op=op, size=size, stride=stride, count=300, holes=0.5).requests
        atomics = requests[requests["op"] >= ATOMIC]
        assert (requests["address"] % 256 + requests["size"] <= 256).all()
        assert (requests["hole_start"] + requests["hole_size"].astype(int) < size).all()
        assert np.isin(atomics["size"], [1, 2, 4, 8]).all()
        assert not (atomics["address"] % atomics["size"]).any()


def test_mixed_has_every_kind_and_all_contend():
    requests = workload(op="mixed").requests
    assert set(requests["op"]) == {READ, WRITE, ATOMIC, FETCH}
    assert len(set(requests[["xpu", "target", "address"]].tolist())) == len(EVERY_PAIR) * 16
    assert len(set(requests["address"])) == 16


def test_no_two_writes_and_no_two_blocks_look_alike():
    made = workload()
    writes = {made.given[at : at + 8] for at in made.requests["data"].tolist()}
    blocks = {made.first_contents(xpu, 256 * n)[:8] for xpu in range(4) for n in range(100)}
    assert len(writes) == 4000
    assert len(blocks) >= 399


def test_the_seed_decides():
    first, again, other = (workload(seed, op="mixed") for seed in (1, 1, 2))
    assert (first.given, first.requests.tolist()) == (again.given, again.requests.tolist())
    assert first.given != other.given
    assert first.requests.tolist() != other.requests.tolist()
