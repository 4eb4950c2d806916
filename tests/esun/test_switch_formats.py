"""The switch with UFH and UDP. Only its routers and rewriters read a header."""

import random
import zlib
from collections import Counter
from dataclasses import replace

import cocotb
import pytest
from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb.triggers import ClockCycles

from podlink.esun import EsunSwitch, EsunSwitchConfig
from podlink.esun.lookup import drops_of
from podlink.esun.rewriter import Rewriter
from podlink.esun.router import Router
from podlink.esun.routes import RouteWriter, route_signature
from podlink.lib.counters import counter_layout, gather
from podlink.lib.stream import fire, forward, packets
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, bench_parameters, run_bench, start
from podlink_sim.cocotb.handshake import Handshake
from podlink_sim.codecs import append_fcs
from tests.esun.formats import FIXED, Frame, carry_cases
from tests.esun.switch_bench import SwitchBench

bench = cocotb.test(timeout_time=20, timeout_unit="us")
ROLES = {  # destination, source, DSCP, ECN, hop limit, flow label
    "ufh16": ("destination", "source", "dscp", "ecn", None, None),
    "ufh32": ("destination", "source", "dscp", "ecn", "hop_limit", None),
    "udp": ("ip_destination", "ip_source", "ip_dscp", "ip_ecn", "ip_ttl", "udp_source_port"),
}


def counter_names(config):
    return drops_of(config.network) | Rewriter.COUNTERS | RouteWriter.COUNTERS


class Hop(wiring.Component):
    """A switch without its crossbar. ``chosen`` gives each frame's port."""

    def __init__(self, config):
        self.config = config
        super().__init__(
            {
                "i": In(packets(config.width)),
                "o": Out(packets(config.width, cls=2)),
                "chosen_o": Out(packets(8, always_ready=True)),
                "route_i": In(route_signature(config)),
                "congested": In(1),
                "counters": Out(counter_layout(counter_names(config))),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.writer = writer = RouteWriter(self.config)
        m.submodules.router = router = Router(self.config)
        m.submodules.rewriter = rewriter = Rewriter(self.config)
        forward(m, self.route_i, writer.i)
        forward(m, self.i, router.i)
        forward(m, router.o, rewriter.i)
        forward(m, rewriter.o, self.o)
        gather(m, self.counters, writer, router, rewriter)
        m.d.comb += [
            router.update.eq(writer.update),
            *(level.eq(self.congested) for level in [*rewriter.backlog, *rewriter.threshold]),
            self.chosen_o.valid.eq(fire(router.o) & router.o.p.last),
            self.chosen_o.p.data.eq(router.o.p.dest),
            self.chosen_o.p.keep.eq(1),
            self.chosen_o.p.last.eq(1),
        ]
        return m


class Frames:
    """Frames for the bench's encapsulation, and what a hop makes of them."""

    def __init__(self):
        self.config = bench_parameters()
        name = self.config.encapsulation
        self.to, self.sender, self.dscp, self.ecn, self.hops, self.label = ROLES[name]
        self.base = 0x0A000000 if name == "udp" else 0
        self.address_bytes = 2 if name == "ufh16" else 4

    def frame(self, address, size=20, **fields):
        alive = {self.hops: random.randint(2, 15)} if self.hops else {}
        return Frame.random(self.config, size, **{self.to: address} | alive | fields)

    def after_a_hop(self, frame, *, congested=False):
        changes = {self.hops: frame.fields[self.hops] - 1} if self.hops else {}
        if congested and frame.fields[self.ecn]:
            changes[self.ecn] = 3
        return frame.changed(**changes)


class Bench(Frames):
    def __init__(self, dut, stall):
        super().__init__()
        self.dut, self.due = dut, []
        self.source = PacketSource(dut, "s_axis", stall=stall)
        self.sink, self.ports = PacketSink(dut, "m_axis", stall=stall), PacketSink(dut, "m_chosen")
        self.routes = Handshake(dut, "s_route", dut.clk, 0, None)
        self.routes.rest()
        dut.congested.value = self.congested = False

    async def route(self, address, *ports):
        await self.routes.put({"address": address, "ports": sum(1 << port for port in ports)})
        self.routes.rest()
        await ClockCycles(self.dut.clk, 4)

    def send(self, frame, port):
        self.source.send(frame.encode())
        cls = frame.fields[self.dscp] % 8 % self.config.classes
        wire = self.after_a_hop(frame, congested=self.congested).encode()
        self.due.append((Packet(wire, False, {"cls": cls}), port))

    async def settle(self, **counts):
        found = [(await self.sink.recv(), (await self.ports.recv()).data[0]) for _ in self.due]
        assert found == self.due
        await self.source.wait()
        await ClockCycles(self.dut.clk, 12)
        assert self.sink.empty()
        names, self.due = counter_names(self.config), []
        counted = Counter({name: int(self.dut[f"counters_{name}"].value) for name in names})
        assert counted == Counter(counts)


async def started(dut, stall=0.0):
    hop = Bench(dut, stall)
    await start(dut)
    return hop


@bench
@cocotb.parametrize(congested=[False, True])
async def any_frame_goes_by_its_destination_alone_and_may_be_marked(dut, congested):
    hop = await started(dut, 0.3)
    dut.congested.value = hop.congested = congested
    for ecn in 0, 1, 2, 3:
        for port in range(hop.config.ports):
            for tagged in 0, 1:
                hop.send(hop.frame(hop.base + port, tagged=tagged, **{hop.ecn: ecn}), port)
    await hop.settle(ecn_marks=4 * hop.config.ports * congested)


@bench
async def any_address_can_be_routed_and_a_group_keeps_a_flow_together(dut):
    hop = await started(dut)
    address, group = 0xDFFF_FFF9 >> 8 * (4 - hop.address_bytes) | 9, [0, 1, 3]
    await hop.route(address, *group)
    ports = set()
    for _ in range(20):
        frame = hop.frame(address)
        ends = (frame.fields[name].to_bytes(hop.address_bytes) for name in (hop.to, hop.sender))
        digest = zlib.crc32(b"".join(ends) + frame.fields.get(hop.label, 0).to_bytes(2))
        ports.add(port := group[(digest & 0xFFFF) * len(group) >> 16])
        hop.send(frame, port)
    assert ports == set(group)
    await hop.settle(routes_written=1)


@bench
async def any_drop_is_counted_and_spares_its_neighbours(dut):
    hop = await started(dut, 0.3)
    name, home = hop.config.encapsulation, hop.base + 1
    strangers = [home ^ 1 << bit for bit in (3, 4, 15, 8 * hop.address_bytes - 1)]
    group = {"destination": 1 << 40} if name == "udp" else {"form_multicast": 1}
    rejects = {
        "drop_multicast": [hop.frame(home, **group)],
        "drop_ethertype": [
            replace(hop.frame(home, tagged=tagged), ethertype=0x88B5) for tagged in (0, 1)
        ],
        "drop_revision": [
            hop.frame(home, **{field: value ^ 1}) for field, value in FIXED[name].items()
        ],
        "drop_ttl": [hop.frame(home, **{hop.hops: left}) for left in (0, 1) if hop.hops],
        "drop_no_route": [hop.frame(address) for address in strangers],
        "drop_runt": [hop.frame(home, 3, tagged=False)],
    }
    for frame in (frame for frames in rejects.values() for frame in frames):
        hop.source.send(frame.encode())
        hop.send(hop.frame(home), 1)
    await hop.settle(**{name: len(frames) for name, frames in rejects.items()})


@bench
@cocotb.parametrize(congested=[False, True])
async def udp_checksums_with_many_carries_follow_ttl_and_ecn(dut, congested):
    hop = await started(dut, 0.2)
    dut.congested.value = hop.congested = congested
    await hop.route(0xDFFFFFFF, 2)
    for ecn in 1, 2:
        for frame in carry_cases(hop.config, 4, ip_destination=0xDFFFFFFF, ip_ecn=ecn):
            hop.send(frame, 2)
    assert 0 in (Frame.decode(hop.config, due.data).fields["ip_checksum"] for due, _ in hop.due)
    await hop.settle(routes_written=1, ecn_marks=len(hop.due) * congested)


@bench
async def udp_a_wrong_checksum_and_a_route_to_a_group_are_refused(dut):
    hop = await started(dut)
    await hop.route(0xE0000009, 1)
    for bit in range(0, 16, 3):
        frame = hop.frame(hop.base)
        hop.source.send(frame.changed(ip_checksum=frame.fields["ip_checksum"] ^ 1 << bit).encode())
        hop.send(frame, 0)
    await hop.settle(drop_checksum=6, routes_refused_multicast=1)


@bench
async def whole_switch_forwards_as_fast_as_with_esun(dut):
    switch, frames = await SwitchBench.start(dut), Frames()
    for size in 50, 63, 700:
        frame = frames.frame(frames.base + 1, size)
        switch.sources[0].send(append_fcs(frame.encode()))
        packet = await switch.sinks[1].recv()
        assert packet == Packet(append_fcs(frames.after_a_hop(frame).encode()))
        assert packet.start - switch.sources[0].sent[-1].start == 15
    await switch.settle()


@pytest.mark.parametrize(
    ("name", "width"),
    [
        pytest.param("ufh16", 64, marks=pytest.mark.slow),
        pytest.param("ufh32", 64, marks=pytest.mark.slow),
        ("udp", 64),
        *(pytest.param(name, w, marks=pytest.mark.slow) for name in ROLES for w in (128, 512)),
    ],
)
def test_a_hop(tmp_path, name, width):
    config = EsunSwitchConfig(width=width, encapsulation=name, table_entries=16, classes=3)
    run_bench(Hop(config), __name__, tmp_path, parameters=config, tests=rf"\.(any|{name})_")


@pytest.mark.slow
@pytest.mark.parametrize("name", ROLES)
def test_the_whole_switch(tmp_path, name):
    config = EsunSwitchConfig(ports=2, encapsulation=name, table_entries=16, buffer_beats=128)
    run_bench(EsunSwitch(config), __name__, tmp_path, parameters=config, tests=r"\.whole_")
