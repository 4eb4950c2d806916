"""Judges each packet that arrives, whatever its channel."""

from typing import Any, ClassVar

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..esun.encapsulations import field
from ..esun.station import is_from_peer, sender_of
from ..lib.bits import at_most, count_low_ones, named, reverse_bytes, view
from ..lib.counters import count_first, counter_layout
from ..lib.crc_check import CrcCheck
from ..lib.stage import stage
from ..lib.stream import Stream, first_beat, packets
from ..memory.port import PEER_BITS
from . import wire
from .config import SueEndpointConfig

_CRC_CYCLES = 4


def arrivals(config: SueEndpointConfig) -> stream.Signature:
    """The beats of a packet. ``vc`` holds for all of them, and ``facts`` count on the last."""
    beat = {"data": config.width, "last": 1, "vc": 3, "sound": 1, "facts": facts_layout(config)}
    return stream.Signature(data.StructLayout(beat), always_ready=True)


def facts_layout(config: SueEndpointConfig) -> data.StructLayout:
    """What a packet says of itself."""
    facts: dict[str, Any] = {
        "peer": config.peer_bits,
        "length": range(config.pdu_bytes + 1),  # of the commands and their padding
        "has_commands": 1,
    }
    if not config.lite:
        facts |= {"op": wire.Feedback, "retx": 1, "npsn": wire.PSN_BITS, "apsn": wire.PSN_BITS}
    return data.StructLayout(facts)


class Receiver(wiring.Component):
    """Passes every packet on, and says with its last beat whether it is ``sound``.

    A sound packet is undamaged, from a peer to this XPU, and in this XPU's partition.

    Latency: 5 cycles, or 1 for SUE Lite. Throughput: 1 beat per cycle; it never stalls.
    """

    COUNTERS: ClassVar = {
        "drop_damaged": "Packets with a bad FCS",
        "drop_crc": "Packets with a good FCS and a wrong R-CRC",
        "drop_misaddressed": "Packets for another XPU, or from an address that is no peer's",
        "drop_malformed": "Packets of a wrong size, version or op, or with a wrong XPU or channel",
        "drop_partition": "Packets from another partition",
    }

    xpu: Signal
    partition: Signal
    i: Stream
    o: Stream
    counters: Any

    def __init__(self, config: SueEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "xpu": In(PEER_BITS),
                "partition": In(wire.PARTITION_BITS),
                "i": In(packets(config.width, header=config.network.record)),
                "o": Out(arrivals(config)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, beat = self.config, self.i.payload
        m.d.comb += self.i.ready.eq(1)
        vc, facts, faults = self._read(m)
        now = stage(m, "read", True, self.i.valid, data=beat.data, last=beat.last, bad=beat.bad)
        notes = {"vc": vc, "facts": facts, "faults": faults}
        notes |= {"data": now.data, "last": now.last, "bad": now.bad}
        crc_failed: Any = 0
        if not config.lite:
            crc_failed = self._check_crc(m)
            for n in range(_CRC_CYCLES):
                now = stage(m, f"checking{n}", True, now.valid, **notes)
                notes = {name: getattr(now, name) for name in notes}

        faults = notes["faults"]
        causes = {
            "drop_damaged": notes["bad"],
            "drop_crc": crc_failed,
            **{name: faults[name] for name, _ in faults.shape()},
        }
        count_first(m, self.counters, now.valid & notes["last"], causes)
        m.d.comb += [
            self.o.valid.eq(now.valid),
            *(self.o.p[name].eq(notes[name]) for name in ("data", "last", "vc", "facts")),
            self.o.p.sound.eq(~(notes["bad"] | crc_failed | faults.as_value().any())),
        ]
        return m

    def _read(self, m: Module) -> tuple[Signal, Any, Any]:
        """The packet's channel, facts and faults, as far as the beat before this shows them."""
        config, beat, header = self.config, self.i.payload, self.i.p.header
        first = first_beat(m, self.i)
        vc = Signal(3, reset_less=True)
        facts = view(facts_layout(config), reset_less=True)
        names = ("drop_misaddressed", "drop_malformed", "drop_partition")
        faults = view(data.StructLayout(dict.fromkeys(names, 1)), reset_less=True)

        cos, source = field(header, config.network.cos)[:3], sender_of(config, header)
        is_wrong, is_foreign = ~at_most(cos, config.channels - 1), Const(0)
        if not config.lite:
            rh = view(wire.ReliabilityHeader)
            m.d.comb += rh.eq(reverse_bytes(beat.data[: 8 * wire.HEADER_BYTES]))
            is_wrong |= (rh.version != 0) | rh.op.as_value().all()
            is_wrong |= (rh.vc != cos) | (rh.xpu != source[: wire.XPU_BITS])
            is_foreign = rh.partition != self.partition
            with m.If(self.i.valid & first):
                m.d.sync += [facts[name].eq(rh[name]) for name in ("op", "retx", "npsn", "apsn")]

        earlier = Signal(range(2 * config.pdu_bytes))  # bytes; stops once it is past the limit
        total = named(m, earlier + count_low_ones(beat.keep))
        overhead = config.header_bytes + config.trailer_bytes
        fits = at_most(total, config.pdu_bytes) & ~at_most(total, overhead + wire.WORD_BYTES - 1)
        row, lane = divmod(config.header_bytes, config.lanes)
        with m.If(self.i.valid):
            m.d.sync += [
                earlier.eq(Mux(beat.last, 0, earlier + Mux(earlier[-1], 0, config.lanes))),
                facts.length.eq(total - overhead),
                faults.drop_malformed.eq(
                    Mux(first, is_wrong, faults.drop_malformed) | beat.last & ~fits
                ),
            ]
            with m.If(earlier == row * config.lanes):
                m.d.sync += facts.has_commands.eq(beat.data[8 * lane :][:16].any())
            with m.If(first):
                m.d.sync += [
                    vc.eq(cos),
                    facts.peer.eq(source),
                    faults.drop_misaddressed.eq(~is_from_peer(config, header, self.xpu)),
                    faults.drop_partition.eq(is_foreign),
                ]
        return vc, facts, faults

    def _check_crc(self, m: Module) -> Value:
        """Whether the R-CRC was wrong, in the cycle in which the last beat is on ``o``."""
        m.submodules.crc = crc = CrcCheck(self.config.width, 1, prefix_bytes=0, recovers=False)
        failed = Signal(reset_less=True)
        m.d.comb += crc.i.valid.eq(self.i.valid)
        m.d.comb += [crc.i.p[name].eq(self.i.p[name]) for name in ("data", "keep", "last")]
        m.d.sync += failed.eq(crc.o.p.failed)
        return failed
