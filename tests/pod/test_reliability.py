"""The Ethernet pod on noisy, congested and broken links.

The quick tests share the default pod's builds. Any other pod is narrow, and its test is slow.
"""

import csv

import pytest

from podlink_sim.pod import load_scenario, run
from podlink_sim.pod.ethernet_timing import EthernetTiming
from podlink_sim.pod.report import report

from .test_run import NARROW, good_run

MIXED = {"workload.op": "mixed", "workload.count": 400}
NOISY = MIXED | {"link.bit_error_rate": 5e-6}
NO_RETRY, NO_RETRANSMIT = NARROW | {"link.retry": False}, NARROW | {"transport.retransmit": False}
EITHER_TRANSPORT = pytest.mark.parametrize(
    "transport", [{}, pytest.param(NO_RETRANSMIT, marks=pytest.mark.slow)], ids=["resends", "fails"]
)


def words(result):
    return " ".join(report(result).split())


def outage(us, **keys):
    keys |= {"xpu": 1, "down_ns": 600, "up_ns": 600 + 1000 * us}
    return MIXED | {f"outage.{key}": value for key, value in keys.items()}


@EITHER_TRANSPORT
def test_link_retry_hides_bit_errors_from_the_transport(transport):
    result = good_run(NOISY | transport)
    assert 0 < result.link_replays <= result.bit_errors
    assert result.retransmits == 0
    assert result.counters["drop_damaged"] > 0  # which `drops` leaves out
    assert result.counters["llr_rx_expected_seq_poisoned"] > 0  # by the switch, which cuts through
    assert "a link replay resends" in words(result)


@pytest.mark.slow
def test_go_back_n_alone_recovers_what_bit_errors_drop():
    result = run(None, NOISY | NO_RETRY)
    assert (result.ok, result.link_replays) == (True, 0)
    assert min(result.drops, result.retransmits) > 0


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1e-5, 1e-3])
def test_without_either_bit_errors_fail_transactions_and_corrupt_nothing(rate):
    result = run(None, MIXED | NO_RETRY | NO_RETRANSMIT | {"link.bit_error_rate": rate})
    assert (result.ok, result.problems) == (False, [])
    assert result.completed + result.statuses["undeliverable"] == 800
    assert min(result.bit_errors, result.drops) > 0
    assert "nothing resends a lost packet" in words(result)


@pytest.mark.parametrize("silent", [False, True])
def test_link_retry_rides_out_a_short_outage(silent):
    result = good_run(outage(4, silent=silent))
    assert (result.link_replays > 0, result.retransmits) == (True, 0)


@EITHER_TRANSPORT
def test_an_outage_that_flushes_the_links_is_left_to_the_transport(transport):
    keys = {"link.replay_limit": 1, "workload.outstanding": 16, "workload.count": 100}
    result = run(None, outage(15) | keys | transport)
    assert result.counters["llr_tx_flush"] >= 2
    assert (result.problems, result.unfinished) == ([], 0)
    assert result.ok == (result.retransmits > 0) == result.scenario.retransmits


def test_a_dead_link_fails_only_its_own_transactions(tmp_path):
    settings = {"outage.xpu": 3, "outage.down_ns": 900, "workload.outstanding": 32}
    settings |= {"link.replay_limit": 1, "transport.retries": 1, "workload.count": 300}
    result = run(None, settings, log=tmp_path / "log.csv")
    assert (result.problems, list(result.statuses)) == ([], ["undeliverable"])
    for row in csv.DictReader((tmp_path / "log.csv").read_text().splitlines()):
        assert row["status"] == "ok" or "3" in (row["xpu"], row["target"])


def test_marks_come_back_as_echoes_only_from_a_congested_output():
    marking = {"switch.ecn_bytes": 16384}
    calm, incast = (good_run(marking, pattern=each, count=300) for each in ("pair", "incast"))
    assert calm.ecn_marks == calm.ecn_echoes == 0
    assert 0 < incast.ecn_echoes <= incast.ecn_marks <= incast.counters["requests_sent"]
    assert "echoes reached their senders" in words(incast)


def test_fewer_commands_make_more_packets():
    assert good_run(MIXED | {"transport.max_commands": 1}).counters["requests_sent"] == 1600


@pytest.mark.parametrize("gbps", [0.1, 50, 512])
@pytest.mark.parametrize("delay_ns", [0, 20, 2000, 100_000])
def test_the_sized_timers_pass_the_checks_on_given_ones(gbps, delay_ns):
    settings = {"link.gbps": gbps, "link.delay_ns": delay_ns}
    sized = EthernetTiming(load_scenario(None, settings))
    settings["link.replay_timer_ns"] = sized.ns(sized.replay_timer)
    settings["transport.timeout_ns"] = sized.ns(sized.transport_timeout(1))
    assert EthernetTiming(load_scenario(None, settings)).deadline(1) == sized.deadline(1)
    assert sized.ns(sized.flush_after) > 4000


@pytest.mark.slow
def test_the_sized_replay_buffer_keeps_a_long_link_busy():
    far = NARROW | {"link.delay_ns": 1000, "workload.outstanding": 256}
    sized, least = (
        good_run(far | {"link.replay_bytes": size}, pattern="pair", count=2000).efficiency
        for size in (0, 9600)
    )
    assert sized > 0.8 > least


@pytest.mark.slow
@pytest.mark.parametrize("flow_control", ["pfc", "none"])
def test_an_incast_loses_no_transaction_without_credits(flow_control):
    settings = {"pod.xpus": 3, "workload.pattern": "incast", "link.flow_control": flow_control}
    result = run(None, NO_RETRY | settings)
    assert result.ok
    assert (result.drops > 0) == (flow_control == "none")


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"pod.fabric": "ufh"},
        {"pod.fabric": "ufh", "link.ufh_bits": 32},
        {"pod.fabric": "udp"},
        {"pod.fabric": "sue"},
        {"pod.fabric": "sue-lite"},
        {"pod.fabric": "ualoe"},
        {"transport.ack": "delivery"},
        {"transport.scheduler": "weighted"},
        {"transport.scheduler": "oldest-first"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_fabric_survives_noise_and_an_outage(settings):
    odd = {"workload.holes": 0.2, "workload.size": 100, "pod.memory_jitter_ns": 200}
    assert good_run(NARROW | NOISY | outage(4) | odd | settings).link_replays > 0
