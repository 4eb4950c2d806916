"""Drives the ports of a switch, and checks what leaves them against a model."""

import random
import zlib
from collections import Counter, defaultdict, deque
from dataclasses import replace

from cocotb.triggers import ClockCycles

from podlink.esun import EsunSwitch
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, bench_parameters, start
from podlink_sim.cocotb.handshake import Handshake
from podlink_sim.codecs import append_fcs
from tests.esun.frames import random_frame

XPU = 0x02_00_00_00_00_00


def frame_to(address, size=64, **fields):
    """An ESUN frame that has ``size`` bytes with its FCS."""
    frame = random_frame(0, destination=address, **fields)
    return replace(frame, payload=random.randbytes(size - 4 - len(frame.encode())))


def after_a_hop(frame, **changes):
    return replace(frame, header=replace(frame.header, ttl=frame.header.ttl - 1, **changes))


def on_the_wire(frame, *, bad=False):
    return Packet(append_fcs(frame.encode(), poisoned=bad), bad)


def group_member(frame, ports):
    label = frame.header.flow_label * frame.header.flow_valid
    message = frame.destination.to_bytes(6) + frame.source.to_bytes(6) + label.to_bytes(2)
    return ports[(zlib.crc32(message) & 0xFFFF) * len(ports) >> 16]


class SwitchBench:
    def __init__(self, dut, stall):
        self.dut, self.config = dut, bench_parameters()
        self.ports = range(self.config.ports)
        self.sources = [PacketSource(dut, f"s{n:02}_axis", stall=stall) for n in self.ports]
        self.sinks = [PacketSink(dut, f"m{n:02}_axis", stall=stall) for n in self.ports]
        self.routes = Handshake(dut, "s_route", dut.clk, stall, None)
        self.routes.rest()
        self.class_map = [0] * 8
        self.due = [defaultdict(deque) for _ in self.ports]  # by output, then input and class
        for name in dir(dut):
            if name.startswith(("class_map", "ecn_threshold", "o_stop")):
                getattr(dut, name).value = 0

    @classmethod
    async def start(cls, dut, stall=0.0):
        bench = cls(dut, stall)
        await start(dut)
        return bench

    def send(self, source, frame, output=None, **changes):
        """Sends a good frame, and expects it after a hop at ``output``; by default its XPU's."""
        output = frame.destination - XPU if output is None else output
        self.sources[source].send(on_the_wire(frame))
        self.expect(source, output, on_the_wire(after_a_hop(frame, **changes)), frame.header.cos)

    def expect(self, source, output, packet, cos):
        cls = (cos ^ self.class_map[cos]) % self.config.classes
        self.due[output][source, cls].append(packet)

    async def collect(self, output):
        """Receives all that is due at an output. Returns each packet with its input and class."""
        arrivals, flows = [], self.due[output]
        while any(flows.values()):
            packet = await self.sinks[output].recv()
            flow = next((key for key, due in flows.items() if due and due[0] == packet), None)
            assert flow, f"output {output} is owed no such frame next: {packet}"
            flows[flow].popleft()
            arrivals.append((packet, *flow))
        return arrivals

    async def settle(self, **counts):
        """Receives all that is due. Checks that nothing else comes, and the counters' sums."""
        arrivals = [await self.collect(output) for output in self.ports]
        for source in self.sources:
            await source.wait()
        await ClockCycles(self.dut.clk, 40)
        assert [sink.drain() for sink in self.sinks] == [[] for _ in self.ports]
        assert sum((self.counters(port) for port in self.ports), Counter()) == Counter(counts)
        return arrivals

    def counters(self, port):
        pins = {
            name: getattr(self.dut, f"counters{port:02}_{name}") for name in EsunSwitch.COUNTERS
        }
        return +Counter({name: int(pin.value) for name, pin in pins.items()})

    async def route(self, address, *ports):
        await self.routes.put({"address": address, "ports": sum(1 << port for port in ports)})
        self.routes.rest()
        await ClockCycles(self.dut.clk, 4)
