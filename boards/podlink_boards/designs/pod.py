"""Three XPUs round an ESUN switch, on one chip."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Module
from amaranth.lib import wiring

from podlink.esun import LinkedSwitch, LinkedSwitchConfig
from podlink.lib.config import check_power_of_two
from podlink.lib.stream import Stream, forward
from podlink.memory import MemoryTarget, MemoryTargetConfig
from podlink.memory.traffic import TrafficGenerator, TrafficGeneratorConfig
from podlink.suet import SuetEndpointConfig, SuetPort, SuetPortConfig
from podlink.suet.encapsulation import largest_frame_bytes

from ..console import Console
from ..design import Design, DesignConfig

XPUS = 3
_ACK_BYTES = 64
_FCS_STAGES = 2  # the fewest, and so the smallest

# The counters that the console shows, and how many of their bits. The rest are optimised away.
_PORT_COUNTERS = {"requests_sent": 24, "bad_fcs": 8, "failed_by_timeout": 8}
_MEMORY_COUNTERS = {"served": 24}
_SWITCH_COUNTERS = {"bad_fcs": 8, "drop_overflow": 8}


@dataclass(frozen=True, kw_only=True)
class PodConfig(DesignConfig):
    width: int = 64  # datapath bits: 64, 128, 256 or 512
    outstanding: int = 8  # transactions in flight from each XPU; a power of two from 4 to 256
    max_commands: int = 4  # per request packet
    flow_control: str = "none"  # buffers then hold all that is in flight; "credits" is larger
    buffer_bytes: int = 8192  # for each class, at each end of each link
    scheduler: str = "round-robin"  # or "weighted", "oldest-first", or a plugin's name

    def __post_init__(self) -> None:
        super().__post_init__()
        check_power_of_two(self, "outstanding", 4, 256)
        _ = self.port, self.switch  # which check the rest
        # At worst, all that two XPUs have in flight meets in one buffer, a command to a frame.
        frame = largest_frame_bytes(self.port, 1) + _ACK_BYTES + 2 * self.width // 8
        needed = (XPUS - 1) * self.outstanding * frame
        if self.flow_control == "none" and self.buffer_bytes < needed:
            raise ValueError(
                f"buffer_bytes must be at least {needed} for outstanding = {self.outstanding} "
                f"without credits, not {self.buffer_bytes}"
            )

    @property
    def port(self) -> SuetPortConfig:
        endpoint = SuetEndpointConfig(width=self.width, max_commands=self.max_commands)
        return SuetPortConfig(
            width=self.width,
            peers=XPUS,
            request_slots=self.outstanding,
            response_slots=max(16, self.outstanding),
            max_commands=self.max_commands,
            max_frame_bytes=largest_frame_bytes(endpoint, self.max_commands),
            buffer_bytes=self.buffer_bytes,
            peer_buffer_bytes=self.buffer_bytes,
            flow_control=self.flow_control,
            fcs_stages=_FCS_STAGES,
            scheduler=self.scheduler,
        )

    @property
    def switch(self) -> LinkedSwitchConfig:
        return LinkedSwitchConfig(
            ports=XPUS,
            width=self.width,
            table_entries=16,
            lookup_cycles=4,
            max_frame_bytes=self.port.max_frame_bytes,
            buffer_bytes=self.buffer_bytes,
            peer_buffer_bytes=self.buffer_bytes,
            flow_control=self.flow_control,
            fcs_stages=_FCS_STAGES,
        )

    @property
    def traffic(self) -> TrafficGeneratorConfig:
        return TrafficGeneratorConfig(width=self.width, xpus=XPUS, outstanding=self.outstanding)

    @property
    def memory(self) -> MemoryTargetConfig:
        size = self.traffic.memory_bytes
        return MemoryTargetConfig(width=self.width, size_bytes=size, atomics="bitwise")


class Pod(Design):
    """Each XPU is a traffic generator and a memory on a SUE-T port. Wires stand for the cables."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.switch = switch = LinkedSwitch(config.switch)
        generators, links_up, counters = [], [], {}
        for n in range(XPUS):
            m.submodules[f"port{n}"] = port = SuetPort(config.port)
            m.submodules[f"memory{n}"] = memory = MemoryTarget(config.memory)
            m.submodules[f"generator{n}"] = generator = TrafficGenerator(config.traffic)
            m.d.comb += [port.xpu.eq(n), generator.xpu.eq(n)]
            forward(m, generator.req_o, port.req_i)
            forward(m, port.rsp_o, generator.rsp_i)
            forward(m, port.req_o, memory.req_i)
            forward(m, memory.rsp_o, port.rsp_i)
            _cable(m, port.phy_o, switch.phy_i[n])
            _cable(m, port.ctl_o, switch.ctl_i[n])
            _cable(m, switch.phy_o[n], port.phy_i)
            _cable(m, switch.ctl_o[n], port.ctl_i)

            generators.append(generator)
            links_up += [port.up, switch.up[n]]
            counters[f"port{n}"] = _shown(port.counters, _PORT_COUNTERS)
            counters[f"memory{n}"] = _shown(memory.counters, _MEMORY_COUNTERS)
            counters[f"switch{n}"] = _shown(switch.counters[n], _SWITCH_COUNTERS)

        m.submodules.console = console = Console(
            config, name="pod", width=config.width, xpus=range(XPUS), counters=counters
        )
        for control, generator in zip(console.control, generators, strict=True):
            wiring.connect(m, control, generator.control)
        m.d.sync += console.ready.eq(Cat(links_up).all())
        m.d.comb += [
            console.rx.eq(self.uart_rx),
            self.uart_tx.eq(console.tx),
            self.leds.passed.eq(console.passed),
            self.leds.failed.eq(console.failed),
            self.leds.link.eq(console.ready),
        ]
        return m


def _cable(m: Module, source: Stream, sink: Stream) -> None:
    """Carries a beat in every cycle, with no preamble, gap or delay."""
    m.d.comb += [source.ready.eq(1), sink.valid.eq(source.valid), sink.payload.eq(source.payload)]


def _shown(counters: Any, bits: dict[str, int]) -> dict[str, Any]:
    return {name: counters[name][:count] for name, count in bits.items()}
