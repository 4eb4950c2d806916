"""The Ethernet pod: a SUE-T port for each XPU, round one ESUN switch."""

from pathlib import Path

import numpy as np

from podlink.esun import LinkedSwitch, LinkedSwitchConfig
from podlink.suet import SuetPort, SuetPortConfig
from podlink_sim.capture import write_pcap

from .pod import Pod, cable, line
from .records import rows
from .scenario import Scenario
from .simulate import Observed
from .timing import Timing

PEERS = 16
"""The same in every pod, so that pods of any size share one compiled port."""

_MAC_CONTROL = b"\x88\x08"


def port_config(scenario: Scenario) -> SuetPortConfig:
    """The config of each XPU's port."""
    return SuetPortConfig(
        width=scenario.pod.width,
        peers=PEERS,
        request_slots=scenario.request_slots,
        buffer_bytes=scenario.switch.buffer_bytes,
        peer_buffer_bytes=scenario.switch.buffer_bytes,
        max_commands=scenario.transport.max_commands,
        scheduler=scenario.transport.scheduler,
        flow_control=scenario.link.flow_control,
    )


def switch_config(scenario: Scenario) -> LinkedSwitchConfig:
    """The config of the switch."""
    return LinkedSwitchConfig(
        ports=scenario.pod.xpus,
        width=scenario.pod.width,
        buffer_bytes=scenario.switch.buffer_bytes,
        peer_buffer_bytes=scenario.switch.buffer_bytes,
        flow_control=scenario.link.flow_control,
    )


def build_pod(scenario: Scenario, in_flight: int, *, capture: bool) -> Pod:
    """The pod of ``scenario``, whose XPUs together have up to ``in_flight`` transactions open."""
    xpus = range(scenario.pod.xpus)
    timeout = Timing(scenario).timeout(in_flight)
    ports = {f"xpu{n}": SuetPort(port_config(scenario)) for n in xpus}
    wires = []
    for n in xpus:
        inward = f"xpu{n}.m", f"switch.s{n:02}", f"switch.phy_down{n:02}"
        wires.append(wire(scenario, n, *inward, capture=capture))
        wires.append(wire(scenario, n, f"switch.m{n:02}", f"xpu{n}.s", f"xpu{n}.phy_down"))
    return Pod(
        components={**ports, "switch": LinkedSwitch(switch_config(scenario))},
        ties={f"xpu{n}.xpu": n for n in xpus} | {f"xpu{n}.timeout": timeout for n in xpus},
        wires=wires,
        up=[name for n in xpus for name in (f"xpu{n}.up", f"switch.up{n:02}")],
        timeout=timeout,
    )


def wire(
    scenario: Scenario, xpu: int, source: str, sink: str, no_signal: str, *, capture: bool = False
) -> str:
    """One direction of an XPU's link. A slower switch is a longer way in for frames."""
    extra_ns = scenario.switch.extra_latency_ns if sink.startswith("switch") else 0
    return line(
        "ethernet_wire",
        **cable(scenario, xpu, source),
        sink=sink,
        no_signal=no_signal,
        frame_delay_ticks=Timing(scenario).ticks(extra_ns),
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
