"""The Ethernet pod: a SUE-T port for each XPU, round one ESUN switch."""

from podlink.esun import LinkedSwitch, LinkedSwitchConfig
from podlink.suet import SuetPort, SuetPortConfig

from .pod import Pod, agent_seed, line
from .scenario import Scenario
from .timing import Timing

PEERS = 16
"""The same in every pod, so that pods of any size share one compiled port."""


def port_config(scenario: Scenario) -> SuetPortConfig:
    """The config of each XPU's port."""
    slots = next((n for n in (256, 512) if scenario.workload.outstanding <= n), 1024)
    return SuetPortConfig(
        width=scenario.pod.width,
        peers=PEERS,
        request_slots=slots,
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


def ethernet_pod(scenario: Scenario, in_flight: int, *, capture: bool) -> Pod:
    """The pod of ``scenario``, whose XPUs together have up to ``in_flight`` transactions open."""
    xpus = range(scenario.pod.xpus)
    timeout = Timing(scenario).timeout(in_flight)
    ports = {f"xpu{n}": SuetPort(port_config(scenario)) for n in xpus}
    wires = []
    for n in xpus:
        wires.append(wire(scenario, f"xpu{n}.m", f"switch.s{n:02}", capture=capture))
        wires.append(wire(scenario, f"switch.m{n:02}", f"xpu{n}.s"))
    return Pod(
        components={**ports, "switch": LinkedSwitch(switch_config(scenario))},
        ties={f"xpu{n}.xpu": n for n in xpus} | {f"xpu{n}.timeout": timeout for n in xpus},
        wires=wires,
        up=[name for n in xpus for name in (f"xpu{n}.up", f"switch.up{n:02}")],
        timeout=timeout,
    )


def wire(scenario: Scenario, source: str, sink: str, *, capture: bool = False) -> str:
    """One direction of a link. A slower switch is a longer way in for frames."""
    timing = Timing(scenario)
    extra_ns = scenario.switch.extra_latency_ns if sink.startswith("switch") else 0
    return line(
        "ethernet_wire",
        source=source,
        sink=sink,
        cycle_ticks=timing.cycle_ticks,
        byte_ticks=timing.byte_ticks,
        delay_ticks=timing.ticks(scenario.link.delay_ns),
        frame_delay_ticks=timing.ticks(extra_ns),
        bit_error_rate=scenario.link.bit_error_rate,
        seed=agent_seed(scenario.seed, source),
        from_xpu=source.startswith("xpu"),
        capture=capture,
    )
