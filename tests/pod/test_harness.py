"""The wires, issue logic and memories of the harness, on a toy fabric."""

from contextlib import contextmanager

import numpy as np
import pytest

from podlink_flow import export
from podlink_sim.pod import load_scenario, models
from podlink_sim.pod.check import check
from podlink_sim.pod.netlist import Netlist
from podlink_sim.pod.operations import ATOMICS
from podlink_sim.pod.runner import prepare
from podlink_sim.pod.simulate import simulate

from .toy import Toy, toy_pod

LONG = {"workload.count": 2, "workload.load": 0.00128}  # the second is due in cycle 4,000


@contextmanager
def toy_run(settings, *, settle=False, waves=None, **inputs):
    scenario = load_scenario(None, {"pod.xpus": 2, "workload.pattern": "pair", **settings})
    workload = prepare(scenario)
    pod = toy_pod(scenario, **inputs)
    with simulate(scenario, pod, workload, settle=settle, waves=waves) as observed:
        yield workload, observed


def observe(settings, **options):
    with toy_run(settings, **options) as (workload, observed):
        assert check(workload, observed).messages == []
        return observed


def received(observed, counter):
    return observed.summary.counters[f"xpu1.counters_{counter}"]


@pytest.mark.parametrize("size", [1, 2, 4, 8, 100, 256])
def test_memories_agree_with_the_reference(size):
    settings = {"pattern": "exchange", "op": "mixed", "count": 4000, "holes": 0.3, "size": size}
    settings = {f"workload.{key}": value for key, value in settings.items()}
    with toy_run({**settings, "workload.stride": size}) as (workload, observed):
        assert check(workload, observed).messages == []
    assert (observed.outcomes["done"] >= 0).all()
    assert set(ATOMICS.values()) <= set(observed.executions[["op", "atomic", "signed"]].tolist())
    assert len(observed.executions) == 8000 + np.count_nonzero(workload.requests["hole_size"])


def test_one_evaluation_a_cycle_gives_the_same_run_as_two():
    settings = {"workload.op": "mixed", "pod.memory_jitter_ns": 30}
    once, twice = (observe(settings, settle=settle, frame_bytes=99) for settle in (False, True))
    assert once.outcomes.tolist() == twice.outcomes.tolist()
    assert once.summary.counters == twice.summary.counters


def test_an_output_that_follows_an_input_is_named():
    problems = observe({}, settle=True, cheat=1).summary.problems
    assert "xpu0.follower depends on an input" in problems[0]


@pytest.mark.parametrize(("op", "latency_ns", "cycles"), [("write", 0, 8), ("read", 40.5, 49)])
def test_latency_runs_from_first_beat_to_last(op, latency_ns, cycles):
    # Four registers, three more beats, and a cycle in the memory.
    settings = {"workload.count": 1, "workload.op": op, "pod.memory_latency_ns": latency_ns}
    assert observe(settings).outcomes[["issued", "done"]].tolist() == [(0, cycles)]


def test_memory_serves_a_beat_in_every_cycle():
    settings = {"workload.op": "read", "workload.size": 1, "pod.memory_latency_ns": 100}
    assert np.diff(observe(settings).outcomes["done"]).tolist() == [1] * 999


def test_jitter_reorders_responses_by_the_seed():
    settings = {"workload.size": 8, "pod.memory_jitter_ns": 50}
    done = [observe({**settings, "seed": seed}).outcomes["done"].tolist() for seed in (1, 1, 2)]
    assert done[0] == done[1] != done[2]
    assert done[0] != sorted(done[0])


def test_a_request_is_due_when_its_bytes_fit_the_load():
    issued = observe({"workload.load": 0.25, "workload.count": 50}).outcomes["issued"]
    assert issued.tolist() == [-(-n * 512 // 25) for n in range(50)]  # 256 bytes at 12.5 a cycle


@pytest.mark.parametrize("limit", [1, 7, 2048])
def test_outstanding_is_reached_and_never_passed(limit):
    settings = {"workload.size": 1, "workload.count": limit + 5, "workload.outstanding": limit}
    outcomes = observe({**settings, "pod.memory_latency_ns": 2500}).outcomes
    assert outcomes["issued"][limit - 1] == limit - 1
    assert outcomes["issued"][limit] == outcomes["done"][0] + 1


def test_a_pointer_chase_follows_what_comes_back():
    scenario = load_scenario(None, {"pod.xpus": 2, "workload.pattern": "pointer-chase"})
    workload = prepare(scenario)
    workload.preloads["data"][0] = workload.preloads["data"][4]  # node 0 now points to node 5
    with simulate(scenario, toy_pod(scenario), workload) as observed:
        ran = observed.executions[observed.executions["xpu"] == 0]
        assert ran["address"][:3].tolist() == [0, 5 * 256, 6 * 256]


@pytest.mark.parametrize("size", [64, 65, 129, 1000, 4266])
@pytest.mark.parametrize(("gbps", "clock_mhz"), [(400, 1000), (212.5, 937.5)])
def test_frames_leave_at_exactly_the_line_rate(size, gbps, clock_mhz):
    settings = {**LONG, "link.gbps": gbps, "pod.clock_mhz": clock_mhz}
    starts = observe(settings, frame_bytes=size).frames["cycle"][10:]
    on_the_wire = (8 + size + 12) * 8 * clock_mhz / (1000 * gbps)
    assert np.diff(starts) == pytest.approx(max(on_the_wire, -(-size // 64)), rel=1e-9)


@pytest.mark.parametrize(("size", "gap"), [(256, 8), (257, 7), (263, 1), (4266, 6)])
def test_the_reduced_gap_fills_the_last_block(size, gap):
    starts = observe({**LONG, "link.short_gap": True}, frame_bytes=size).frames["cycle"][10:]
    assert np.diff(starts) == pytest.approx((8 + size + gap) / 50, rel=1e-9)


@pytest.mark.parametrize(("delay_ns", "cycle"), [(0, 1), (0.56, 1), (0.57, 2), (20, 21)])
def test_a_beat_arrives_once_its_last_byte_has(delay_ns, cycle):
    # The preamble and the first beat take 1.44 cycles, from cycle 1.
    observed = observe({"workload.count": 1, "link.delay_ns": delay_ns}, frame_bytes=100)
    assert received(observed, "first_beat_at") == 1 + cycle


def test_ordered_sets_keep_400_bytes_apart_on_an_idle_line():
    observed = observe({**LONG, "link.delay_ns": 0}, send_sets=1)
    assert received(observed, "sets") == -(-(observed.summary.totals["cycles"] - 1) // 8)


def test_ordered_sets_take_their_bytes_and_their_places_in_a_frame():
    observed = observe(LONG, frame_bytes=4096, send_sets=1)
    # One after the gap, one 400 bytes on, and one 2,048 bytes behind that.
    assert np.diff(observed.frames["cycle"][1:]) == pytest.approx((8 + 4096 + 12 + 3 * 8) / 50)
    assert received(observed, "sets_in_head") == 0
    assert received(observed, "sets_in_tail") >= 2 * (len(observed.frames) - 1)


def test_bit_errors_come_at_their_rate():
    observed = observe({**LONG, "link.bit_error_rate": 2e-4}, frame_bytes=4096)
    errors = observed.summary.totals["bit_errors"]
    assert errors == pytest.approx(received(observed, "beats") * 512 * 2e-4, rel=0.15)
    assert 0.9 * errors < received(observed, "ones") <= errors


def test_noise_can_keep_to_one_link():
    settings = {"workload.count": 50, "link.bit_error_rate": 0.001}
    runs = (observe({**settings, "link.noisy_xpu": n}, frame_bytes=999) for n in (0, 1))
    assert [observed.summary.totals["bit_errors"] > 0 for observed in runs] == [True, False]


def test_a_frame_keeps_its_number_or_is_lost_with_its_preamble():
    rates = ({**LONG, "link.retry": True, "link.bit_error_rate": rate} for rate in (0, 0.001))
    clean, noisy = (observe(settings, frame_bytes=100) for settings in rates)
    lost = received(clean, "frames") - received(noisy, "frames")
    assert received(clean, "skips") == 0
    assert lost / received(clean, "frames") == pytest.approx(1 - 0.999**64, abs=0.02)
    assert 0.8 * lost < received(noisy, "skips") <= lost


def test_a_damaged_ordered_set_is_dropped():
    clean, noisy = (observe({**LONG, "link.bit_error_rate": r}, send_sets=1) for r in (0, 0.005))
    assert received(noisy, "sets") / received(clean, "sets") == pytest.approx(0.995**64, abs=0.06)
    assert received(noisy, "wrong_sets") == 0


@pytest.mark.parametrize("up_ns", [100.2, 131, 137])
def test_an_outage_lasts_its_cycles_and_loses_whole_frames_after_it(up_ns):
    settings = {**LONG, "outage.xpu": 0, "outage.down_ns": 100, "outage.up_ns": up_ns}
    observed = observe(settings, frame_bytes=640, send_sets=1)
    assert received(observed, "down_at") == observed.summary.totals["start"] + 100
    assert received(observed, "down") == np.ceil(up_ns) - 100
    assert received(observed, "beats_while_down") == 0
    assert received(observed, "beats_since_down") == 10


def test_an_outage_spares_the_other_links():
    assert received(observe({"outage.xpu": 1, "workload.count": 5}), "down") == 0


def test_a_frame_that_runs_dry_ends_the_run():
    problems = observe({}, frame_bytes=200, run_dry=1).summary.problems
    assert problems == ["a frame ran dry on xpu0.m_phy after 64 bytes"]


def test_a_stuck_pod_says_who_waits_for_what():
    heading, waiter = observe({"workload.count": 3}, lose_answers=1).summary.problems
    assert "the pod is stuck" in heading
    assert "XPU 0 waits for 3 responses, the oldest to row 0 (a write at 0x0 of XPU 1)" in waiter


def test_a_long_pause_at_a_low_load_is_no_hang():
    assert observe({"workload.count": 2, "workload.load": 0.0005}).summary.problems == []


def test_a_link_that_stays_down_is_named():
    assert "xpu0.up is low" in observe({}, stay_down=1).summary.problems[0]


@pytest.mark.slow
def test_waves_hold_every_part_in_one_file(tmp_path):
    waves = tmp_path / "a b.vcd"
    observe({"workload.count": 2}, waves=waves)
    header, _, changes = waves.read_text().partition("$enddefinitions")
    assert "$scope module xpu0 $end" in header
    assert "$scope module xpu1 $end" in header
    assert "s_req_tvalid" in header
    assert "\n#10500\n" in changes  # picoseconds


def test_a_cached_part_is_not_elaborated_again(monkeypatch):
    parts = Netlist({"toy": Toy()}).parts
    first = models.build(parts)
    monkeypatch.setattr(export, "to_verilog", None)
    assert models.build(parts) == first
