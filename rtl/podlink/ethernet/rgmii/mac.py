"""The RGMII MAC, joined up from its parts."""

from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import ClockDomain, ClockSignal, DomainRenamer, Module, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import ResetSynchronizer
from amaranth.lib.wiring import In, Out

from ...lib.config import WIDTHS, check_choice
from ...lib.counters import count, counter_layout
from ...lib.crossing import EventCrossing, PacketCrossing
from ...lib.stream import Stream, beat_layout, forward, packets
from .format import RgmiiCycle
from .receiver import Faults, Receiver
from .transmitter import Transmitter


@dataclass(frozen=True, kw_only=True)
class RgmiiMacConfig:
    width: int = 64  # bits per beat on the link's side: 64, 128, 256 or 512

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)


class RgmiiMac(wiring.Component):
    """Joins an Ethernet link's PHY streams to RGMII, at 1 Gb/s and full duplex.

    ``i`` and ``o`` carry frames through their FCS, which is the link's business. ``tx`` and ``rx``
    face DDR registers on ``tx_clk`` and ``rx_clk``, both of 125 MHz. All else is in ``sync``.

    A frame is cut through, so ``i`` must keep up with the wire from its first beat to its last.
    The link does, if its clock carries at least 1 Gb/s. Throughput: the line rate each way.
    Reset: it reaches the other two domains at once, and they leave it as their clocks run.
    Drops: frames with a broken preamble, and those that ``sync`` is too slow to take.
    """

    COUNTERS: ClassVar = {
        "bad_mac_starved": "frames sent with an error mark, and cut, because `i` fell behind",
        "bad_mac_error": "frames received with an error mark (RX_ER), and passed on as bad",
        "bad_mac_overflow": "frames received, cut and marked bad because the clock is too slow",
        "drop_mac_overflow": "frames dropped whole for that reason, or as a reset was ending",
        "drop_mac_preamble": "frames with a damaged preamble, no delimiter, or nothing behind it",
    }
    CLOCKED_BY: ClassVar = {"tx_clk": ("tx_clk", "tx"), "rx_clk": ("rx_clk", "rx")}

    i: Stream
    o: Stream
    tx_clk: Signal
    tx: Any
    rx_clk: Signal
    rx: Any
    counters: Any

    def __init__(self, config: RgmiiMacConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(packets(config.width)),
                "o": Out(packets(config.width, always_ready=True)),
                "tx_clk": In(1),
                "tx": Out(RgmiiCycle),
                "rx_clk": In(1),
                "rx": In(RgmiiCycle),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, clock in (("tx", self.tx_clk), ("rx", self.rx_clk)):
            m.domains += ClockDomain(name, local=True)
            m.d.comb += ClockSignal(name).eq(clock)
            m.submodules[f"{name}_reset"] = ResetSynchronizer(ResetSignal(), domain=name)
        self._transmit(m)
        self._receive(m)
        return m

    def _transmit(self, m: Module) -> None:
        width = self.config.width
        transmitter = Transmitter(width)
        m.submodules.transmitter = DomainRenamer("tx")(transmitter)
        m.submodules.tx_frames = frames = PacketCrossing(
            beat_layout(width), i_domain="sync", o_domain="tx"
        )
        m.submodules.tx_faults = faults = EventCrossing(1, i_domain="tx", o_domain="sync")
        forward(m, self.i, frames.i)
        forward(m, frames.o, transmitter.i)
        m.d.comb += [self.tx.eq(transmitter.wires), faults.i.eq(transmitter.starved)]
        count(m, self.counters.bad_mac_starved, faults.o)

    def _receive(self, m: Module) -> None:
        width, kinds = self.config.width, Faults.as_shape()
        receiver = Receiver(width)
        m.submodules.receiver = DomainRenamer("rx")(receiver)
        m.submodules.rx_frames = frames = PacketCrossing(
            beat_layout(width), i_domain="rx", o_domain="sync"
        )
        m.submodules.rx_faults = faults = EventCrossing(kinds.size, i_domain="rx", o_domain="sync")
        forward(m, receiver.o, frames.i)
        forward(m, frames.o, self.o)
        m.d.comb += [receiver.wires.eq(self.rx), faults.i.eq(receiver.faults)]
        for name, field in kinds:
            count(m, self.counters[name], faults.o[field.offset])
