"""Where the cycles of a lone transaction's round trip go."""

from collections import Counter
from itertools import pairwise

from .pod import FIRST_RAIL, line
from .scenario import Scenario
from .simulate import Observed
from .timing import Timing
from .workload import Workload

STAGES = ("initiator", "pull", "links and switch", "wires", "target", "memory")


def probes(scenario: Scenario, workload: Workload) -> list[str]:
    """The netlist's lines that follow the transaction, if it is alone."""
    routes = _routes(scenario, workload).items()
    return [line("probe", name=name, pins=",".join(pin for _, pin in own)) for name, own in routes]


def trip_cycles(scenario: Scenario, workload: Workload, observed: Observed) -> dict[str, int]:
    """The cycles in each of ``STAGES``, which add up to the latency. Empty if none was followed."""
    routes, totals = _routes(scenario, workload), observed.summary.totals
    passed = {k: [totals.get(f"{k}{n}", -1) for n in range(len(v))] for k, v in routes.items()}
    issued, done = (int(observed.outcomes[name][0]) for name in ("issued", "done"))
    if not routes or min(done, *passed["out"], *passed["back"]) < 0:
        return {}
    spent: Counter[str] = Counter()
    times = pairwise([issued, *passed["out"]])
    for (stage, _), (start, end) in zip(routes["out"], times, strict=True):
        spent[stage] += end - start
    spent["wires"] = Timing(scenario).cycles(scenario.round_trip_delay_ns)
    spent["links and switch"] += passed["back"][-1] - passed["back"][-2] - spent["wires"]
    spent["initiator"] += done - issued - spent.total()
    return {stage: spent[stage] for stage in STAGES}


def _routes(scenario: Scenario, workload: Workload) -> dict[str, list[tuple[str, str]]]:
    """Each stage in turn, and the pin that a first beat raises at its end.

    The way back is timed on the target's first frame, since an ACK may precede the answer.
    """
    if len(workload.requests) != 1 or scenario.pod.rails != 1:
        return {}
    a, b = (FIRST_RAIL.xpu(int(workload.requests[end][0])) for end in ("xpu", "target"))

    def link_edge(xpu: str, way: str, kind: str) -> str:
        return f"{xpu}_{scenario.fabric.link_edge}_tvalid".format(way=way, kind=kind)

    pull = [("initiator", f"{a}.m_req_tvalid"), ("pull", f"{a}.s_rsp_tvalid")]
    arrives, leaves = ("links and switch", link_edge(b, "m", "req")), link_edge(b, "s", "rsp")
    return {
        "out": [
            *(pull if scenario.fabric.posts else ()),
            ("initiator", link_edge(a, "s", "req")),
            arrives,
            ("target", f"{b}.m_req_tvalid"),
            ("memory", f"{b}.s_rsp_tvalid"),
            ("target", leaves),
        ],
        "back": [arrives, ("target", leaves), ("links and switch", link_edge(a, "m", "rsp"))],
    }
