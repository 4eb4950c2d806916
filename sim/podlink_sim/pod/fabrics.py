"""The fabrics that a scenario can name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

RDMA_MTU = 4096
"""The most data in a packet of the simulated RDMA engines."""


@dataclass(frozen=True, kw_only=True)
class Fabric:
    module: str  # in this package; it has `build_pod` and `write_capture`
    ignores: tuple[str, ...]  # scenario keys
    width: int | None = None  # of its datapath, if `pod.width` does not set it
    most_wire_bytes: float = math.inf  # under way in one direction of a link
    most_replay_bytes: int = 1 << 22
    retransmits: bool = False  # if it ignores `transport.retransmit`
    posts: bool = False  # an XPU posts descriptors of writes, and has no transaction port
    capture: str  # the option of `run` that records its traffic
    link_edge: str = "link.{way}_axis"  # the streams into and out of a port's link layers

    # Words for the reports.
    layers: str
    switch: str
    units: str  # what crosses a wire
    work: str  # what the endpoints and the switch did with so many `{}` units
    overhead: str

    @property
    def code(self) -> Any:
        """The module. It is imported on use, since it imports the fabric's cores."""
        return import_module(f"{__package__}.{self.module}")

    def check(self, scenario: Any) -> None:
        """Raises ``BadKeyError`` if the cores cannot work with the keys of ``scenario``."""


@dataclass(frozen=True, kw_only=True)
class EthernetFabric(Fabric):
    """A port core for each XPU, round ESUN switches. ``ethernet_pod`` builds any of them."""

    package: str  # of podlink's; it exports `port`, and its config class
    port: str
    encapsulation: str  # of the port and the switch; `{}` stands for `link.ufh_bits`
    parameters: Mapping[str, object] = field(default_factory=dict)  # of the port, beyond the keys
    slots: tuple[str, ...] = ("request_slots",)  # parameters that cover `workload.outstanding`
    has_response_slots: bool = True
    deadline: str = ""  # an input that limits a whole transaction, above the transport's timer

    module: str = "ethernet_pod"
    capture: str = "pcap"
    switch: str = "ESUN switch"
    units: str = "frames"
    overhead: str = "Headers, CRCs and gaps"

    @property
    def cores(self) -> tuple[Any, Any]:
        """The classes of the port and of its config."""
        package = import_module(f"podlink.{self.package}")
        return getattr(package, self.port), getattr(package, f"{self.port}Config")

    def check(self, scenario: Any) -> None:
        self.code.check(scenario)


def _packs(transport: str) -> str:
    return (
        f"Their {transport} endpoints packed the commands and the answers into {{}} Ethernet "
        "frames, which crossed one cut-through switch."
    )


_NOT_ETHERNET = ("switch.virtual_pods",)
_NOT_UFH = ("link.ufh_bits", *_NOT_ETHERNET)

_ESUN = EthernetFabric(
    package="suet",
    port="SuetPort",
    encapsulation="esun",
    ignores=_NOT_UFH,
    layers="SUE-T - ESUN - link",
    work=_packs("SUE-T"),
)
_SUE = replace(
    _ESUN,
    package="sue",
    port="SuePort",
    slots=("request_slots", "slots"),
    deadline="deadline",
    retransmits=True,
    ignores=(*_NOT_UFH, "transport.retransmit", "transport.ack"),
    layers="SUE - ESUN - link",
    work=_packs("SUE"),
)

FABRICS: dict[str, Fabric] = {
    "esun": _ESUN,
    "ufh": replace(
        _ESUN, encapsulation="ufh{}", ignores=_NOT_ETHERNET, layers="SUE-T - UFH - link"
    ),
    "udp": replace(_ESUN, encapsulation="udp", layers="SUE-T - UDP - link"),
    "sue": _SUE,
    "sue-lite": replace(
        _SUE,
        encapsulation="ufh16",
        parameters={"lite": True},
        retransmits=False,
        ignores=(*_SUE.ignores, "transport.retries"),
        layers="SUE Lite - link",
        work=_packs("SUE Lite"),
    ),
    "rdma": replace(
        _ESUN,
        package="rdma",
        port="RdmaPort",
        encapsulation="udp",
        posts=True,
        has_response_slots=False,
        retransmits=True,
        ignores=(*_SUE.ignores, "transport.max_commands", "transport.scheduler"),
        layers="RDMA - UDP - link",
        work="Their RDMA engines read the data from memory, and sent it and the acknowledgements "
        "in {} Ethernet frames, which crossed one cut-through switch.",
    ),
}
if find_spec("podlink.ualink"):  # the simulator works with that package deleted
    FABRICS["ualoe"] = replace(
        _SUE,
        package="ualoe",
        port="UaloePort",
        has_response_slots=False,
        deadline="request_timeout",
        ignores=("pod.width", *_SUE.ignores),
        width=512,
        link_edge="station_carrier_link.{way}_axis",
        layers="UPLI - SUE - ESUN - link",
        work=_packs("UALink over Ethernet"),
    )
    FABRICS["ualink"] = Fabric(
        module="ualink_pod",
        ignores=(
            *("pod.width", "link.retry", "link.flow_control", "link.short_gap"),
            *("link.ufh_bits", "link.replay_timer_ns", "link.replay_limit", "switch.ecn_bytes"),
            "switch.max_mpps",
            *("transport.retransmit", "transport.ack", "transport.max_commands"),
            *("transport.scheduler", "transport.timeout_ns", "transport.retries"),
        ),
        width=512,
        most_wire_bytes=490 * 640,  # a replay request can wait for 1,023 DL flits at most
        most_replay_bytes=255 * 640,
        capture="flits",
        link_edge="tl.{way}_{kind}",
        layers="UPLI - TL - DL",
        switch="UALink switch",
        units="DL flits",
        work="Their transaction layers packed the requests and the responses into TL flits, and "
        "their links sent {} DL flits, idle ones included. One switch unpacked them, routed each "
        "request and response, and packed them afresh.",
        overhead="Control fields, byte enables, CRCs and whole 64-byte beats",
    )
