"""Drivers on every port of the switch's fabric, and a model of its routes."""

import random
from collections import Counter, defaultdict

import cocotb
from cocotb.queue import Queue
from cocotb.triggers import ClockCycles

from podlink_sim.cocotb import bench_parameters, reset, start
from podlink_sim.cocotb.handshake import Handshake, now_ns

KINDS = {"req": "request", "rsp": "response"}
CAUSES = [f"{c}_{kind}" for c in ("drop_denied", "drop_no_link") for kind in KINDS.values()]
COUNTERS = ["routed_requests", "routed_responses", "drop_forged_request", *CAUSES]


class Bench:
    def __init__(self, dut):
        self.dut, self.config = dut, bench_parameters()
        self.ports = range(self.config.ports)
        self.lanes = [(n, kind) for n in self.ports for kind in KINDS]
        self.sources = {(n, kind): self._stream(f"s{n:02}_{kind}") for n, kind in self.lanes}
        self.sinks = {(n, kind): self._stream(f"m{n:02}_{kind}") for n, kind in self.lanes}
        self.route_port = self._stream("s_route")
        self.queues = {lane: Queue() for lane in self.lanes}
        self._forget()

    def _forget(self):
        self.routes = {}  # by id: its port, and the ports that may send to it
        self.expected = defaultdict(list)  # by input, output and kind
        self.seen = defaultdict(list)
        self.inputs = {}  # by a packet's first data
        self.counts = Counter()  # by input and counter
        self.taken = defaultdict(list)  # by lane, the cycle of each beat
        self.given = defaultdict(list)

    def _stream(self, name):
        return Handshake(self.dut, name, self.dut.clk, 0, None)

    @classmethod
    async def started(cls, dut, *, open_routes=True):
        """With ``open_routes``, id n is at port n and any port may reach it."""
        bench = cls(dut)
        bench.running = set(bench.ports)
        bench.set_running(bench.ports)
        dut.check_sources.value = 0
        for source in (*bench.sources.values(), bench.route_port):
            source.rest()
        await start(dut)
        for lane in bench.lanes:
            cocotb.start_soon(bench._drive(lane))
            cocotb.start_soon(bench._collect(lane))
        for n in bench.ports if open_routes else ():
            await bench.route(n, n, bench.ports)
        return bench

    async def reset(self):
        await reset(self.dut)
        self._forget()

    def pin(self, name):
        return int(getattr(self.dut, name).value)

    def set_running(self, ports):
        self.running = set(ports)
        for n in self.ports:
            getattr(self.dut, f"running{n:02}").value = n in self.running

    def set_stalls(self, sources, sinks):
        for lane in self.lanes:
            self.sources[lane].stall, self.sinks[lane].stall = sources, sinks

    async def route(self, id_, port, allow):
        await self.route_port.put({"id": id_, "port": port, "allow": sum(1 << n for n in allow)})
        self.route_port.rest()
        await self.wait(2)
        if id_ < self.config.table_entries and port in self.ports:
            self.routes[id_] = port, set(allow)

    def send(self, port, kind, dst, beats=1, src=None):
        pins = self.sources[port, kind].pins
        noise = {name: random.getrandbits(len(pin)) for name, pin in pins.items()}
        header = {name: value for name, value in noise.items() if name.startswith("header")}
        header |= {"header_dst": dst, "header_src": port if src is None else src}
        packet = [
            {name: random.getrandbits(len(pin)) for name, pin in pins.items()}
            | header
            | {"tlast": int(n == beats - 1)}
            for n in range(beats)
        ]
        self.queues[port, kind].put_nowait(packet)
        self.inputs[packet[0]["tdata"]] = port
        counter = self._fate(port, kind, dst, header["header_src"])
        self.counts[port, counter] += 1
        if counter.startswith("routed"):
            self.expected[port, self.routes[dst][0], kind].append(packet)

    def _fate(self, port, kind, dst, src):
        output, allow = self.routes.get(dst, (None, ()))
        home, reachable = self.routes.get(src, (None, ()))
        if port not in allow:
            return f"drop_denied_{KINDS[kind]}"
        if kind == "req" and self.dut.check_sources.value and not (home == port and reachable):
            return "drop_forged_request"
        return f"routed_{KINDS[kind]}s" if output in self.running else f"drop_no_link_{KINDS[kind]}"

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    def arrived(self, source, output, kind):
        return len(self.seen.get((source, output, kind), ()))

    async def finish(self):
        """Waits for all that was sent, and checks every beat and every counter."""
        self.set_stalls(0, 0)
        total = sum(map(len, self.expected.values()))
        while sum(map(len, self.seen.values())) < total or not self._all_taken():
            await self.wait(10)
        await self.wait(20)
        assert self.seen == self.expected
        for n in self.ports:
            shown = {name: self.pin(f"counters{n:02}_{name}") for name in COUNTERS}
            assert shown == {name: self.counts[n, name] for name in COUNTERS}

    def _all_taken(self):
        idle = not any(source.valid.value for source in self.sources.values())
        return idle and all(queue.empty() for queue in self.queues.values())

    async def _drive(self, lane):
        while True:
            for beat in await self.queues[lane].get():
                await self.sources[lane].put(beat)
                self.given[lane].append(now_ns())
            self.sources[lane].rest()

    async def _collect(self, lane):
        packet = []
        while True:
            beat = await self.sinks[lane].take(reset=self.dut.rst)
            packet = [*packet, beat] if beat else []
            self.taken[lane] += [now_ns()] * bool(beat)
            if beat and beat["tlast"]:
                self.seen[self.inputs.get(packet[0]["tdata"]), *lane].append(packet)
                packet = []
