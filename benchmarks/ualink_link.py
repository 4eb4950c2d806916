"""Two UALink data link layers on one wire: rate, latency, and a soak under heavy damage."""

from collections.abc import Iterator

from podlink.ualink import UalinkDlConfig
from podlink_sim.link import LinkResult, LinkSettings, run_link
from podlink_sim.link.simulate import simulate
from podlink_sim.link.sizing import FULL_RATE
from tests.ualink.test_link import RESTARTS

from .figures import Figure

FLIT_BITS = 5120
SOAK_FLITS = 10_000_000
RESETS = 600

# The share of DL flits that is damaged, the bits in a burst, and the other settings.
SOAK = [
    (0.10, 20_000, {"delay": 40}),
    (0.10, 5_000, {"delay": 0, "load": 0.5, "replay_limit": 20, "interleave": 1}),
    (0.10, 35_000, {"delay": 17, "fec_marks": True, "return_load": 0.5, "replay_limit": 30}),
    (0.10, 60_000, {"delay": 100, "load": 0.6, "return_load": 0.1, "control_flits": True}),
    (0.05, 32, {"delay": 5, "load": 0.9, "replay_limit": 20, "interleave": 2}),
    (0.05, 20_000, {"delay": 200, "fec_marks": True}),
    (0.03, 10_000, {"delay": 300, "replay_flits": 48, "load": 0.8}),  # the buffer is too small
    (0.02, 10_000, {"delay": 100, "replay_limit": 15}),  # the limit is below the round trip
    (0.01, 1, {"delay": 40, "load": 0.3, "return_load": 1}),
    (0.001, 1, {"delay": 40, "control_flits": True}),
]


def measure() -> Iterator[Figure]:
    yield from _clean()
    yield from _damaged()
    yield from _soak()
    yield from _resets()


def _run(**settings: object) -> LinkResult:
    result = run_link(LinkSettings(**settings))
    assert result.ok, result.problems
    return result


def _error_rate(share: float, burst: int) -> float:
    """The bit error rate at which bursts damage about that share of the DL flits."""
    return share * burst / (burst + FLIT_BITS - 1)


def _clean() -> Iterator[Figure]:
    full = _run(flits=157_000)
    yield Figure("TL flits per cycle, both ways at once", 100 * full.rate, "%", at_least=98.1)
    runs = [full, *(_run(flits=10_000, load=load) for load in (0.05, 0.5, 0.9, 0.97))]
    worst = max(run.latency_cycles.max for run in runs)
    yield Figure("TL in to TL out, no wire delay, worst case", worst, "cycles", at_most=28)
    yield Figure("the same, best case", min(run.latency_cycles.min for run in runs), "cycles")
    yield Figure("replay buffer for no wire delay", full.replay_flits_needed, "flits")
    yield Figure("link simulator", full.cycles_per_second, "cycles/s")


def _damaged() -> Iterator[Figure]:
    result = _run(flits=2_000_000, delay=40, bit_error_rate=_error_rate(0.001, 1))
    what = "1 flit in 1,000 damaged, 40 cycles of wire"
    yield Figure(f"rate kept, {what}", 100 * result.rate / FULL_RATE, "%", at_least=96)
    yield Figure("the same, in TL flits per cycle", 100 * result.rate, "%")
    yield Figure("DL flits damaged in that run", 1000 * _damage(result), "in 1,000")


def _soak() -> Iterator[Figure]:
    results = []
    for seed, (share, burst, settings) in enumerate(SOAK, 1):
        load = settings.get("load", 1)
        from_a = load / (load + settings.get("return_load", load))
        flits = int(from_a * SOAK_FLITS / len(SOAK)) + 1
        noise = {"bit_error_rate": _error_rate(share, burst), "burst": burst}
        results.append(_run(flits=flits, seed=seed, **noise, **settings))
    # The harness stops at the first flit that is not the one due, and `_run` then fails.
    delivered = sum(result.delivered for result in results)
    yield Figure("soak: TL flits delivered once and in order", delivered, at_least=SOAK_FLITS)
    missing = sum(result.sent for result in results) - delivered
    yield Figure("soak: TL flits lost, doubled or reordered", missing, at_most=0)
    yield Figure("soak: DL flits damaged, in the worst run", 100 * max(map(_damage, results)), "%")
    yield Figure("soak: replays", sum(result.replays for result in results))


def _resets() -> Iterator[Figure]:
    totals = []
    for seed, delay in enumerate((0, 7, 40, 200), 1):
        settings = LinkSettings(flits=RESETS // 4, delay=delay, seed=seed)
        summary = simulate(settings, UalinkDlConfig(), main=RESTARTS).summary
        assert not summary.problems, summary.problems
        totals.append(summary.totals)
    survived = sum(total["resets"] for total in totals)
    yield Figure("resets of one end in full flow, survived", survived, at_least=RESETS)
    yield Figure("the slowest recovery", max(total["slowest"] for total in totals), "cycles")


def _damage(result: LinkResult) -> float:
    return result.damaged_flits / result.dl_flits
