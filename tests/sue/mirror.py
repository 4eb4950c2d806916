"""A network that returns each frame to its port, as if the peer that it was for had sent it.

So one port plays both ends of every connection. Each frame is decoded on the way, and must be the
very bytes that the codec makes of it.
"""

import random
from dataclasses import dataclass, replace

import cocotb
from cocotb.triggers import ClockCycles, ReadOnly, RisingEdge

from podlink_sim.cocotb import PacketSink, PacketSource, bench_parameters, start
from podlink_sim.cocotb.handshake import Handshake
from podlink_sim.codecs import (
    EsunFrame,
    EsunHeader,
    SueLiteFrame,
    SueOp,
    SuePacket,
    UdpFrame,
    UfhFrame,
    append_fcs,
    sue_in,
    with_sue,
)

XPU, PARTITION = 2, 0x2A5
_MAC, _IP = 0x02_00_00_00_00_00, 0x0A_00_00_00


@dataclass(frozen=True)
class Seen:
    """A packet to or from ``peer``. In SUE Lite only its ``vc`` and ``commands`` count."""

    peer: int
    packet: SuePacket
    cycle: int = 0


class Mirror:
    """``fate`` says for each packet how often it comes back. ``seen`` lists them all."""

    def __init__(self, dut, stall):
        self.dut, self.config = dut, bench_parameters()
        self.source = PacketSource(dut, "s_phy", hold_sideband=True)
        self.sink = PacketSink(dut, "m_phy", stall=stall)
        self.fate = lambda seen: 1
        self.seen = []

    @classmethod
    async def start(cls, dut, *, stall=0.0, **inputs):
        mirror = cls(dut, stall)
        idle = [name for name in dir(dut) if name[0] == "s" and name.endswith("_tvalid")]
        zeros = ["timeout", "deadline", "retries", "command_limit", "phy_down", *idle]
        values = dict.fromkeys(zeros, 0) | {"xpu": XPU, "partition": PARTITION, "m_ctl_tready": 1}
        for name, value in (values | inputs).items():
            if hasattr(dut, name):
                getattr(dut, name).value = value
        await start(dut)
        cocotb.start_soon(mirror._return_frames())
        cocotb.start_soon(mirror._return_ordered_sets())
        await RisingEdge(dut.up)
        return mirror

    def frame(self, packet, *, source, destination=XPU, vc=None):
        """The frame of a packet or of any bytes, without its FCS."""
        config, name = self.config, self.config.network.name
        vc = packet.vc if vc is None else vc
        tci = vc << 13 | config.vlan if config.tagged else None
        ends = {"source": source, "destination": destination}
        if config.lite and isinstance(packet, bytes):
            return UfhFrame(bits=16, dscp=vc, ethertype=0x88B6, payload=packet, **ends).encode()
        if config.lite:
            return SueLiteFrame(vc=vc, commands=packet.commands, tci=tci, **ends).encode()
        if name == "esun":
            header = EsunHeader(cos=vc, flow_label=vc)
            carrier = EsunFrame(header=header, tci=tci, **{k: _MAC + v for k, v in ends.items()})
        elif name == "udp":
            addresses = {f"{k}_mac": _MAC + v for k, v in ends.items()}
            addresses |= {k: _IP + v for k, v in ends.items()}
            carrier = UdpFrame(dscp=vc, source_port=0xC000 + vc, tci=tci, **addresses)
        else:
            carrier = UfhFrame(bits=int(name[3:]), dscp=vc, tci=tci, **ends)
        return with_sue(carrier, packet).encode()

    def inject(self, frame, *, damaged=False):
        whole = append_fcs(frame.ljust(60, b"\0"))
        self.source.send(whole[:-1] + bytes([whole[-1] ^ damaged]))

    def deliver(self, peer, **fields):
        """Makes ``peer`` send a packet."""
        packet = SuePacket(**{"xpu": peer, "partition": PARTITION} | fields)
        self.inject(self.frame(packet, source=peer))

    async def connect(self, peer, first_psn):
        port = Handshake(self.dut, "s_connect", self.dut.clk, 0.0, None)
        await port.put({"peer": peer, "first_psn": first_psn})
        port.rest()
        await self.wait(2)
        await self.until(lambda: self.dut.s_connect_tready.value)

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    async def until(self, condition):
        while not condition():
            await self.wait(20)

    def counts(self, *prefixes):
        """The counters that have moved, of those whose names begin so."""
        names = [name[9:] for name in dir(self.dut) if name.startswith("counters_")]
        found = {name: self.count(name) for name in names if name.startswith(prefixes)}
        return {name: value for name, value in found.items() if value}

    def count(self, name):
        return int(getattr(self.dut, f"counters_{name}").value)

    def lose(self, share):
        self.fate = lambda seen: int(random.random() >= share)

    def _decode(self, frame):
        if self.config.lite:
            lite = SueLiteFrame.decode(frame)
            return lite.destination, SuePacket(xpu=XPU, vc=lite.vc, commands=lite.commands)
        kind = {"esun": EsunFrame, "udp": UdpFrame}.get(self.config.network.name, UfhFrame)
        carrier = kind.decode(frame)
        packet = sue_in(carrier)
        assert (packet.xpu, packet.partition) == (XPU, PARTITION)
        assert packet.op != SueOp.UNUSED or self.count("peer_restarts")
        return carrier.destination & 0x3FFF, packet

    async def _return_frames(self):
        while True:
            sent = await self.sink.recv()
            if sent.data[12:14] == b"\x88\x08":
                self.source.send(sent.data)
                continue
            peer, packet = self._decode(sent.data[:-4])
            again = self.frame(packet, source=XPU, destination=peer)
            assert append_fcs(again.ljust(60, b"\0")) == sent.data
            assert len(sent.data) <= self.config.largest_frame_bytes
            self.seen.append(Seen(peer, packet, sent.end))
            # With credits, a lost frame goes astray instead, which returns them without delay.
            copies = self.fate(self.seen[-1])
            for destination in [XPU] * copies or [XPU + 1] * self.config.link().has_credits:
                self.inject(
                    self.frame(replace(packet, xpu=peer), source=peer, destination=destination)
                )
                packet = replace(packet, retx=1)

    async def _return_ordered_sets(self):
        dut = self.dut
        while True:
            await ReadOnly()
            if not dut.m_ctl_tvalid.value:
                await RisingEdge(dut.m_ctl_tvalid)
            await RisingEdge(dut.clk)
            dut.s_ctl_tdata.value = dut.m_ctl_tdata.value
            dut.s_ctl_tvalid.value = 1
            await RisingEdge(dut.clk)
            dut.s_ctl_tvalid.value = 0
