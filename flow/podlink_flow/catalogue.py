"""The cores that can be exported by name, and their parameters."""

import dataclasses
import difflib
import importlib
import inspect
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from . import plugins
from .errors import InputError


@dataclass(frozen=True)
class Parameter:
    """A field of a core's configuration."""

    name: str
    default: int | bool | str
    meaning: str

    @property
    def default_text(self) -> str:
        """The default as ``--set`` takes it. Addresses and EtherTypes are in hex."""
        value = self.default
        if type(value) is int and {"ethertype", "mac", "ip", "address"} & set(self.name.split("_")):
            return f"{value:#x}"
        return str(value).lower() if isinstance(value, bool) else str(value)

    def parse(self, value: object) -> object:
        """Converts text to the type of the default. Other values are for the core to judge."""
        if not isinstance(value, str):
            return value
        if isinstance(self.default, bool):
            if value.lower() not in ("true", "false", "1", "0"):
                raise InputError(f"{self.name} must be true or false, not {value!r}")
            return value.lower() in ("true", "1")
        if isinstance(self.default, int):
            try:
                return int(value, 16 if value.lower().startswith("0x") else 10)
            except ValueError:
                raise InputError(
                    f"{self.name} must be a whole number, not {value!r} ({self.meaning})"
                ) from None
        return value.strip("\"'")


@dataclass(frozen=True)
class Core:
    """The class ``name`` of ``module``, which takes a ``<name>Config``. It is imported on use."""

    module: str
    name: str
    summary: str

    @property
    def component_class(self) -> Any:
        return getattr(importlib.import_module(self.module), self.name)

    @property
    def config_class(self) -> Any:
        return getattr(importlib.import_module(self.module), f"{self.name}Config")

    def parameters(self) -> dict[str, Parameter]:
        meanings = _field_comments(self.config_class)
        return {
            field.name: Parameter(field.name, field.default, meanings.get(field.name, ""))
            for field in dataclasses.fields(self.config_class)
            if isinstance(field.default, int | str)
        }

    def build(self, label: str, settings: Mapping[str, object] | None = None) -> Any:
        """The component with these ``settings``. Errors call it ``label``."""
        try:
            return self.component_class(self.config_class(**self._values(label, settings or {})))
        except ValueError as error:
            message = str(error) if str(error).startswith(f"{label} ") else f"{label}: {error}"
            raise plugins.blame(error) or InputError(message) from error

    def _values(self, label: str, settings: Mapping[str, object]) -> dict[str, Any]:
        parameters = self.parameters()
        for key in settings:
            check_known(key, parameters, f"{label} has no parameter")
        return {key: parameters[key].parse(value) for key, value in settings.items()}


class _AroundPort(Core):
    """A core that holds a fabric's port, whose parameters it takes as ``port.NAME``."""

    def _values(self, label: str, settings: Mapping[str, object]) -> dict[str, Any]:
        inner = {key[5:]: value for key, value in settings.items() if key.startswith("port.")}
        known = self.parameters()
        values = super()._values(label, {k: v for k, v in settings.items() if k in known})
        fabric = self.config_class(**values).fabric
        module, name, _ = importlib.import_module("podlink.soc.endpoint").PORTS[fabric]
        port = Core(module, name, "")
        unknown = [key for key in settings if key not in known and not key.startswith("port.")]
        for key in unknown:
            if key in port.parameters():
                raise ValueError(f"{key} is a parameter of the fabric's port; write port.{key}")
        for key in unknown:
            check_known(key, known, f"{label} has no parameter")
        return values | {"port": port._values(f"the port of {fabric}", inner)}


CORES = {
    "crc32": Core("podlink.lib.crc", "Crc32", "The Ethernet CRC-32 of each packet"),
    "crossbar": Core("podlink.crossbar", "Crossbar", "Cut-through packet crossbar"),
    "ethernet_link": Core("podlink.ethernet", "EthernetLink", "FCS, retry, and credits or PFC"),
    "rgmii_mac": Core("podlink.ethernet.rgmii", "RgmiiMac", "Joins the link to a gigabit PHY"),
    "ksz9031_manager": Core(
        "podlink.ethernet.rgmii", "Ksz9031Manager", "Sets up that PHY and watches its link"
    ),
    "esun_engine": Core("podlink.esun", "EsunEngine", "Inserts and strips the ESUN header"),
    "esun_switch": Core("podlink.esun", "EsunSwitch", "ESUN switch, without a link layer"),
    "suet_endpoint": Core("podlink.suet", "SuetEndpoint", "Transactions to SUE-T packets and back"),
    "memory_target": Core("podlink.memory", "MemoryTarget", "A RAM that serves transactions"),
    "traffic_generator": Core(
        "podlink.memory.traffic", "TrafficGenerator", "Seeded transactions, checked and measured"
    ),
    "suet_port": Core("podlink.suet", "SuetPort", "SUE-T endpoint, ESUN engine and link, joined"),
    "sue_endpoint": Core("podlink.sue", "SueEndpoint", "Opaque commands over SUE or SUE Lite"),
    "sue_stream_port": Core(
        "podlink.sue", "SueStreamPort", "SUE endpoint, engine and link, joined"
    ),
    "sue_port": Core("podlink.sue", "SuePort", "The transaction port over SUE or SUE Lite"),
    "rdma_engine": Core("podlink.rdma", "RdmaEngine", "RDMA writes, as RoCEv2 packets"),
    "rdma_port": Core("podlink.rdma", "RdmaPort", "RDMA engine, UDP engine and link, joined"),
    "axi_endpoint": _AroundPort(
        "podlink.soc",
        "AxiEndpoint",
        "AXI4, registers and a fabric's port, whose parameters are port.NAME",
    ),
    "axi_bridge": Core("podlink.soc", "AxiBridge", "Joins AXI4 to any endpoint's transaction port"),
    "port_crossing": Core("podlink.soc", "PortCrossing", "The transaction port between two clocks"),
    "rails": Core("podlink.soc", "Rails", "Spreads transactions over several endpoints"),
}
if find_spec("podlink.ualink"):  # the library works with that package deleted
    CORES["ualink_dl"] = Core("podlink.ualink", "UalinkDl", "UALink data link layer")
    CORES["ualink_switch"] = Core("podlink.ualink", "UalinkSwitch", "UALink switch, with its links")
    CORES["ualink_tl"] = Core("podlink.ualink", "UalinkTl", "UALink transaction layer")
    CORES["upli_adapter"] = Core("podlink.ualink", "UpliAdapter", "Transaction ports to UPLI")
    CORES["upli_station"] = Core("podlink.ualink", "UpliStation", "UPLI to a TL's streams")
    CORES["ualink_endpoint"] = Core("podlink.ualink", "UalinkEndpoint", "A whole UALink port")
if find_spec("podlink.ualoe"):  # and with this one, which needs it
    CORES["ualoe_station"] = Core("podlink.ualoe", "UaloeStation", "UPLI over Ethernet")
    CORES["ualoe_port"] = Core("podlink.ualoe", "UaloePort", "The same, behind a transaction port")


def find(core: str) -> Core:
    """The core of that name. Raises ``InputError`` with the nearest known one if there is none."""
    check_known(core, CORES, "there is no core")
    return CORES[core]


def manageable() -> list[str]:
    """The cores that can have registers: the endpoints, the switches and the links."""
    kinds = ("endpoint", "port", "station", "switch", "link", "dl")
    return [name for name in CORES if name.rpartition("_")[2] in kinds and name != "upli_station"]


def build(
    core: str, settings: Mapping[str, object] | None = None, *, registers: bool = False
) -> Any:
    """The component of ``core``. Each value of ``settings`` may be text, as ``--set`` gives it.

    With ``registers``, its settings, state and counters are on AXI4-Lite.
    """
    found = find(core)
    if registers and core not in manageable():
        raise InputError(f"{core} has no registers; these have: {', '.join(manageable())}")
    component = found.build(core, settings)
    if registers and not hasattr(component, "pages"):
        return importlib.import_module("podlink.soc").Managed(component)
    return component


def check_known(name: str, known: Collection[str], complaint: str) -> None:
    """Raises ``InputError``, with the nearest of the ``known`` names, unless ``name`` is one."""
    if name not in known:
        nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)[0]
        raise InputError(
            f"{complaint} {name!r}; the nearest is {nearest!r}. Known: {', '.join(known)}"
        )


def _field_comments(config_class: type) -> dict[str, str]:
    """The comment that follows each field in the source."""
    classes = [c for c in reversed(config_class.__mro__) if dataclasses.is_dataclass(c)]
    source = "\n".join(inspect.getsource(c) for c in classes)
    return dict(re.findall(r"(?m)^    (\w+): [^#\n]*# (.*)$", source))
