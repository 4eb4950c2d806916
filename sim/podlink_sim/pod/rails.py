"""A pod of any fabric: its rails, and with several a distributor for each XPU."""

from typing import Any

from podlink.lib.assembly import Wires
from podlink.soc import Rails, RailsConfig

from .pod import Pod, Rail, ids_for
from .scenario import Scenario

_PLANNING_CYCLES = 16  # more than a distributor takes to start using the rails that are up


def build_pod(scenario: Scenario, in_flight: int, *, capture: bool) -> Pod:
    """The pod of ``scenario``, whose XPUs together have up to ``in_flight`` transactions open."""
    rails, build = _rails(scenario), scenario.fabric.code.build_pod
    planes: list[Pod] = [build(scenario, in_flight, capture=capture, rail=rail) for rail in rails]
    if len(planes) == 1:
        return planes[0]

    components: dict[str, Any] = {k: v for plane in planes for k, v in plane.components.items()}
    config = RailsConfig(
        rails=len(rails),
        width=scenario.width,
        peers=ids_for(scenario),
        slots=scenario.request_slots,
    )
    between = Wires()
    for n in range(0 if scenario.fabric.posts else scenario.pod.xpus):  # RDMA's driver deals chunks
        components[f"rails{n}"] = distributor = Rails(config)
        for rail in rails:
            endpoint = components[rail.xpu(n)]
            between.join(distributor.rail_req_o[rail.number], endpoint.req_i)
            between.join(endpoint.rsp_o, distributor.rail_rsp_i[rail.number])
            between.tie(distributor.up[rail.number], endpoint.up)
    return Pod(
        components=components,
        joins=between.wires,
        ties={pin: value for plane in planes for pin, value in plane.ties.items()},
        wires=[wire for plane in planes for wire in plane.wires],
        agents=[agent for plane in planes for agent in plane.agents],
        up=[pin for plane in planes for pin in plane.up],
        warm_up=_PLANNING_CYCLES,
        timeout=planes[0].timeout,
    )


def issue_ports(scenario: Scenario, xpu: int) -> list[str]:
    """Where an XPU issues its requests. ``*`` stands for the direction of a stream."""
    if scenario.pod.rails == 1 or scenario.fabric.posts:
        return memory_ports(scenario, xpu)
    return [f"rails{xpu}.*{n:02}" for n in range(scenario.pod.rails)]


def memory_ports(scenario: Scenario, xpu: int) -> list[str]:
    """Where an XPU's memory serves requests: at each endpoint."""
    return [f"{rail.xpu(xpu)}.*" for rail in _rails(scenario)]


def _rails(scenario: Scenario) -> list[Rail]:
    return [Rail(n) for n in range(scenario.pod.rails)]
