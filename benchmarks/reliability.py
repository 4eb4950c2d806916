"""The Ethernet pod on noisy, congested and broken links."""

import csv
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from podlink_sim.capture import read_capture
from podlink_sim.pod import Result, Scenario, run
from podlink_sim.pod.ethernet_timing import EthernetTiming

from .figures import Figure

PAIR = {"pod.xpus": 2, "workload.pattern": "pair"}
FRAME_BYTES = 4266  # of 16 writes over ESUN
BETWEEN_FRAMES = 20  # a preamble and a gap
ACK_SPACING = 4096  # bytes of line time between a link's ACKs


def _run(settings: dict[str, object], **files: Path) -> Result:
    result = run(settings=settings, **files)
    assert result.ok, result.problems or result.statuses
    return result


def kept() -> Iterator[Figure]:
    settings = {**PAIR, "workload.count": 100_000}
    clean, noisy = (_run({**settings, "link.bit_error_rate": rate}) for rate in (0, 1e-7))
    what = "pair at a bit error rate of 1e-7"
    yield Figure(f"{what}: goodput kept", 100 * noisy.efficiency / clean.efficiency, "%", 97)
    yield Figure(f"{what}: link replays", noisy.link_replays, at_least=1)


def _formula(scenario: Scenario) -> float:
    """The share of its goodput that one link keeps.

    An error costs a round trip, or the replay timer if it hits the first frame of a replay.
    """
    timing = EthernetTiming(scenario)
    frame = (FRAME_BYTES + BETWEEN_FRAMES) / timing.bytes_per_cycle
    round_trip = (timing.wires + ACK_SPACING / timing.bytes_per_cycle) / frame
    p = 1 - (1 - scenario.link.bit_error_rate) ** (8 * FRAME_BYTES)
    return (1 - p) / (1 + (round_trip - 1) * p + timing.replay_timer / frame * p**2)


def error_rates() -> Iterator[Figure]:
    settings = {**PAIR, "workload.count": 30_000, "link.noisy_xpu": 0}
    clean = _run(settings).efficiency
    for exponent in range(-9, -4):
        result = _run({**settings, "link.bit_error_rate": 10.0**exponent})
        expected = 100 * clean * _formula(result.scenario)
        what = f"goodput, one link at 1e{exponent}, where the formula gives {expected:.2f}"
        bounds = {"at_least": round(0.9 * expected, 2), "at_most": round(1.1 * expected, 2)}
        yield Figure(what, 100 * result.efficiency, "% of line rate", **bounds)


def incast(flow_control: str) -> Iterator[Figure]:
    settings = {"pod.xpus": 16, "workload.pattern": "incast", "link.flow_control": flow_control}
    with TemporaryDirectory() as folder:
        log, pcap = Path(folder) / "log.csv", Path(folder) / "frames.pcap"
        result = _run(settings, log=log, pcap=pcap)
        rows = csv.DictReader(log.read_text().splitlines())
        done = [(row["xpu"], int(row["done_cycle"])) for row in rows]
        sizes = [len(frame.data) for frame in read_capture(pcap) if len(frame.data) > 256]

    # Shares count while all still compete: until the first sender has finished.
    end = min(dict(sorted(done)).values())
    shares = Counter(xpu for xpu, cycle in done if cycle <= end)
    mean = shares.total() / result.senders
    spread = max(abs(shares[xpu] / mean - 1) for xpu, _ in done)
    line_bytes = result.cycles * EthernetTiming(result.scenario).bytes_per_cycle
    busy = sum(size + BETWEEN_FRAMES for size in sizes) / line_bytes
    what = f"incast of 15 to 1, {flow_control}"
    yield Figure(f"{what}: drops and retransmits", result.drops + result.retransmits, at_most=0)
    yield Figure(f"{what}: a share differs from the mean by", 100 * spread, "%", at_most=5)
    yield Figure(f"{what}: the link is busy", 100 * float(busy), "%", at_least=94)


def exactly_once(what: str, retry: bool, retransmit: bool) -> Iterator[Figure]:
    noisy = {"workload.op": "mixed", "workload.count": 250_000, "link.bit_error_rate": 1e-6}
    result = _run({**noisy, "link.retry": retry, "transport.retransmit": retransmit})
    what = f"mixed transactions at 1e-6, {what}"
    yield Figure(f"{what}: run exactly once", result.completed, at_least=1_000_000)
    yield Figure(f"{what}: bit errors", result.bit_errors, at_least=1)
    yield Figure(f"{what}: link replays", result.link_replays)
    yield Figure(f"{what}: retransmits", result.retransmits)
    yield Figure(f"{what}: goodput", 100 * result.efficiency, "% of line rate")


def outages() -> Iterator[Figure]:
    settings = {"workload.op": "mixed", "workload.count": 4000, "outage.xpu": 1}
    for us, most_failed in (4, 0), (100, None):
        times = {"outage.down_ns": 2000, "outage.up_ns": 2000 + 1000 * us}
        result, what = run(settings=settings | times), f"a link down for {us} us"
        yield Figure(f"{what}: failed", result.failed, at_most=most_failed)
        yield Figure(f"{what}: without an end", result.unfinished, at_most=0)
        yield Figure(f"{what}: run twice, or wrong", result.mismatches, at_most=0)
        yield Figure(f"{what}: link replays", result.link_replays)
        yield Figure(f"{what}: retransmits", result.retransmits)
        yield Figure(f"{what}: longest latency", result.latency_ns.max / 1000, "us")


PARTS = {
    "kept": kept,
    "error_rates": error_rates,
    "outages": outages,
    "incast_credits": partial(incast, "credits"),
    "incast_pfc": partial(incast, "pfc"),
    "link_retry": partial(exactly_once, "link retry alone", True, False),
    "go_back_n": partial(exactly_once, "go-back-N alone", False, True),
    "both": partial(exactly_once, "both", True, True),
}
