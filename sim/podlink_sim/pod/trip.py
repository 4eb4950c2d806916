"""Where the cycles of a lone transaction's round trip go."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from .pod import FIRST_RAIL, line
from .scenario import Scenario
from .simulate import Observed
from .timing import Timing
from .workload import Workload

STAGES = ("initiator", "pull", "links and switch", "wires", "target", "memory")


def probes(scenario: Scenario, workload: Workload) -> list[str]:
    """The netlist's line that follows the transaction, if it is alone."""
    pins = [pin for _, pin in _milestones(scenario, workload)]
    return [line("probe", pins=",".join(pins))] if pins else []


def trip_cycles(scenario: Scenario, workload: Workload, observed: Observed) -> dict[str, int]:
    """The cycles in each of ``STAGES``, which add up to the latency. Empty if none was followed."""
    stages = [stage for stage, _ in _milestones(scenario, workload)]
    passed = [observed.summary.totals.get(f"probe{n}", -1) for n in range(len(stages))]
    times = [int(observed.outcomes["issued"][0]), *passed, int(observed.outcomes["done"][0])]
    if not stages or min(times) < 0:
        return {}
    spent: Counter[str] = Counter()
    for stage, (start, end) in zip([*stages, "initiator"], pairwise(times), strict=True):
        spent[stage] += end - start
    spent["wires"] = Timing(scenario).cycles(scenario.round_trip_delay_ns)
    spent["links and switch"] -= spent["wires"]
    return {stage: spent[stage] for stage in STAGES}


def _milestones(scenario: Scenario, workload: Workload) -> Iterator[tuple[str, str]]:
    """Each stage in turn, and the pin that the transaction's first beat raises at its end."""
    if len(workload.requests) != 1 or scenario.pod.rails != 1:
        return
    a, b = (FIRST_RAIL.xpu(int(workload.requests[end][0])) for end in ("xpu", "target"))

    def link_edge(xpu: str, way: str, kind: str) -> str:
        return f"{xpu}_{scenario.fabric.link_edge}_tvalid".format(way=way, kind=kind)

    if scenario.fabric.posts:
        yield from (("initiator", f"{a}.m_req_tvalid"), ("pull", f"{a}.s_rsp_tvalid"))
    yield "initiator", link_edge(a, "s", "req")
    yield "links and switch", link_edge(b, "m", "req")
    yield from (("target", f"{b}.m_req_tvalid"), ("memory", f"{b}.s_rsp_tvalid"))
    yield "target", link_edge(b, "s", "rsp")
    yield "links and switch", link_edge(a, "m", "rsp")
