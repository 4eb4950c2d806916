"""Drivers and a scoreboard on every port of a crossbar."""

import random
from collections import defaultdict

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from podlink_sim.cocotb import Packet, PacketSink, PacketSource
from podlink_sim.cocotb.runner import bench_parameters, start

LATENCY = 5
OUTPUT_BEATS = 8  # what a stalled output takes from the inputs


class Bench:
    def __init__(self, dut):
        self.dut, self.config = dut, bench_parameters()
        self.ports, self.classes = range(self.config.ports), range(self.config.classes)
        self.sources = [PacketSource(dut, f"s{n:02}_axis") for n in self.ports]
        self.sinks = [PacketSink(dut, f"m{n:02}_axis") for n in self.ports]
        self.received = [[] for _ in self.ports]
        self.expected = defaultdict(list)  # by input, output and class
        self.dropped = 0

    @classmethod
    async def started(cls, dut):
        bench = cls(dut)
        for n in bench.ports:
            bench.stop(n, 0)
        await start(dut)
        cocotb.start_soon(bench._check_room())
        await bench.wait(1)
        return bench

    def pin(self, name):
        return int(getattr(self.dut, name).value)

    def held(self, port, cls=0):
        return self.pin(f"held{port:02}_{cls}")

    def backlog(self, port, cls=0):
        return self.pin(f"backlog{port:02}_{cls}")

    def stop(self, port, classes):
        if self.config.classes > 1:
            getattr(self.dut, f"o_stop{port:02}").value = classes

    def send(self, source, dest, beats=1, cls=0):
        lanes = self.config.width // 8
        data = random.randbytes(beats * lanes - random.randrange(lanes))
        bits = self.config.sideband_bits
        header = {"sideband": random.getrandbits(bits)} if bits else {}
        packet = Packet(data, random.random() < 0.2, header)
        sideband = {"cls": cls} if self.config.classes > 1 else {}
        self.sources[source].send(packet, tdest=dest, **sideband)
        if dest in self.ports and cls in self.classes:
            self.expected[source, dest, cls].append(packet)
        else:
            self.dropped += 1

    def arrived(self, port):
        """The packets that have left an output so far."""
        self.received[port] += self.sinks[port].drain()
        return self.received[port]

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    async def finish(self):
        """Lets everything out, and checks it and that the crossbar is empty."""
        for n in self.ports:
            self.sinks[n].stall = self.sources[n].stall = 0
            self.stop(n, 0)
        for source in self.sources:
            await source.wait()
        while any(self.held(n, cls) for n in self.ports for cls in self.classes):
            await self.wait(10)
        await self.wait(20)

        seen = defaultdict(list)
        for n in self.ports:
            for packet in self.arrived(n):
                flow = packet.sideband["tid"], n, packet.sideband.get("cls", 0)
                header = {k: v for k, v in packet.sideband.items() if k == "sideband"}
                seen[flow].append(Packet(packet.data, packet.bad, header))
            assert not any(self.held(n, cls) or self.backlog(n, cls) for cls in self.classes)
        assert seen == self.expected
        assert self.pin("counters_drop_no_port") == self.dropped

    async def _check_room(self):
        """``tready`` and ``i_stop`` follow from ``held``. Each cycle samples one input."""
        size, largest = self.config.buffer_beats, self.config.max_packet_beats
        edge = RisingEdge(self.dut.clk)
        was_reset = True
        while True:
            await edge
            waking, was_reset = was_reset, bool(self.dut.rst.value)
            n = random.choice(self.ports)
            held = [self.held(n, cls) for cls in self.classes]
            has_room = max(held) <= size and min(held) < size and not waking
            assert self.pin(f"s{n:02}_axis_tready") == has_room
            if self.config.classes > 1:
                stop = [beats > 0 and size - beats < largest for beats in held]
                assert self.pin(f"i_stop{n:02}") == sum(bit << cls for cls, bit in enumerate(stop))
