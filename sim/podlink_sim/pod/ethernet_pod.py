"""An Ethernet pod: a port core for each XPU, round one ESUN switch. `fabrics` names the core."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from podlink.esun import LinkedSwitch, LinkedSwitchConfig
from podlink_sim.capture import write_pcap

from .ethernet_timing import EthernetTiming
from .fabrics import EthernetFabric
from .pod import Pod, cable, line
from .records import rows
from .rules import BadKeyError
from .scenario import Scenario
from .simulate import Observed
from .timing import Timing

PEERS = 16
"""The same in every pod, so that pods of any size share one compiled port."""

_ENDPOINT_KEYS = ("transport.max_commands", "transport.scheduler")
_MOST_BEATS = 2**16 - 1  # that a queue's level shows
_MAC_CONTROL = b"\x88\x08"


def port_config(scenario: Scenario) -> Any:
    """The config of each XPU's port."""
    keys = filter(scenario.uses, _ENDPOINT_KEYS)
    return _fabric(scenario).cores[1](
        **_shared(scenario),
        **{key.partition(".")[2]: scenario[key] for key in keys},
        peers=PEERS,
        request_slots=scenario.request_slots,
    )


def switch_config(scenario: Scenario) -> LinkedSwitchConfig:
    """The config of the switch."""
    return LinkedSwitchConfig(ports=scenario.pod.xpus, **_shared(scenario))


def _fabric(scenario: Scenario) -> EthernetFabric:
    assert isinstance(scenario.fabric, EthernetFabric)
    return scenario.fabric


def _shared(scenario: Scenario) -> dict[str, Any]:
    """The parameters that both ends of a link share."""
    return {
        "width": scenario.width,
        "encapsulation": _fabric(scenario).encapsulation.format(scenario.link.ufh_bits),
        "buffer_bytes": scenario.switch.buffer_bytes,
        "peer_buffer_bytes": scenario.switch.buffer_bytes,
        "flow_control": scenario.link.flow_control,
    }


def check(scenario: Scenario) -> None:
    """Raises ``BadKeyError`` for keys that cannot work together."""
    EthernetTiming(scenario).check()
    if scenario.switch.ecn_bytes > (most := scenario.switch.buffer_bytes * scenario.pod.xpus):
        raise BadKeyError(
            f"switch.ecn_bytes must be at most {most}, which is all that can wait for one output, "
            f"not {scenario.switch.ecn_bytes}",
            "switch.ecn_bytes",
        )


def build_pod(scenario: Scenario, in_flight: int, *, capture: bool) -> Pod:
    """The pod of ``scenario``, whose XPUs together have up to ``in_flight`` transactions open."""
    xpus, (port, _) = range(scenario.pod.xpus), _fabric(scenario).cores
    components = {f"xpu{n}": port(port_config(scenario)) for n in xpus}
    components["switch"] = LinkedSwitch(switch_config(scenario))
    ties = dict(_switch_inputs(scenario))
    for n in xpus:
        inputs = {"xpu": n, **dict(_port_inputs(scenario, in_flight))}
        ties |= {f"xpu{n}.{pin}": value for pin, value in inputs.items()}
    return Pod(
        components=components,
        ties=ties,
        wires=[each for n in xpus for each in _wires(scenario, n, capture)],
        up=[name for n in xpus for name in (f"xpu{n}.up", f"switch.up{n:02}")],
        timeout=EthernetTiming(scenario).gives_up(in_flight),
    )


def _port_inputs(scenario: Scenario, in_flight: int) -> Iterator[tuple[str, int]]:
    yield "timeout", EthernetTiming(scenario).transport_timeout(in_flight)


def _switch_inputs(scenario: Scenario) -> Iterator[tuple[str, int]]:
    ecn_beats = min(-(-8 * scenario.switch.ecn_bytes // scenario.width), _MOST_BEATS)
    for n in range(scenario.pod.xpus):  # only requests can be marked, and they are class 0
        yield f"switch.ecn_threshold{n:02}_0", ecn_beats


def _wires(scenario: Scenario, n: int, capture: bool) -> Iterator[str]:
    inward = f"xpu{n}.m", f"switch.s{n:02}", f"switch.phy_down{n:02}"
    yield wire(scenario, n, *inward, capture=capture)
    yield wire(scenario, n, f"switch.m{n:02}", f"xpu{n}.s", f"xpu{n}.phy_down")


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
