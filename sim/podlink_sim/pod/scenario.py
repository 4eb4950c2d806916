"""A scenario: the pod and the workload of one run. docs/scenarios.md explains each key."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path
from typing import Any

from podlink.crossbar.config import MAX_PORTS
from podlink.lib.config import WIDTHS
from podlink.transport import SCHEDULERS

from .fabrics import FABRICS, EthernetFabric, Fabric
from .rules import BadKeyError, Rule, choice, file, number, optional, whole
from .workload_rules import MAX_COLLECTIVE_BYTES, MAX_TRANSACTIONS, check_workload

FORMAT = 1
"""The version of the scenario and result formats. New keys leave it alone."""

MAX_XPUS = MAX_PORTS
MAX_ENDPOINTS = 4 * MAX_XPUS
MIN_BUFFER_BYTES, MAX_BUFFER_BYTES = 8192, 1 << 18
MAX_OUTSTANDING = 2048
REQUEST_SLOTS = (256, 512, 1024)
MAX_CYCLES = 1_000_000_000

_MAX_CYCLES_PER_BYTE = 80  # on a slower line, the links' own periodic frames would fill it
_DELETABLE_FABRICS = ("ualoe", "ualink")
_PATTERNS = ("uniform", "pair", "exchange", "all-to-all", "incast", "pointer-chase", "trace")
COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all-uneven")
_NEEDS = {  # the keys that have an effect only while another is true
    "link.retry": ("link.replay_bytes", "link.replay_timer_ns", "link.replay_limit"),
    "transport.retransmit": ("transport.retries",),
}


@dataclass(frozen=True, kw_only=True)
class PodKeys:
    fabric: str = choice("esun", FABRICS, later=_DELETABLE_FABRICS)
    xpus: int = whole(4, 2, MAX_XPUS)
    rails: int = whole(1, 1, 16)
    width: int = choice(512, WIDTHS)
    clock_mhz: float = number(1000, 1, 20_000)
    memory_latency_ns: float = number(0, 0, 100_000)
    memory_jitter_ns: float = number(0, 0, 100_000)


@dataclass(frozen=True, kw_only=True)
class LinkKeys:
    gbps: float = number(400, 0.001, 10_000)
    delay_ns: float = number(20, 0, 100_000)
    bit_error_rate: float = number(0.0, 0, 0.01)
    noisy_xpu: int | None = optional(whole(0, 0, MAX_XPUS - 1))
    retry: bool = choice(True, [True, False])
    flow_control: str = choice("credits", ["credits", "pfc", "none"])
    short_gap: bool = choice(False, [False, True])
    ufh_bits: int = choice(16, [16, 32])
    replay_bytes: int = whole(0, 0, 1 << 24)
    replay_timer_ns: float = number(0, 0, 1e9)
    replay_limit: int = whole(8, 1, 254)


@dataclass(frozen=True, kw_only=True)
class SwitchKeys:
    buffer_bytes: int = whole(32768, MIN_BUFFER_BYTES, MAX_BUFFER_BYTES)
    extra_latency_ns: float = number(0, 0, 100_000)
    ecn_bytes: int = whole(0, 0, 1 << 18)
    tiers: int = whole(1, 1, 2)
    leaves: int = whole(2, 2, MAX_PORTS)
    spines: int = whole(0, 0, 36)
    max_mpps: float = number(0, 0, 100_000)
    virtual_pods: int = whole(1, 1, MAX_XPUS)


@dataclass(frozen=True, kw_only=True)
class TransportKeys:
    retransmit: bool = choice(True, [True, False])
    ack: str = choice("operational", ["operational", "delivery"])
    max_commands: int = whole(16, 1, 16)
    scheduler: str = choice("round-robin", SCHEDULERS)
    timeout_ns: float = number(0, 0, 1e9)
    retries: int = whole(0, 0, 7)
    chunk_bytes: int = choice(65536, [1 << n for n in range(8, 25)])


@dataclass(frozen=True, kw_only=True)
class WorkloadKeys:
    pattern: str = choice("uniform", _PATTERNS + COLLECTIVES)
    op: str = choice("write", ["write", "read", "atomic", "mixed"])
    size: int = whole(256, 1, MAX_COLLECTIVE_BYTES)
    count: int = whole(1000, 1, MAX_TRANSACTIONS)
    stride: int = whole(256, 0, 1 << 44)
    load: float = number(1.0, 1e-6, 1)
    outstanding: int = whole(256, 1, MAX_OUTSTANDING)
    holes: float = number(0.0, 0, 1)
    algorithm: str = choice("ring", ["ring", "direct"])
    skew: float = number(1.0, 0, 4)
    trace: Path | None = optional(file())  # noqa: RUF009


@dataclass(frozen=True, kw_only=True)
class OutageKeys:
    xpu: int | None = optional(whole(0, 0, MAX_XPUS - 1))
    rail: int = whole(0, 0, 15)
    down_ns: float = number(0, 0, 1e9)
    up_ns: float | None = optional(number(0, 0, 1e9))
    silent: bool = choice(False, [False, True])


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Every key of a scenario file, by section. A bad value raises ``InputError``."""

    format: int = whole(FORMAT, FORMAT, FORMAT)
    seed: int = whole(1, 0, 2**64 - 1)
    pod: PodKeys = field(default_factory=PodKeys)
    link: LinkKeys = field(default_factory=LinkKeys)
    switch: SwitchKeys = field(default_factory=SwitchKeys)
    transport: TransportKeys = field(default_factory=TransportKeys)
    workload: WorkloadKeys = field(default_factory=WorkloadKeys)
    outage: OutageKeys = field(default_factory=OutageKeys)

    def __post_init__(self) -> None:
        for key, rule in RULES.items():
            rule.check(key, self[key])
        self._check_line_rate()
        self._check_fabric()
        self._check_shape()
        check_workload(self)
        self._check_xpus()
        self._check_outage()
        self.fabric.check(self)

    def __getitem__(self, key: str) -> Any:
        """The value of a key such as ``link.gbps``."""
        return attrgetter(key)(self)

    @property
    def fabric(self) -> Fabric:
        return FABRICS[self.pod.fabric]

    @property
    def width(self) -> int:
        return self.fabric.width or self.pod.width

    def uses(self, key: str) -> bool:
        """Whether the fabric has what ``key`` sets."""
        return key not in self.fabric.ignores

    @property
    def retransmits(self) -> bool:
        chooses = self.uses("transport.retransmit")
        return self.transport.retransmit if chooses else self.fabric.retransmits

    @property
    def is_collective(self) -> bool:
        return self.workload.pattern in COLLECTIVES

    @property
    def spines(self) -> int:
        """Of each rail. By default a leaf has as many links up as down."""
        keys = self.switch
        return 0 if keys.tiers == 1 else keys.spines or self.pod.xpus // keys.leaves

    @property
    def round_trip_delay_ns(self) -> float:
        """The stated delays on the longest path, there and back."""
        switches = 2 * self.switch.tiers - 1
        return 2 * ((switches + 1) * self.link.delay_ns + switches * self.switch.extra_latency_ns)

    @property
    def senders(self) -> range:
        """The XPUs that a generated pattern makes send."""
        xpus = self.pod.xpus
        few = {"pair": range(1), "exchange": range(2), "incast": range(1, xpus)}
        return few.get(self.workload.pattern, range(xpus))

    @property
    def request_slots(self) -> int:
        """Of each endpoint: one of a few sizes, so that a sweep compiles few cores."""
        share = self.workload.outstanding / self.pod.rails
        return next((n for n in REQUEST_SLOTS if share <= n), REQUEST_SLOTS[-1])

    @property
    def wire_bytes(self) -> float:
        """What a wire holds at the line rate, as the mean of a link's two directions."""
        return (self.link.delay_ns + self.switch.extra_latency_ns / 2) * self.link.gbps / 8

    @property
    def ignored(self) -> list[str]:
        """The keys that have no effect with this fabric and workload."""
        unused = {
            "trace": ["op", "size", "count", "stride", "holes"],
            "pointer-chase": ["op", "outstanding", "holes"],
            **{name: ["op", "count", "stride", "load", "holes"] for name in COLLECTIVES},
        }
        writes = self.workload.op in ("write", "mixed")
        names = unused.get(self.workload.pattern, [] if writes else ["holes"])
        if self.workload.trace and self.workload.pattern != "trace":
            names.append("trace")
        switched_off = [
            key
            for switch, keys in _NEEDS.items()
            for key in keys
            if self.uses(switch) and not self[switch] and self.uses(key)
        ]
        unused_here = [f"workload.{name}" for name in names]
        return [*self.fabric.ignores, *switched_off, *unused_here, *self._set_in_vain()]

    def _set_in_vain(self) -> Iterator[str]:
        """Keys that few scenarios use count as ignored only if they are not at their defaults."""
        is_uneven = self.workload.pattern == "all-to-all-uneven"
        for key, default, is_used in (
            ("switch.leaves", SwitchKeys.leaves, self.switch.tiers == 2),
            ("switch.spines", SwitchKeys.spines, self.switch.tiers == 2),
            ("transport.chunk_bytes", TransportKeys.chunk_bytes, self.fabric.posts),
            ("workload.algorithm", WorkloadKeys.algorithm, self.is_collective and not is_uneven),
            ("workload.skew", WorkloadKeys.skew, is_uneven),
        ):
            if self[key] != default and not is_used:
                yield key

    def _check_line_rate(self) -> None:
        gbps, width, clock = self.link.gbps, self.width, self.pod.clock_mhz
        if (needed := round(gbps * 1000 / width, 9)) > clock:
            raise BadKeyError(
                f"link.gbps = {gbps:.10g} is more than {width} bits carry at {clock:.10g} MHz; it "
                f"needs pod.clock_mhz = {needed:.15g}, or else link.gbps can be at most "
                f"{width * clock / 1000:.10g}",
                *("link.gbps", "pod.width", "pod.clock_mhz"),
            )
        if gbps < (least := clock / _MAX_CYCLES_PER_BYTE / 125):
            problem = (
                f"link.gbps must be at least {least:.10g} at {clock:.10g} MHz, not {gbps:.10g}"
            )
            raise BadKeyError(problem, "link.gbps", "pod.clock_mhz")

    def _check_fabric(self) -> None:
        fabric, xpus, pods = self.fabric, self.pod.xpus, self.switch.virtual_pods
        if self.wire_bytes > fabric.most_wire_bytes:
            raise BadKeyError(
                f"link.delay_ns plus half of switch.extra_latency_ns must be at most "
                f"{8 * fabric.most_wire_bytes / self.link.gbps:.10g} for {self.pod.fabric} at "
                f"{self.link.gbps:.10g} Gb/s, not {8 * self.wire_bytes / self.link.gbps:.10g}",
                *("link.delay_ns", "switch.extra_latency_ns", "link.gbps"),
            )
        if pods > xpus and "switch.virtual_pods" not in fabric.ignores:
            problem = f"switch.virtual_pods must be from 1 to {xpus} in this pod, not {pods}"
            raise BadKeyError(problem, "switch.virtual_pods")

    def _check_shape(self) -> None:
        xpus, rails, keys = self.pod.xpus, self.pod.rails, self.switch
        if xpus * rails > MAX_ENDPOINTS:
            problem = f"pod.xpus times pod.rails must be at most {MAX_ENDPOINTS}"
            raise BadKeyError(f"{problem}, not {xpus * rails}", "pod.rails", "pod.xpus")
        if 0 < keys.max_mpps < 1:
            problem = (
                f"switch.max_mpps must be 0 for no limit, or at least 1, not {keys.max_mpps:g}"
            )
            raise BadKeyError(problem, "switch.max_mpps")
        if keys.tiers == 1:
            return
        if not isinstance(self.fabric, EthernetFabric):
            problem = f"switch.tiers must be 1 for {self.pod.fabric}, whose pods have one hop"
            raise BadKeyError(problem, "switch.tiers")
        if xpus % keys.leaves:
            problem = f"switch.leaves must divide pod.xpus = {xpus}, and {keys.leaves} does not"
            raise BadKeyError(problem, "switch.leaves", "pod.xpus")
        if (trunks := keys.leaves * self.spines * rails) > MAX_ENDPOINTS:
            problem = (
                f"switch.leaves times switch.spines and pod.rails must be at most {MAX_ENDPOINTS}"
            )
            raise BadKeyError(f"{problem}, not {trunks}", "switch.spines", "switch.leaves")

    def _check_xpus(self) -> None:
        for key in "link.noisy_xpu", "outage.xpu":
            if self[key] is not None and self[key] >= self.pod.xpus:
                problem = f"{key} must be from 0 to {self.pod.xpus - 1} in this pod"
                raise BadKeyError(f"{problem}, not {self[key]}", key)

    def _check_outage(self) -> None:
        outage = self.outage
        if outage.rail >= self.pod.rails:
            problem = f"outage.rail must be from 0 to {self.pod.rails - 1} in this pod"
            raise BadKeyError(f"{problem}, not {outage.rail}", "outage.rail")
        if outage.xpu is None:
            if outage != OutageKeys():
                problem = "an outage needs outage.xpu, the XPU whose link goes down"
                raise BadKeyError(
                    problem, "outage.down_ns", "outage.up_ns", "outage.silent", "outage.rail"
                )
        elif outage.up_ns is not None and outage.up_ns <= outage.down_ns:
            raise BadKeyError(
                f"outage.up_ns must be later than outage.down_ns = {outage.down_ns:.10g}, not "
                f"{outage.up_ns:.10g}; leave it out for a link that stays down",
                "outage.up_ns",
            )


def _rules(keys: Any, prefix: str = "") -> Iterator[tuple[str, Rule]]:
    for key in fields(keys):
        if "rule" in key.metadata:
            yield prefix + key.name, key.metadata["rule"]
        else:
            yield from _rules(key.type, f"{key.name}.")


RULES = dict(_rules(Scenario))
"""The rule of every key, by its full name."""

SECTIONS: dict[str, Any] = {key.name: key.type for key in fields(Scenario) if not key.metadata}
