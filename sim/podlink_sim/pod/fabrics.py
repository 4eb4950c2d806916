"""The fabrics that a scenario can name."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Fabric:
    module: str  # in this package; it has `build_pod` and `write_capture`
    ignores: tuple[str, ...]  # scenario keys
    width: int | None = None  # of its datapath, if `pod.width` does not set it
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
