"""The node's handshake, against a peer that the bench plays frame by frame."""

import random

import cocotb
from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb.triggers import ClockCycles

from podlink.lib.counters import counter_layout, gather
from podlink.lib.stream import forward, packets
from podlink_boards.designs.node.hello import HelloGate
from podlink_boards.designs.node.session import Session
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, run_bench, start
from podlink_sim.codecs import append_fcs

CLOSED, READY, HEARD, OPEN = range(4)
INTERVAL = 200
LIMIT = {"timeout_time": 50, "timeout_unit": "us"}


def hello(source, destination, state):
    head = bytes.fromhex(f"0300000000{destination:02x} 0200000000{source:02x} 88b6 {state:02x}")
    return append_fcs(head.ljust(60, b"\0"))


OURS = {hello(4, 9, state): state for state in range(4)}


class Joined(wiring.Component):
    link_up: In(1, init=1)
    idle: In(1)
    lost: In(1)
    restarts: Out(8)
    open: Out(1)
    port_i: In(packets(64))
    port_o: Out(packets(64, always_ready=True))
    mac_i: In(packets(64, always_ready=True))
    mac_o: Out(packets(64))
    counters: Out(counter_layout(Session.COUNTERS | HelloGate.COUNTERS))

    def elaborate(self, platform):
        m = Module()
        m.submodules.session = session = Session(INTERVAL)
        m.submodules.gate = gate = HelloGate(0x02_00_00_00_00_04, 0x02_00_00_00_00_09)
        for source, sink in [
            *((self.port_i, gate.port_i), (gate.port_o, self.port_o)),
            *((self.mac_i, gate.mac_i), (gate.mac_o, self.mac_o)),
            *((session.say, gate.say), (gate.heard, session.heard)),
        ]:
            forward(m, source, sink)
        m.d.comb += [session.link_up.eq(self.link_up), session.idle.eq(self.idle)]
        m.d.comb += [session.lost.eq(self.lost), session.restart.ready.eq(1)]
        m.d.comb += [gate.open.eq(session.open), self.open.eq(session.open)]
        m.d.sync += self.restarts.eq(self.restarts + session.restart.valid)
        gather(m, self.counters, session, gate)
        return m


class Peer:
    def __init__(self, dut):
        self.dut = dut
        self.wire_in, self.wire_out = PacketSource(dut, "s_mac"), PacketSink(dut, "m_mac")
        self.port_in, self.port_out = PacketSource(dut, "s_port"), PacketSink(dut, "m_port")
        self.wire_in.hold_sideband = True

    async def start(self, *states):
        """Waits for the node to be ready, and then says each of `states`."""
        self.dut.link_up.value, self.dut.idle.value, self.dut.lost.value = 1, 1, 0
        await start(self.dut)
        await self.until(READY)
        for state in states:
            await self.say(state)
        return self

    async def until(self, state):
        while OURS.get((packet := await self.wire_out.recv()).data) != state:
            pass
        return packet.start

    async def send(self, frame):
        self.wire_in.send(frame)
        await self.wire_in.wait()
        await ClockCycles(self.dut.clk, 20)

    async def say(self, state):
        """Returns the states that the node answers with at once."""
        self.wire_out.drain()
        await self.send(hello(9, 4, state))
        return [OURS[packet.data] for packet in self.wire_out.drain()]


@cocotb.test(**LIMIT)
async def each_state_answers_each_hello(dut):
    peer = Peer(dut)
    for way_in, answers in {
        (): [[], [HEARD], [OPEN], []],
        (READY,): [[CLOSED], [], [OPEN], [OPEN]],
        (HEARD,): [[CLOSED], [CLOSED], [], []],
        (HEARD, CLOSED): [[], [], [], []],
    }.items():
        for state, answer in enumerate(answers):
            await peer.start(*way_in)
            assert await peer.say(state) == answer, (way_in, state)


@cocotb.test(**LIMIT)
async def hellos_repeat_and_silence_closes(dut):
    peer = await Peer(dut).start(HEARD)
    for _ in range(3):
        await ClockCycles(dut.clk, 3 * INTERVAL - 50)
        await peer.say(OPEN)
    first, second = await peer.until(OPEN), await peer.until(OPEN)
    assert second - first == INTERVAL
    assert dut.counters_opened.value == 1
    closed = await peer.until(CLOSED)
    assert 3 * INTERVAL < closed - peer.wire_in.sent[-1].end <= 4 * INTERVAL + 4
    assert INTERVAL < await peer.until(READY) - closed < 3 * INTERVAL


@cocotb.test(**LIMIT)
@cocotb.parametrize(cause=["link_up", "lost"])
async def a_restart_waits_for_the_user_and_the_link(dut, cause):
    peer = await Peer(dut).start(HEARD)
    dut.idle.value, dut[cause].value = 0, cause == "lost"
    await ClockCycles(dut.clk, 3)
    assert not dut.open.value
    for dut.idle.value, dut.link_up.value in [(0, 1), (1, 0)]:
        await ClockCycles(dut.clk, 5 * INTERVAL)
        assert dut.restarts.value == 1
    dut.link_up.value = 1
    await peer.until(READY)
    assert dut.restarts.value == 2

    dut.idle.value = 0  # a connection that has been used is no longer fresh
    await ClockCycles(dut.clk, 2)
    assert OPEN not in await peer.say(HEARD)


@cocotb.test(**LIMIT)
async def only_an_exact_hello_counts(dut):
    peer = await Peer(dut).start()
    good = hello(9, 4, HEARD)
    wrong = [good[:n] + bytes([good[n] ^ 1]) + good[n + 1 :] for n in range(6, 64)]
    wrong += [good[:8], good[:63], good + b"\0", good + good, Packet(good, bad=True)]
    for frame in [*wrong, hello(5, 4, HEARD)]:
        await peer.send(frame)
    assert (dut.counters_opened.value, dut.counters_drop_bad_hello.value) == (0, len(wrong) + 1)
    await peer.send(good)
    assert dut.open.value


@cocotb.test(**LIMIT)
async def frames_pass_whole_and_only_while_open(dut):
    peer = await Peer(dut).start()
    peer.port_in.send(bytes(100))
    await peer.send(bytes(100))
    assert (dut.counters_drop_tx_closed.value, dut.counters_drop_rx_closed.value) == (1, 1)

    await peer.say(HEARD)
    peer.wire_out.stall = peer.port_in.stall = peer.wire_in.stall = 0.3
    frames = [random.randbytes(random.randrange(1, 200)) for _ in range(40)]
    for frame in frames:
        peer.port_in.send(frame)
        peer.wire_in.send(frame)
        peer.wire_in.send(hello(9, 4, OPEN))
    assert [(await peer.port_out.recv()).data for _ in frames] == frames
    await peer.port_in.wait()
    await ClockCycles(dut.clk, 2)
    sent = [packet.data for packet in peer.wire_out.drain()]
    assert [frame for frame in sent if frame not in OURS] == frames
    assert len(sent) > len(frames)


def test_session(tmp_path):
    run_bench(Joined(), __name__, tmp_path)
