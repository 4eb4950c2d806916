"""What lies between sequencing and the link, with drivers that speak in the codecs' packets."""

import random

from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.esun import EsunEngine
from podlink.lib.counters import counter_layout, gather
from podlink.lib.fifo import Fifo
from podlink.lib.stream import fire, forward, packets
from podlink.suet.composer import Composer
from podlink.suet.decoders import RequestUnpacker, ResponseUnpacker
from podlink.suet.encapsulation import Decapsulator, Encapsulator
from podlink.suet.records import Answer, arrival_layout
from podlink.suet.wire import NextHeader, PacketType
from podlink_sim.cocotb import PacketSink, PacketSource, bench_parameters, start
from podlink_sim.cocotb.handshake import Handshake
from podlink_sim.codecs import AckPacket, NackPacket, RequestPacket


class WirePath(wiring.Component):
    """The records travel as plain bits. ``arrival`` and ``entry`` have a stream for each class."""

    def __init__(self, config):
        self.config = config
        self.composer = Composer(config)
        self.unpackers = RequestUnpacker(config), ResponseUnpacker(config)
        part = self.composer.i.payload.shape().size + config.width
        super().__init__(
            {
                "xpu": In(14),
                "part_i": In(stream.Signature(part)),
                "frame_o": Out(packets(config.width, cls=1)),
                "frame_i": In(packets(config.width)),
                "arrival_o": Out(stream.Signature(arrival_layout(config).size)).array(2),
                "entry_o": Out(stream.Signature(128)).array(2),
                "damaged": Out(8),
                "counters": Out(counter_layout(Decapsulator.COUNTERS)),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.composer = composer = self.composer
        m.submodules.encapsulator = encapsulator = Encapsulator(self.config)
        m.submodules.engine = engine = EsunEngine(self.config.engine())
        m.submodules.decapsulator = decapsulator = Decapsulator(self.config)
        forward(m, self.part_i, composer.i)
        forward(m, composer.o, encapsulator.i)
        forward(m, encapsulator.o, engine.payload_i)
        forward(m, engine.frame_o, self.frame_o)
        forward(m, self.frame_i, engine.frame_i)
        forward(m, engine.payload_o, decapsulator.i)
        gather(m, self.counters, decapsulator)
        word = Signal(self.config.width)
        with m.If(fire(self.part_i)):
            m.d.sync += word.eq(self.part_i.payload[-len(word) :])
        m.d.comb += [composer.data.eq(word), encapsulator.xpu.eq(self.xpu)]
        m.d.comb += decapsulator.xpu.eq(self.xpu)
        for cls, unpacker in enumerate(self.unpackers):
            verdicts = Fifo(unpacker.verdict.payload.shape(), 4)
            m.submodules += [unpacker, verdicts]
            forward(m, decapsulator.o[cls], unpacker.i)
            forward(m, decapsulator.verdict[cls], verdicts.i)
            forward(m, verdicts.o, unpacker.verdict)
            forward(m, unpacker.arrival, self.arrival_o[cls])
            forward(m, unpacker.o, self.entry_o[cls])
        m.d.sync += self.damaged.eq(self.damaged + sum(each.damaged for each in self.unpackers))
        return m


def header_of(packet):
    """The fields of the header record that stand for a packet, without ``rev_cack``."""
    header = {"spdcid": packet.spdcid, "dpdcid": packet.dpdcid}
    if isinstance(packet, RequestPacket):
        flags = {"retx": packet.retx, "ack_wanted": packet.ar, "syn": packet.syn}
        return header | {
            "type": PacketType.REQUEST,
            "next_header": NextHeader.COMMANDS,
            "flags": {"request": flags | {"has_ack": packet.rev_cack is not None}},
            "psn": packet.psn,
            "offset": packet.clear_offset,
        }
    flags = {"congested": packet.ecn_echo, "retx": packet.retx_echo}
    if isinstance(packet, NackPacket):
        return header | {
            "type": PacketType.NACK,
            "flags": {"ack": flags},
            "psn": packet.nack_psn,
            "offset": packet.code << 8,
            "expected": packet.expected_psn,
        }
    return header | {
        "type": PacketType.ACK,
        "next_header": NextHeader.RESPONSES if packet.responses else NextHeader.NONE,
        "flags": {"ack": flags | {"please_clear": packet.please_clear}},
        "psn": packet.cack_psn,
        "offset": packet.ack_offset,
    }


def _entries(packet):
    """The packer's control bits and the data of each command or response."""
    if isinstance(packet, RequestPacket):
        for each in packet.commands:
            block, first = divmod(each.address, 256)
            ticket = {"start": first, "size": each.length}
            yield {"request": {"opcode": each.opcode, "block": block, "ticket": ticket}}, each.data
    elif isinstance(packet, AckPacket) and packet.responses:
        for each in packet.responses:
            yield {"response": {"answer": Answer.RESPONSES, "code": each.code}}, each.data
    elif isinstance(packet, AckPacket):
        yield {"response": {"answer": Answer.BARE_ACK}}, b""
    else:
        yield {"response": {"answer": Answer.NACK, "psn": packet.expected_psn}}, b""


class Bench:
    def __init__(self, dut, stall):
        self.dut, self.config = dut, bench_parameters()
        self.parts = Handshake(dut, "s_part", dut.clk, stall, None)
        self.parts.rest()
        self.sink = PacketSink(dut, "m_frame", stall=stall)
        self.source = PacketSource(dut, "s_frame", stall=stall)
        self._part = Composer(self.config).i.payload.shape()
        self._arrivals, self._entries = (
            [Handshake(dut, f"m{cls:02}_{name}", dut.clk, stall, None) for cls in (0, 1)]
            for name in ("arrival", "entry")
        )

    @classmethod
    async def start(cls, dut, xpu, stall=0.0):
        bench = cls(dut, stall)
        dut.xpu.value = xpu
        for each in bench._arrivals + bench._entries:
            each.ready.value = 0
        await start(dut)
        return bench

    async def send(self, peer, label, packet):
        """Gives the composer a packet. Its header is noise but on the first beat."""
        lanes, entries = self.config.lanes, list(_entries(packet))
        header = header_of(packet) | {"rev_cack": getattr(packet, "rev_cack", None) or 0}
        for index, (control, data) in enumerate(entries):
            place = {"peer": peer, "cls": "response" in control}
            place |= {"first": index == 0, "last": index == len(entries) - 1}
            for at in range(0, len(data) or 1, lanes):
                chunk = data[at : at + lanes]
                beat = {"place": place, "control": control, "size": len(data), "count": len(chunk)}
                beat |= {"head": at == 0, "tail": at + lanes >= len(data)}
                part = self._part.const({"beat": beat, "header": header, "flow_label": label})
                word = int.from_bytes(chunk.ljust(lanes, b"\xff"), "little")
                await self.parts.put({"tdata": part.as_bits() | word << self._part.size})
                header = {"type": random.getrandbits(5), "psn": random.getrandbits(32)}
        self.parts.rest()

    async def receive(self, cls, count):
        """The next arrival of a class, and ``count`` entries."""
        unpacker = (RequestUnpacker, ResponseUnpacker)[cls]
        layout = unpacker.entry_signature().members["payload"].shape
        arrival = arrival_layout(self.config).from_bits(await self._take(self._arrivals[cls]))
        entries = [layout.from_bits(await self._take(self._entries[cls])) for _ in range(count)]
        return arrival, [each.entry for each in entries]

    @staticmethod
    async def _take(handshake):
        beat = await handshake.take()
        handshake.ready.value = 0
        return beat["tdata"]
