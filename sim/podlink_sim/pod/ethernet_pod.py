"""An Ethernet pod: a port core for each XPU, round ESUN switches. `fabrics` names the core."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from podlink.esun import LinkedSwitch, LinkedSwitchConfig
from podlink.ethernet import EthernetLinkConfig, pfc_settings
from podlink_sim.capture import write_pcap

from .ethernet_timing import EthernetTiming
from .fabrics import EthernetFabric
from .pod import FIRST_RAIL, KEY, Pod, Rail, cable, ids_for, line, loader
from .records import rows
from .rules import BadKeyError
from .scenario import MAX_BUFFER_BYTES, Scenario
from .simulate import Observed
from .timing import Timing
from .topology import Socket, Topology
from .workload import LOCAL

Inputs = dict[str, int]
"""The constants on some pins of one component."""

_ENDPOINT_KEYS = ("transport.scheduler", "transport.retransmit", "transport.ack")
_KEYS = {
    "buffer_bytes": "switch.buffer_bytes",
    "peer_buffer_bytes": "switch.buffer_bytes",
    "replay_bytes": "link.replay_bytes",
}
_MOST_BEATS = 2**16 - 1  # that a queue's level shows
_MAC_CONTROL = b"\x88\x08"


def port_config(scenario: Scenario) -> Any:
    """The config of each XPU's port."""
    keys = filter(scenario.uses, _ENDPOINT_KEYS)
    return _fabric(scenario).cores[1](
        **_shared(scenario),
        **{key.partition(".")[2]: scenario[key] for key in keys},
        **_fabric(scenario).parameters,
        **dict.fromkeys(_fabric(scenario).slots, scenario.request_slots),
        **_memory_sizes(scenario),
        peers=ids_for(scenario),
    )


def _memory_sizes(scenario: Scenario) -> dict[str, int]:
    """What a port holds while it waits for its memory. With RDMA, one peer may have all slots."""
    timing = EthernetTiming(scenario)
    if scenario.fabric.posts:
        return {"memory_slots": timing.memory_slots, "window": timing.window, "regions": 1}
    return {"response_slots": timing.response_slots} if _fabric(scenario).has_response_slots else {}


def switch_config(scenario: Scenario, ports: int = 0) -> LinkedSwitchConfig:
    """The config of a switch, by default with a port for each XPU."""
    ethertype, ports = port_config(scenario).network.ethertype, ports or scenario.pod.xpus
    return LinkedSwitchConfig(ports=ports, ethertype=ethertype, **_shared(scenario))


def _fabric(scenario: Scenario) -> EthernetFabric:
    assert isinstance(scenario.fabric, EthernetFabric)
    return scenario.fabric


def _shared(scenario: Scenario) -> dict[str, Any]:
    """The parameters that both ends of a link share."""
    replay = {"replay_bytes": EthernetTiming(scenario).replay_bytes} if scenario.link.retry else {}
    return {
        "width": scenario.width,
        "encapsulation": _fabric(scenario).encapsulation.format(scenario.link.ufh_bits),
        "buffer_bytes": scenario.switch.buffer_bytes,
        "peer_buffer_bytes": scenario.switch.buffer_bytes,
        "flow_control": scenario.link.flow_control,
        "retry": scenario.link.retry,
        **replay,
    }


def check(scenario: Scenario) -> None:
    """Raises ``BadKeyError`` for keys that cannot work together."""
    EthernetTiming(scenario).check()
    try:
        _link_inputs(scenario)
    except ValueError as error:  # a core's refusal starts with its parameter
        name, _, reason = str(error).partition(" ")
        key = _KEYS.get(name, name)
        if key == "switch.buffer_bytes" and scenario.link.flow_control == "pfc":
            reason += (
                f". No buffer is above {MAX_BUFFER_BYTES}; credits need no headroom, and work "
                "with any link.delay_ns"
            )
        raise BadKeyError(f"{key} {reason}", key, "link.delay_ns", "link.flow_control") from None
    if scenario.switch.ecn_bytes > (most := scenario.switch.buffer_bytes * scenario.pod.xpus):
        raise BadKeyError(
            f"switch.ecn_bytes must be at most {most}, which is all that can wait for one output, "
            f"not {scenario.switch.ecn_bytes}",
            "switch.ecn_bytes",
        )


def build_pod(scenario: Scenario, in_flight: int, *, capture: bool, rail: Rail = FIRST_RAIL) -> Pod:
    """One rail of ``scenario``, whose XPUs together have up to ``in_flight`` transactions open."""
    xpus, (port, _) = range(scenario.pod.xpus), _fabric(scenario).cores
    topology = Topology(scenario, rail)
    components = {rail.xpu(n): port(port_config(scenario)) for n in xpus}
    at_port, at_switch = _link_inputs(scenario)
    inputs = {
        rail.xpu(n): {"xpu": n, **_endpoint_inputs(scenario, in_flight), **at_port} for n in xpus
    }
    up = [f"{rail.xpu(n)}.up" for n in xpus]
    for name, ports in topology.switches.items():
        components[name] = LinkedSwitch(switch_config(scenario, ports))
        inputs[name] = _ecn_inputs(scenario, ports) | at_switch
        up += [Socket(name, n).pin("up") for n in range(ports)]
    return Pod(
        components=components,
        ties={f"{name}.{pin}": n for name, own in inputs.items() for pin, n in own.items()},
        wires=list(_wires(topology, capture)),
        agents=list(_routes(topology)),
        up=up,
        timeout=EthernetTiming(scenario).deadline(in_flight),
    )


def _routes(topology: Topology) -> Iterator[str]:
    """A lone switch has its routes from reset."""
    if len(topology.switches) > 1:
        base = port_config(topology.scenario).address_base
        for name in topology.switches:
            yield loader(f"{name}.s_route", "address,ports", enumerate(topology.routes(name), base))


def _endpoint_inputs(scenario: Scenario, in_flight: int) -> Inputs:
    timing = EthernetTiming(scenario)
    inputs = {"timeout": timing.transport_timeout(in_flight)}
    if scenario.fabric.posts:
        region = {"key": KEY, "last": LOCAL - 1, "any_peer": 1, "open": 1}
        inputs |= {f"regions_0_{name}": value for name, value in region.items()}
    else:
        inputs["command_limit"] = scenario.transport.max_commands
    if scenario.retransmits:
        inputs["retries"] = timing.retries
    if pin := _fabric(scenario).deadline:
        inputs[pin] = timing.deadline(in_flight)
    return inputs


def _link_inputs(scenario: Scenario) -> tuple[Inputs, Inputs]:
    """Those of an XPU's link, and of the switch's. Raises ``ValueError`` as their configs do."""
    timing = EthernetTiming(scenario)

    def inputs(link: EthernetLinkConfig, peer: EthernetLinkConfig) -> Inputs:
        limits = timing.retry_limits if link.retry else {}
        pins = {f"retry_limits_{name}": value for name, value in limits.items()}
        if link.flow_control == "pfc":
            wire = {"bytes_per_cycle": timing.bytes_per_cycle, "round_trip_cycles": timing.wires}
            pfc = pfc_settings(link, peer, **wire)
            pins |= {"pfc_threshold": pfc.threshold, "pfc_rate": pfc.rate}
        return pins

    port, switch = port_config(scenario).link(), switch_config(scenario).link
    return inputs(port, switch), inputs(switch, port)


def _ecn_inputs(scenario: Scenario, ports: int) -> Inputs:
    """Only requests can be marked, and they are class 0."""
    beats = min(-(-8 * scenario.switch.ecn_bytes // scenario.width), _MOST_BEATS)
    return {f"ecn_threshold{n:02}_0": beats for n in range(ports)}


def _wires(topology: Topology, capture: bool) -> Iterator[str]:
    scenario, rail = topology.scenario, topology.rail
    for n in range(scenario.pod.xpus):
        xpu, at = rail.xpu(n), topology.socket(n)
        inward = f"{xpu}.m", at.pin("s"), at.pin("phy_down")
        yield wire(scenario, n, *inward, capture=capture, rail=rail)
        yield wire(scenario, n, at.pin("m"), f"{xpu}.s", f"{xpu}.phy_down", rail=rail)
    for ends in topology.trunks():
        for source, sink in ends, ends[::-1]:
            yield wire(
                scenario, None, source.pin("m"), sink.pin("s"), sink.pin("phy_down"), rail=rail
            )


def wire(
    scenario: Scenario,
    xpu: int | None,
    source: str,
    sink: str,
    no_signal: str,
    *,
    capture: bool = False,
    rail: Rail = FIRST_RAIL,
) -> str:
    """One direction of a link. A slower switch is a longer way in for frames, or a sparser one."""
    timing, is_inward = Timing(scenario), sink.startswith("switch")
    return line(
        "ethernet_wire",
        **cable(scenario, rail, xpu, source),
        sink=sink,
        no_signal=no_signal,
        frame_delay_ticks=timing.ticks(scenario.switch.extra_latency_ns) * is_inward,
        frame_spacing_ticks=timing.ticks(timing.frame_spacing_ns) * is_inward,
        numbered=scenario.link.retry,
        short_gap=scenario.link.short_gap,
        capture=capture,
    )


def write_capture(path: Path, scenario: Scenario, observed: Observed) -> None:
    """Writes the XPUs' frames in the order in which they began, without the links' own."""
    timing = Timing(scenario)
    order = np.argsort(observed.frames["cycle"], kind="stable")
    frames = (
        (round(timing.ns(cycle)), observed.seen(data, size))
        for cycle, data, size in rows(observed.frames, order)
    )
    write_pcap(path, ((ns, frame) for ns, frame in frames if frame[12:14] != _MAC_CONTROL))
