"""Pods of RDMA engines."""

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether

from podlink_flow.errors import InputError
from podlink_sim.capture import read_capture
from podlink_sim.decode import decode
from podlink_sim.pod import run

from .test_run import EXAMPLES, good_run

RDMA = {"pod.fabric": "rdma"}


@pytest.mark.parametrize("pattern", ["uniform", "incast"])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (257, 300), (9001, 9001)])
def test_transfers_of_any_size_arrive(pattern, size, stride):
    keys = RDMA | {"pod.memory_jitter_ns": 80}
    assert good_run(keys, pattern=pattern, size=size, stride=stride, count=20).completed >= 60


def test_large_transfers_come_near_the_format():
    assert 0.93 < good_run(RDMA, pattern="pair", size=65536, count=8).efficiency < 0.977


def test_the_pull_costs_the_memory_once_more():
    def trip(latency):
        return good_run(RDMA | {"pod.memory_latency_ns": latency}, pattern="pair", count=1)

    quick, slow = trip(0), trip(100)
    assert slow.latency_cycles.max - quick.latency_cycles.max == 200
    assert slow.trip_cycles["pull"] - quick.trip_cycles["pull"] == 100


def test_scapy_agrees_with_every_icrc_and_the_paths_take_turns(tmp_path):
    workload = {"workload.pattern": "pair", "workload.size": 8192, "workload.count": 16}
    pcap = tmp_path / "a.pcap"
    assert run(None, RDMA | workload, pcap=pcap).ok
    for frame in read_capture(pcap):
        parsed = Ether(frame.data[:-4])
        parsed[BTH].icrc = None
        assert bytes(parsed) == frame.data[:-4]
    writes = [frame for frame in decode(pcap)["frames"] if frame["type"] == "request"]
    assert [frame["udp"]["source_port"] for frame in writes] == [*range(0xC000, 0xC010)] * 2


@pytest.mark.slow
def test_without_link_retry_only_what_was_lost_is_sent_again():
    keys = RDMA | {"link.retry": False, "link.bit_error_rate": 1e-6}
    result = run(None, keys | {"workload.size": 4096, "workload.count": 200})
    assert result.ok
    assert 0 < result.retransmits <= 2 * result.bit_errors


def test_a_read_in_a_trace_is_refused_by_name():
    with pytest.raises(InputError, match=r"only writes.* the read of row 1"):
        run(EXAMPLES / "trace.toml", RDMA)
