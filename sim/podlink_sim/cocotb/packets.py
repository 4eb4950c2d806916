"""A source and a sink for the packet streams of exported cores.

They take their bus, queue and reset handling from cocotbext-axi. Its own source and sink work on
the same ports, but know no sideband fields, and the sink reads the bus once for every byte lane.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cocotbext.axi import AxiStreamBus
from cocotbext.axi.axis import AxiStreamBase

from .handshake import Beat, Handshake, Stalling, now_ns

_FRAMING = ("tdata", "tkeep", "tlast", "tuser")


@dataclass(frozen=True)
class Packet:
    """A packet on a stream. The times take no part in comparisons."""

    data: bytes
    bad: bool = False  # ``tuser`` on the last beat
    sideband: Mapping[str, int] = field(default_factory=dict)  # by port: ``tdest``, ``cls``, ...
    start: int = field(default=0, compare=False)  # when its first beat was taken, in ns
    end: int = field(default=0, compare=False)  # when its last beat was taken, in ns


class _PacketPort(AxiStreamBase, Stalling):
    def __init__(
        self, dut: Any, prefix: str, clock: Any, reset: Any, stall: float, seed: int | None
    ) -> None:
        clock = dut.clk if clock is None else clock
        self.handshake = Handshake(dut, prefix, clock, stall, seed)
        logging.getLogger(f"cocotb.{dut._name}.{prefix}").setLevel(logging.WARNING)
        bus = AxiStreamBus.from_prefix(dut, prefix)
        super().__init__(bus, clock, getattr(dut, "rst", None) if reset is None else reset)

    def clear(self) -> None:
        """Forgets the queued packets."""
        while not self.queue.empty():
            self.queue.get_nowait()

    def _handle_reset(self, state: bool) -> None:
        if state:
            self.clear()
        super()._handle_reset(state)


class PacketSource(_PacketPort):
    """Sends packets on the input stream ``prefix``, such as ``"s_axis"``.

    It leaves a gap before a beat with probability ``stall``. Whatever the stream's rules leave
    open carries noise: gaps, unused lanes and, unless ``hold_sideband`` is set, the sideband after
    the first beat and ``tuser`` before the last. ``sent`` lists the packets that have left, with
    their times. A reset forgets the queue and the packet under way.
    """

    def __init__(
        self,
        dut: Any,
        prefix: str,
        *,
        stall: float = 0.0,
        seed: int | None = None,
        hold_sideband: bool = False,
        clock: Any = None,
        reset: Any = None,
    ) -> None:
        super().__init__(dut, prefix, clock, reset, stall, seed)
        self.hold_sideband = hold_sideband
        self.sent: list[Packet] = []
        self.handshake.rest()

    def send(self, packet: Packet | bytes, **sideband: int) -> None:
        """Queues a packet. Keywords add to its sideband; fields that are not given are 0."""
        packet = packet if isinstance(packet, Packet) else Packet(bytes(packet))
        if not packet.data:
            raise ValueError("a packet has at least one byte")
        self.queue.put_nowait(replace(packet, sideband={**packet.sideband, **sideband}))
        self.idle_event.clear()

    async def wait(self) -> None:
        """Returns once every queued packet has left."""
        await self.idle_event.wait()

    def _handle_reset(self, state: bool) -> None:
        super()._handle_reset(state)
        if state:
            self.handshake.rest()

    async def _run(self) -> None:
        while True:
            if self.queue.empty():
                self.handshake.rest()
                self.idle_event.set()
            packet = await self.queue.get()
            times = []
            for beat in self._beats(packet):
                await self.handshake.put(beat)
                times.append(now_ns())
            self.sent.append(replace(packet, start=times[0], end=times[-1]))

    def _beats(self, packet: Packet) -> Iterator[Beat]:
        lanes, pins, noise = self.byte_lanes, self.handshake.pins, self.handshake.random
        sideband = packet.sideband
        for offset in range(0, len(packet.data), lanes):
            chunk = packet.data[offset : offset + lanes]
            last = offset + lanes >= len(packet.data)
            framing = {
                "tdata": int.from_bytes(chunk + noise.randbytes(lanes - len(chunk)), "little"),
                "tkeep": (1 << len(chunk)) - 1,
                "tlast": last,
                "tuser": packet.bad if last else not self.hold_sideband and noise.getrandbits(1),
            }
            yield {**sideband, **{name: int(framing[name]) for name in _FRAMING if name in pins}}
            if not self.hold_sideband:
                sideband = {name: noise.getrandbits(len(pin)) for name, pin in pins.items()}


class PacketSink(_PacketPort):
    """Receives packets from the output stream ``prefix``, such as ``"m_axis"``.

    It lowers ``tready``, if the stream has one, with probability ``stall``; a ``passive`` sink
    only watches. It fails the test if an offered beat changes or is withdrawn, or if ``tkeep`` is
    not all ones, or on a last beat a run of ones from bit 0. A reset forgets what it received.
    """

    def __init__(
        self,
        dut: Any,
        prefix: str,
        *,
        stall: float = 0.0,
        seed: int | None = None,
        passive: bool = False,
        clock: Any = None,
        reset: Any = None,
    ) -> None:
        self.passive = passive
        super().__init__(dut, prefix, clock, reset, stall, seed)

    async def recv(self) -> Packet:
        """The next packet, once it has arrived."""
        return await self.queue.get()

    def drain(self) -> list[Packet]:
        """Removes and returns all the packets that have arrived."""
        return [self.queue.get_nowait() for _ in range(self.count())]

    async def _run(self) -> None:
        data, sideband, start = b"", {}, 0
        while True:
            beat = await self.handshake.take(drive_ready=not self.passive)
            assert beat is not None
            if not data:
                start = now_ns()
                sideband = {name: value for name, value in beat.items() if name not in _FRAMING}
            data += self._kept_bytes(beat)
            if beat.get("tlast", 1):
                bad = bool(beat.get("tuser"))
                self.queue.put_nowait(Packet(data, bad, sideband, start, now_ns()))
                data = b""

    def _kept_bytes(self, beat: Beat) -> bytes:
        full = (1 << self.byte_lanes) - 1
        keep = beat.get("tkeep", full)
        legal = keep == full or (beat.get("tlast", 1) and keep and not keep & (keep + 1))
        assert legal, f"{self.handshake.name}: tkeep is {keep:#x} with tlast {beat.get('tlast')}"
        return beat["tdata"].to_bytes(self.byte_lanes, "little")[: keep.bit_length()]
