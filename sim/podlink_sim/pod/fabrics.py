"""The fabrics that a scenario can name."""

import math
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Fabric:
    module: str  # in this package; it has `build_pod` and `write_capture`
    ignores: tuple[str, ...]  # scenario keys
    width: int | None = None  # of its datapath, if `pod.width` does not set it
    most_wire_bytes: float = math.inf  # under way in one direction of a link
    capture: str  # the option of `run` that records its traffic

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


FABRICS = {
    "esun": Fabric(
        module="ethernet_pod",
        ignores=("link.replay_bytes", "switch.virtual_pods"),
        capture="pcap",
        layers="SUE-T - ESUN - link",
        switch="ESUN switch",
        units="frames",
        work="Their SUE-T endpoints packed the commands and the answers into {} Ethernet frames, "
        "which crossed one cut-through switch.",
        overhead="Headers, CRCs and gaps",
    ),
}
if find_spec("podlink.ualink"):  # the simulator works with that package deleted
    FABRICS["ualink"] = Fabric(
        module="ualink_pod",
        ignores=(
            *("pod.width", "link.retry", "link.flow_control", "link.short_gap"),
            *("transport.retransmit", "transport.ack", "transport.max_commands"),
            "transport.scheduler",
        ),
        width=512,
        most_wire_bytes=490 * 640,  # a replay request can wait for 1,023 DL flits at most
        capture="flits",
        layers="UPLI - TL - DL",
        switch="UALink switch",
        units="DL flits",
        work="Their transaction layers packed the requests and the responses into TL flits, and "
        "their links sent {} DL flits, idle ones included. One switch unpacked them, routed each "
        "request and response, and packed them afresh.",
        overhead="Control fields, byte enables, CRCs and whole 64-byte beats",
    )
