"""The design ``selftest``: seeded packets through the crossbar, checked by the CRC generator."""

import random
import zlib
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import memory, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ETHERNET  # pyright: ignore[reportMissingImports]
from amaranth.lib.wiring import In, Out

from podlink.crossbar import Crossbar, CrossbarConfig
from podlink.lib.config import check_range
from podlink.lib.counters import count
from podlink.lib.crc import Crc, full_latency
from podlink.lib.stream import Stream, fire, first_beat, forward, stalled

from ..design import Design, DesignConfig
from .prbs import prbs
from .verdict import TOTAL_BITS, Verdict

_PACKET_BITS = 3
_PACKETS = 1 << _PACKET_BITS  # from each input to each output, before the script repeats
_LONGEST_BEATS = 16
_FIRST_ROUND_CYCLES = 8192

Script = list[tuple[int, bytes]]
"""What one input sends: each packet with its output."""


@dataclass(frozen=True, kw_only=True)
class SelfTestConfig(DesignConfig):
    ports: int = 2  # of the crossbar; 2 to 16
    width: int = 16  # bits per beat; a power of two from 8 to 512
    buffer_beats: int = 256  # the crossbar's buffer per input; 2 to 32,768
    seed: int = 1  # of the traffic

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "seed", 0, 2**32 - 1)
        _ = self.crossbar

    @property
    def crossbar(self) -> CrossbarConfig:
        return CrossbarConfig(ports=self.ports, width=self.width, buffer_beats=self.buffer_beats)


class _Player(wiring.Component):
    """Sends ``script`` from a ROM, over and over. It leaves a gap while ``pause`` is high."""

    pause: Signal
    o: Stream

    def __init__(self, signature: stream.Signature, script: Script) -> None:
        super().__init__({"pause": In(1), "o": Out(signature)})
        lanes = len(self.o.p.keep)
        self._beats: list[Any] = [
            {
                "data": int.from_bytes(part := packet[at : at + lanes], "little"),
                "keep": (1 << len(part)) - 1,
                "last": at + lanes >= len(packet),
                "dest": dest,
            }
            for dest, packet in script
            for at in range(0, len(packet), lanes)
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        depth = len(self._beats)
        rom = memory.Memory(shape=self.o.payload.shape(), depth=depth, init=self._beats)
        m.submodules.rom = rom
        read: Any = rom.read_port()
        m.d.comb += [read.en.eq(~stalled(self.o)), self.o.payload.eq(read.data)]
        with m.If(read.en):
            m.d.sync += self.o.valid.eq(~self.pause)
            with m.If(~self.pause):
                m.d.sync += read.addr.eq(Mux(read.addr == depth - 1, 0, read.addr + 1))
        return m


class _Checker(wiring.Component):
    """Compares the CRC of each packet with zlib's for the packet that is due from its source.

    So a packet that is damaged, lost, repeated, misrouted or out of order pulses ``wrong``.
    ``arrived`` pulses for each, in its source's bit. ``i`` stalls after ``pause``.
    """

    i: Stream
    pause: Signal
    arrived: Signal
    wrong: Signal

    def __init__(self, signature: stream.Signature, due: list[list[bytes]]) -> None:
        self._crcs = [zlib.crc32(packet) for packets in due for packet in packets]
        members = {"i": In(signature), "pause": In(1), "arrived": Out(len(due)), "wrong": Out(1)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, width = self.i.p, len(self.i.p.data)
        source, first = Signal.like(beat.source), first_beat(m, self.i)
        with m.If(first):
            m.d.sync += source.eq(beat.source)
        m.d.sync += self.i.ready.eq(~self.pause)
        m.submodules.crc = crc = Crc(
            CRC32_ETHERNET, width, latency=full_latency(width), carry=len(source)
        )
        m.d.comb += [
            crc.i.valid.eq(fire(self.i)),
            *(crc.i.p[name].eq(beat[name]) for name in ("data", "keep", "last")),
            crc.i.p.carry.eq(Mux(first, beat.source, source)),
            crc.o.ready.eq(1),
        ]

        m.submodules.rom = rom = memory.Memory(shape=32, depth=len(self._crcs), init=self._crcs)
        expected = rom.read_port()
        due = [Signal(_PACKET_BITS, name=f"due{n}") for n in range(len(self.arrived))]
        m.d.comb += expected.addr.eq(Cat(Array(due)[crc.o.p.carry], crc.o.p.carry))
        ended, checking = crc.o.valid & crc.o.p.last, Signal()
        for n, number in enumerate(due):
            count(m, number, arrived := ended & (crc.o.p.carry == n))
            m.d.sync += self.arrived[n].eq(arrived)
        found = Signal(32, reset_less=True)
        m.d.sync += [checking.eq(ended), found.eq(crc.o.p.crc)]
        m.d.sync += self.wrong.eq(checking & (found != expected.data) | fire(self.i) & beat.bad)
        return m


class SelfTest(Design):
    """Every input of a crossbar sends to every output, with random gaps and stalls."""

    config: SelfTestConfig

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.crossbar = crossbar = Crossbar(config.crossbar)
        scripts = self._scripts()
        noise = prbs(m, 4 * config.ports, config.seed)
        checkers: list[_Checker] = []
        for n, script in enumerate(scripts):
            due = [[packet for dest, packet in each if dest == n] for each in scripts]
            m.submodules[f"player{n}"] = player = _Player(config.crossbar.packets("dest"), script)
            m.submodules[f"checker{n}"] = checker = _Checker(config.crossbar.packets("source"), due)
            forward(m, player.o, crossbar.i[n])
            forward(m, crossbar.o[n], checker.i)
            m.d.comb += player.pause.eq(noise.word_select(2 * n, 2) == 0)
            m.d.comb += checker.pause.eq(noise.word_select(2 * n + 1, 2) == 0)
            checkers.append(checker)

        packets, lately = Signal(TOTAL_BITS), Signal(range(config.ports + 1))
        m.d.sync += lately.eq(sum(checker.arrived.any() for checker in checkers))
        m.d.sync += packets.eq(packets + lately)
        m.submodules.verdict = verdict = Verdict(
            config,
            f"podlink selftest ports={config.ports} width={config.width} seed={config.seed}",
            {"packets": packets},
            flows=config.ports**2,
            first_round=_FIRST_ROUND_CYCLES,
        )
        m.d.sync += self.leds.link.eq(1)
        m.d.comb += [
            verdict.error.eq(Cat(checker.wrong for checker in checkers).any()),
            verdict.progress.eq(Cat(checker.arrived for checker in checkers)),
            self.uart_tx.eq(verdict.tx),
            self.leds.passed.eq(verdict.passed),
            self.leds.failed.eq(verdict.failed),
        ]
        return m

    def _scripts(self) -> list[Script]:
        rng, ports = random.Random(self.config.seed), range(self.config.ports)
        longest = _LONGEST_BEATS * self.config.width // 8
        orders = [rng.sample([*ports] * _PACKETS, len(ports) * _PACKETS) for _ in ports]
        return [[(n, rng.randbytes(rng.randint(1, longest))) for n in order] for order in orders]
